//! As whom Usher asks a registry.

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Serialize;

use super::{ImageQuery, docker_config::logins_in, fault::Fault, session::Session};
use crate::runtime::TransientError;

/// How a refusal begins when no login will do.
pub(crate) const DENIED: &str = "the registry refuses Usher's credentials, or needs some";
/// Each that is refused costs a few calls.
const MAX_LOGINS: usize = 16;

/// It has no `Debug`, so that it cannot reach a log.
#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
pub enum Login {
    Anonymous,
    /// The base64 of `user:password`.
    Basic(String),
    /// An OAuth refresh token, for the registry's token service.
    IdentityToken(String),
    /// A bearer token, for the registry itself.
    RegistryToken(String),
}

/// Finds the user's own login for a host, or says why that has failed. It may block.
pub type UserLogins = Arc<dyn Fn(&str) -> Result<Option<Login>, String> + Send + Sync>;

/// The logins to try for one repository, in order.
#[derive(Default)]
pub(super) struct Logins {
    pub(super) all: Vec<Login>,
    /// Why there is none from some source. That matters only if the others are refused.
    problem: Option<Fault>,
}

impl Login {
    pub fn password(user: &str, password: &str) -> Self {
        Self::Basic(BASE64_STANDARD.encode(format!("{user}:{password}")))
    }

    /// The length of its secret.
    pub(crate) fn len(&self) -> usize {
        match self {
            Self::Anonymous => 0,
            Self::Basic(text) | Self::IdentityToken(text) | Self::RegistryToken(text) => text.len(),
        }
    }

    /// The `Authorization` header that shows it, if one can.
    pub(super) fn header(&self) -> Option<String> {
        match self {
            Self::Basic(pair) => Some(format!("Basic {pair}")),
            Self::RegistryToken(token) => Some(format!("Bearer {token}")),
            Self::Anonymous | Self::IdentityToken(_) => None,
        }
    }
}

impl Logins {
    /// The logins for the repository of `session`. The last is none at all, which does for a public image.
    pub(super) async fn gather(session: &Session<'_>, query: &ImageQuery) -> Self {
        let mut logins = Self::default();
        for secret in &session.access.secrets {
            let unreadable = || {
                Fault::Lasting(format!(
                    "the Secret {} holds no readable .dockerconfigjson",
                    secret.name
                ))
            };
            let found = query.objects.find_one(secret).map_err(Fault::from);
            logins
                .add(found.and_then(|it| {
                    logins_in(it.root(), session.repository).ok_or_else(unreadable)
                }));
        }
        if let Some(cloud) = session.access.clouds.get(session.host) {
            logins.add(session.registries.clouds.login(*cloud, session).await.map(Some));
        }
        if let Some(find) = session.registries.user_logins.clone() {
            let host = session.host.to_owned();
            let found = tokio::task::spawn_blocking(move || find(&host).map_err(Fault::Lasting));
            logins.add(found.await.unwrap_or(Err(TransientError::Panicked.into())));
            let advice = || Fault::Lasting("your Docker login was tried".into());
            logins.problem.get_or_insert_with(advice);
        }
        logins.add(Ok(query.pod_logins.iter().cloned()));
        logins.all.push(Login::Anonymous);
        logins
    }

    /// The fault when the registry has refused them all.
    pub(super) fn denial(&self) -> Fault {
        let advice = || Fault::Lasting(format!("{DENIED}; see imagePullSecrets"));
        self.problem.as_ref().map_or_else(advice, |problem| problem.after(DENIED))
    }

    fn add(&mut self, found: Result<impl IntoIterator<Item = Login>, Fault>) {
        match found {
            Ok(logins) => {
                for login in logins {
                    if self.all.len() < MAX_LOGINS && !self.all.contains(&login) {
                        self.all.push(login);
                    }
                }
            }
            Err(fault) => fault.keep_in(&mut self.problem),
        }
    }
}
