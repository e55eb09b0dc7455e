//! How a policy reaches its registries, and as whom.

use base64::{Engine, prelude::BASE64_STANDARD};
use foldhash::{HashMap, HashSet};
use serde_json::Value;
use usher_proto::images::ImagesSpec;

use crate::{
    kubernetes::{
        config_data::stored_value,
        field::{FieldError, FieldPath},
        image::{canonical_host, matches},
        names,
    },
    objects::{LookupError, ObjectQuery, Objects},
    runtime::{
        client::Client,
        trust::{Trust, decode_bundle},
    },
};

/// Why a pull Secret gives no login.
#[derive(Debug, thiserror::Error)]
pub(super) enum CredentialsError {
    #[error(transparent)]
    Lookup(#[from] LookupError),
    #[error("the Secret {0} holds no readable .dockerconfigjson")]
    Unreadable(String),
    #[error(
        "the Secret {secret} has an identitytoken for {place}, which the kubelet cannot use either; give a username and a password"
    )]
    IdentityToken { secret: String, place: String },
}

/// A policy's pull Secrets, and its settings for single registries.
#[derive(Default)]
pub(crate) struct Access {
    pub(crate) secrets: Vec<ObjectQuery>,
    pub(super) private: HashMap<String, Client>,
    pub(super) plain: HashSet<String>,
}

impl Access {
    pub(crate) fn compile(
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
                    .and_then(|pem| Client::new("registry", Trust::Only(&pem), None));
                access.private.insert(
                    host.clone(),
                    client.map_err(|cause| at.field("caBundle").error(cause))?,
                );
            }
            access.plain.extend((registry.plain_http == Some(true)).then_some(host));
        }
        Ok(access)
    }

    /// The `Authorization` header for a repository, from the most exact entry that is for it.
    pub(super) fn credentials(
        &self,
        repository: &str,
        objects: &Objects,
    ) -> Result<Option<String>, CredentialsError> {
        let mut found = Vec::new();
        for query in &self.secrets {
            let secret = objects.find_one(query)?;
            let config =
                |key| serde_json::from_slice::<Value>(&stored_value(secret.root(), key)?).ok();
            let entries = config(".dockerconfigjson")
                .and_then(|config| config.get("auths").cloned())
                .or_else(|| config(".dockercfg"));
            let entries =
                entries.ok_or_else(|| CredentialsError::Unreadable(query.name.clone()))?;
            for (place, entry) in entries.as_object().into_iter().flatten() {
                // Such an entry's password is empty, and the registry would only say "unauthorized".
                let has_token =
                    entry["identitytoken"].as_str().is_some_and(|token| !token.is_empty());
                let login = match basic(entry) {
                    _ if has_token && entry["password"].as_str().is_none_or(str::is_empty) => {
                        let secret = query.name.clone();
                        Some(Err(CredentialsError::IdentityToken { secret, place: place.clone() }))
                    }
                    login => login.map(Ok),
                };
                found.extend(fit(place, repository).zip(login));
            }
        }
        found.into_iter().rev().max_by_key(|(fit, _)| *fit).map(|(_, header)| header).transpose()
    }
}

/// How much of the repository an entry's key names. As for the kubelet, `*` stands for any part of
/// one label of the host.
fn fit(place: &str, repository: &str) -> Option<usize> {
    let place = place.rsplit("://").next()?.trim_end_matches('/');
    let (host, path) = place.split_once('/').unwrap_or((place, ""));
    let path = if ["v1", "v2", ""].contains(&path) { String::new() } else { format!("{path}/") };
    let host = if host.contains('*') { host.to_ascii_lowercase() } else { canonical_host(host)? };
    let (registry, name) = repository.split_once('/')?;
    let as_path = |host: &str| host.replace(['.', ':'], "/");
    let fits = !host.contains("**")
        && matches(&as_path(&host), &as_path(registry))
        && host.contains(':') == registry.contains(':')
        && format!("{name}/").starts_with(&path);
    fits.then(|| host.replace('*', "").len() + path.len())
}

fn basic(entry: &Value) -> Option<String> {
    let pair = || {
        Some(BASE64_STANDARD.encode(format!(
            "{}:{}",
            entry["username"].as_str()?,
            entry["password"].as_str()?
        )))
    };
    entry["auth"]
        .as_str()
        .filter(|auth| !auth.is_empty())
        .map(String::from)
        .or_else(pair)
        .map(|encoded| format!("Basic {encoded}"))
}

#[cfg(test)]
mod tests {
    use super::fit;

    #[test]
    fn a_wildcard_stands_for_one_label_and_yields_to_a_name() {
        let repository = "eu.example.com/shop/app";
        assert!(
            fit("*.example.com", repository).unwrap() < fit("eu.example.com", repository).unwrap()
        );
        assert!(fit("https://e*.*.com/shop", repository).is_some());
        for other in ["*.com", "*", "**", "*.example.com:5000", "*.example.com/sho", "eu.example"] {
            assert_eq!(fit(other, repository), None, "{other}");
        }
    }
}
