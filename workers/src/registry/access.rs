//! How a policy reaches its registries.

use foldhash::{HashMap, HashSet};
use usher_proto::images::{Cloud, ImagesSpec};

use crate::{
    kubernetes::{
        field::{FieldError, FieldPath},
        image::canonical_host,
        names,
    },
    objects::ObjectQuery,
    runtime::{
        client::Client,
        trust::{Trust, decode_bundle},
    },
};

/// A policy's pull Secrets, and its settings for single registries.
#[derive(Default)]
pub(super) struct Access {
    pub(super) secrets: Vec<ObjectQuery>,
    pub(super) private: HashMap<String, Client>,
    pub(super) plain: HashSet<String>,
    pub(super) clouds: HashMap<String, Cloud>,
}

impl Access {
    pub(super) fn compile(
        spec: &ImagesSpec,
        own_namespace: &str,
        at: &FieldPath,
    ) -> Result<Self, FieldError> {
        let mut access = Self::default();
        for (index, secret) in spec.image_pull_secrets.iter().enumerate() {
            at.field("imagePullSecrets")
                .item(index)
                .require(names::is_subdomain(&secret.name), "is not a Secret's name")?;
            access.secrets.push(ObjectQuery::one("v1", "Secret", own_namespace, &secret.name));
        }
        for (index, registry) in spec.registries.iter().enumerate() {
            let at = at.field("registries").item(index);
            let host = canonical_host(&registry.host).ok_or_else(|| {
                at.field("host")
                    .error("must be like registry.example.com or registry.example.com:5000")
            })?;
            if let Some(bundle) = &registry.ca_bundle {
                let client = decode_bundle(bundle)
                    .and_then(|pem| Client::with_proxy("registry", Trust::Only(&pem)));
                access.private.insert(
                    host.clone(),
                    client.map_err(|cause| at.field("caBundle").error(cause))?,
                );
            }
            access.clouds.extend(registry.cloud.map(|cloud| (host.clone(), cloud)));
            access.plain.extend((registry.plain_http == Some(true)).then_some(host));
        }
        Ok(access)
    }
}
