//! In which version a counted resource can be read. Taking one that is no longer served for an
//! empty one would give a whole pool, or every key, away.

use usher_workers::kubernetes::resources::{NamedResource, join_api_version, resource_name};

use super::{Api, ApiResult, Target, text};

pub(crate) enum Served {
    As(Target),
    /// The cluster has the kind, but in none of the versions that the policy names.
    Otherwise(String),
    NoSuchKind,
}

/// Where a resource's objects may be, in the policy's order.
pub(crate) fn targets(resource: &NamedResource) -> impl Iterator<Item = Target> {
    let NamedResource { group, plural, versions } = resource;
    versions.iter().map(|version| Target::new(&join_api_version(group, version), plural))
}

/// Finds out how the cluster serves a resource.
pub(crate) async fn find(api: &Api, resource: &NamedResource) -> ApiResult<Served> {
    for target in targets(resource) {
        if !api.revision(&target).await.is_err_and(|error| error.code == 404) {
            return Ok(Served::As(target));
        }
    }
    let NamedResource { group, plural, versions } = resource;
    let Some(served) = served(api, group, plural).await? else { return Ok(Served::NoSuchKind) };
    // A definition that has just been made is listed before it answers.
    let mut named = versions.iter().zip(targets(resource));
    if let Some((_, target)) = named.find(|(version, _)| served.contains(version)) {
        return Ok(Served::As(target));
    }
    Ok(Served::Otherwise(format!(
        "the cluster does not serve {} in {}; name a version that it serves ({}) in matchConstraints",
        resource.name(),
        versions.join(" or "),
        if served.is_empty() { "none".to_owned() } else { served.join(", ") },
    )))
}

/// The versions in which the cluster serves a resource. `None` if it has no such kind.
async fn served(api: &Api, group: &str, plural: &str) -> ApiResult<Option<Vec<String>>> {
    // Discovery says nothing of a definition that keeps its objects and serves no version.
    let definitions = Target::new("apiextensions.k8s.io/v1", "customresourcedefinitions");
    let found = api.list(&definitions.named(&resource_name(group, plural))).await;
    if let Some(definition) = found.unwrap_or_default().pop() {
        let versions = definition["spec"]["versions"].as_array().into_iter().flatten();
        let served = versions.filter(|version| version["served"] == true);
        return Ok(Some(served.map(|version| text(version, "/name").to_owned()).collect()));
    }
    let mut served = Vec::new();
    for (_, version) in api.served_versions().await?.into_iter().filter(|(of, _)| of == group) {
        let resources = api.resources(&join_api_version(group, &version)).await?;
        if resources.iter().any(|resource| resource.name == plural) {
            served.push(version);
        }
    }
    Ok(Some(served).filter(|served| !served.is_empty()))
}
