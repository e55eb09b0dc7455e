//! The logins in a pull Secret, chosen as the kubelet does.

use std::cmp::Reverse;

use serde_json::Value;
use usher_cel::json::Json;

use super::Login;
use crate::kubernetes::{
    config_data::stored_value,
    image::{canonical_host, matches},
};

/// A Secret's logins for a repository, the most exact first. `None` if it holds no Docker config.
pub(crate) fn logins_in(secret: Json<'_>, repository: &str) -> Option<Vec<Login>> {
    let config = |key| serde_json::from_slice::<Value>(&stored_value(secret, key)?).ok();
    let entries = config(".dockerconfigjson").and_then(|config| config.get("auths").cloned());
    let entries = entries.or_else(|| config(".dockercfg"))?;
    let entries = entries.as_object().into_iter().flatten();
    let mut found =
        Vec::from_iter(entries.filter_map(|(place, entry)| Some((fit(place, repository)?, entry))));
    found.sort_by_key(|(fit, _)| Reverse(*fit));
    Some(found.into_iter().flat_map(|(_, entry)| logins_of(entry)).collect())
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

fn logins_of(entry: &Value) -> Vec<Login> {
    let given = |field: &str| entry[field].as_str().filter(|it| !it.is_empty()).map(String::from);
    let pair = || Some(Login::password(entry["username"].as_str()?, entry["password"].as_str()?));
    let basic = given("auth").map(Login::Basic).or_else(pair);
    let tokens = [
        given("registrytoken").map(Login::RegistryToken),
        given("identitytoken").map(Login::IdentityToken),
    ];
    tokens.into_iter().chain([basic]).flatten().collect()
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
