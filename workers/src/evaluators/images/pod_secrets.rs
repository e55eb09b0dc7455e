//! The pull Secrets of a Pod and of its ServiceAccount, which the kubelet would use.

use std::sync::Arc;

use futures_util::future::join_all;
use usher_cel::json::Document;

use crate::{
    host::Query,
    kubernetes::{
        containers::{pull_secrets, service_account},
        names,
    },
    objects::ObjectQuery,
    policy::input::AsyncInput,
    registry::{ImageQuery, Login, logins_in},
    runtime::TransientError,
};

const MAX_SECRETS: usize = 16;
/// The limits on the logins for one image, which are part of its key in the cache.
const MAX_LOGINS: usize = 8;
const MAX_LOGIN_BYTES: usize = 16 << 10;

#[derive(Default)]
pub(super) struct PodSecrets {
    secrets: Vec<Arc<Document>>,
    /// Why one could not be read just now.
    pub(super) failure: Option<TransientError>,
    /// Why one cannot be used.
    pub(super) mistake: Option<String>,
}

type Read = Result<Option<Arc<Document>>, TransientError>;

impl PodSecrets {
    pub(super) async fn read(input: &AsyncInput) -> Self {
        let mut all = Self::default();
        let pod = input.review.object();
        let account = all.keep(read(input, "ServiceAccount", service_account(pod)).await);
        let mut names = Vec::new();
        for name in pull_secrets(pod).chain(account.iter().flat_map(|it| pull_secrets(it.root()))) {
            if names.len() == MAX_SECRETS {
                all.mistake =
                    Some(format!("only the Pod's first {MAX_SECRETS} pull Secrets are used"));
                break;
            }
            names.extend((!names.contains(&name)).then_some(name));
        }
        let reading = Vec::from_iter(names.iter().map(|name| read(input, "Secret", name)));
        for (name, secret) in names.iter().zip(join_all(reading).await) {
            if matches!(secret, Ok(None)) {
                all.mistake.get_or_insert_with(|| {
                    format!("the Pod's pull Secret {name:.253} does not exist")
                });
            }
            let secret = all.keep(secret);
            all.secrets.extend(secret);
        }
        all
    }

    pub(super) fn logins_for(&self, query: &ImageQuery) -> Vec<Login> {
        let all =
            self.secrets.iter().filter_map(|secret| logins_in(secret.root(), query.repository()));
        all.flatten().filter(|login| login.len() <= MAX_LOGIN_BYTES).take(MAX_LOGINS).collect()
    }

    /// The object that has been read. If there is none, this notes why.
    fn keep(&mut self, read: Read) -> Option<Arc<Document>> {
        let object = read.map_err(|error| self.failure = Some(error)).ok().flatten()?;
        if object.root().at(&["kind"]).as_str() == Some("Status") {
            let advice = "Usher may not read the Pod's pull Secrets, which the chart's rbac.podPullSecrets allows";
            self.mistake = Some(advice.into());
            return None;
        }
        Some(object)
    }
}

async fn read(input: &AsyncInput, kind: &str, name: &str) -> Read {
    let namespace = input.review.attributes().namespace;
    if !names::is_namespace(namespace) || !names::is_subdomain(name) {
        return Ok(None);
    }
    let query = Query::TenantObject(ObjectQuery::one("v1", kind, namespace, name).into());
    match input.host.cached(&query) {
        Some(answer) => answer,
        None => input.host.fetch(&query, input.deadline()).await,
    }
}
