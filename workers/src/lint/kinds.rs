//! The kinds of a constraint or a mutator that no object has.

use crate::{
    kubernetes::{
        field::{FieldPath, closest, did_you_mean},
        resources::{Resources, split_api_version},
    },
    matching::kinds::{KindMatcher, KindSet},
    policy::{Lint, Warning},
};

const MAX_WARNINGS: usize = 32;

/// A warning for each kind that is in none of its groups. A group too many is no mistake, since one
/// element often lists several kinds.
pub(super) fn unmatched(matcher: &KindMatcher, resources: &Resources) -> Vec<Warning> {
    let of_match = matcher.criteria.kinds.iter().cloned().enumerate();
    let of_match = of_match
        .map(|(index, set)| (FieldPath::spec().field("match").field("kinds").item(index), set));
    let of_apply_to = matcher.apply_to.iter().enumerate();
    let of_apply_to =
        of_apply_to.map(|(index, it)| (FieldPath::spec().field("applyTo").item(index), it.into()));
    let warnings = of_match.chain(of_apply_to).flat_map(|(at, set): (FieldPath, KindSet)| {
        let causes = set.kinds.iter().filter_map(|kind| why_unmatched(kind, &set, resources));
        Vec::from_iter(causes.map(|why| Warning::at(&at.field("kinds"), Lint::NoSuchResource, why)))
    });
    warnings.take(MAX_WARNINGS).collect()
}

/// `None` if the kind is in one of the groups, or may be in a cluster.
fn why_unmatched(kind: &str, set: &KindSet, all: &Resources) -> Option<String> {
    let alone = KindSet { api_groups: set.api_groups.clone(), kinds: vec![kind.to_owned()] };
    if kind == "*" || alone.endpoints(all).next().is_some() {
        return None;
    }
    let is_open = |group: &String| {
        all.unreadable_groups.contains(group)
            || (!all.is_complete && group.contains('.') && !group.ends_with(".k8s.io"))
    };
    let groups =
        Vec::from_iter(set.api_groups.iter().map(|group| format!("{group:?}"))).join(" or ");
    let elsewhere = all.endpoints.iter().find(|it| it.object_kind == kind);
    let by_plural = all.endpoints.iter().find(|it| it.resource.plural.eq_ignore_ascii_case(kind));
    let kinds = Vec::from_iter(all.endpoints.iter().map(|it| it.object_kind.as_str()));
    let is_near =
        |known: &&str| strsim::osa_distance(&kind.to_lowercase(), &known.to_lowercase()) <= 1;
    let meant =
        by_plural.map(|it| it.resource.kind.as_str()).or(closest(kind, &kinds).filter(is_near));
    match (elsewhere, meant) {
        _ if set.api_groups.iter().any(is_open) => None,
        (Some(known), _) => {
            let (group, _) = split_api_version(&known.object_api_version);
            Some(format!("{kind} is not in the group {groups}; did you mean {group:?}?"))
        }
        (None, None) if !all.is_complete => None,
        (None, meant) => Some(format!("there is no kind {kind:?}{}", did_you_mean(meant))),
    }
}
