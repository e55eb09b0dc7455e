//! Where each tool's objects are in the API.

use usher_workers::formats::{
    gatekeeper::{self, CONSTRAINTS_GROUP},
    kyverno,
};

use super::{Reader, Tool};
use crate::api::{Api, ApiResult, Target};

/// One resource to read.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Resource {
    /// Where it is, for each version that the cluster may serve it in.
    pub(super) targets: Vec<Target>,
    /// Whether Usher runs its objects. The others are read only to be reported.
    pub(super) is_supported: bool,
}

impl Resource {
    fn at(target: Target) -> Self {
        Self { targets: vec![target], is_supported: true }
    }

    fn of_kyverno(kind: &kyverno::Kind) -> Self {
        let target = |version| Target::new(&format!("{}/{version}", kind.group), kind.plural);
        Self {
            targets: kind.versions.iter().map(target).collect(),
            is_supported: kind.is_supported(),
        }
    }

    /// Its `plural.group`.
    pub(super) fn name(&self) -> String {
        self.targets.first().map(Target::resource).unwrap_or_default()
    }

    /// Where the cluster serves it, or at least does not deny that it does.
    pub(super) async fn find(&self, api: &Api) -> Option<&Target> {
        for target in &self.targets {
            if !api.revision(target).await.is_err_and(|error| error.code == 404) {
                return Some(target);
            }
        }
        None
    }
}

/// What there is to read, given the names of Gatekeeper's templates.
pub(super) fn of<'a>(reader: &Reader, templates: impl Iterator<Item = &'a str>) -> Vec<Resource> {
    let Reader::Gatekeeper(namespace) = reader else {
        return kyverno::Kind::ALL.iter().map(Resource::of_kyverno).collect();
    };
    let own =
        gatekeeper::Kind::ALL.into_iter().map(|kind| match *kind == gatekeeper::Kind::CONFIG {
            true => target_of(kind).within(namespace).named("config"),
            false => target_of(kind),
        });
    own.chain(templates.map(constraints_of)).map(Resource::at).collect()
}

pub(crate) fn target_of(kind: &gatekeeper::Kind) -> Target {
    Target::new(&kind.api_version(), kind.plural)
}

/// Where the constraints of the template with this name are.
fn constraints_of(template: &str) -> Target {
    Target::new(&format!("{CONSTRAINTS_GROUP}/v1beta1"), template)
}

/// Whether the cluster has an object of either tool that makes a policy of this name. What may not
/// be read counts as absent.
pub(crate) async fn find_policy(api: &Api, policy: &str) -> ApiResult<bool> {
    let (prefix, name) = policy.split_once('/').unwrap_or(("", policy));
    let mut places = Vec::new();
    if !prefix.is_empty() {
        let mut mutators = gatekeeper::Kind::ALL.into_iter().filter(|kind| kind.is_mutator());
        let mutator = mutators.find(|kind| kind.name == prefix);
        places.push((
            Tool::Gatekeeper,
            mutator.map_or_else(|| constraints_of(&prefix.to_lowercase()), target_of),
        ));
    }
    let is_possible =
        |kind: &&kyverno::Kind| kind.is_policy() && kind.is_namespaced() != prefix.is_empty();
    for kind in kyverno::Kind::supported().filter(is_possible) {
        let targets = Resource::of_kyverno(kind).targets.into_iter();
        places.extend(targets.map(|target| (Tool::Kyverno, target.within(prefix))));
    }
    for (tool, target) in places {
        match api.get(&target.path_of(name)).await {
            // A constraint is found under any case of its kind, and only one is its policy's name.
            Ok(Some(object)) if tool.policy_name_of(&object) == policy => return Ok(true),
            Err(error) if ![400, 403].contains(&error.code) => return Err(error),
            _ => {}
        }
    }
    Ok(false)
}
