//! In which version a counted resource can be read. Taking one that is no longer served for an
//! empty one would give the whole pool away.

use usher_workers::kubernetes::resources::{join_api_version, resource_name};

use crate::api::{Api, ApiResult, Target, text};

pub(super) enum Served<'a> {
    /// It is served as this group, version and plural.
    As([&'a str; 3]),
    /// The cluster has the kind, but in none of the versions that the policy names.
    Otherwise(String),
    NoSuchKind,
}

pub(super) fn target([group, version, plural]: [&str; 3]) -> Target {
    Target::new(&join_api_version(group, version), plural)
}

/// Finds out how the cluster serves a resource. `named` are one resource's versions, in the
/// policy's order.
pub(super) async fn find<'a>(api: &Api, named: &[[&'a str; 3]]) -> ApiResult<Served<'a>> {
    for resource in named {
        if !api.revision(&target(*resource)).await.is_err_and(|error| error.code == 404) {
            return Ok(Served::As(*resource));
        }
    }
    let Some([group, _, plural]) = named.first() else { return Ok(Served::NoSuchKind) };
    let Some(served) = served(api, group, plural).await? else { return Ok(Served::NoSuchKind) };
    // A definition that has just been made is listed before it answers.
    if let Some(resource) =
        named.iter().find(|[_, version, _]| served.iter().any(|it| it == version))
    {
        return Ok(Served::As(*resource));
    }
    let named: Vec<&str> = named.iter().map(|[_, version, _]| *version).collect();
    Ok(Served::Otherwise(format!(
        "the cluster does not serve {} in {}; name a version that it serves ({}) in matchConstraints",
        resource_name(group, plural),
        named.join(" or "),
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
