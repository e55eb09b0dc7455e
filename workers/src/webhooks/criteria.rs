//! What rules and selectors cannot say of a constraint's or a mutator's `match`. Only one that fails
//! closed needs it said, so that an outage refuses nothing else.

use serde_json::json;

use super::conditions::{NAME, NAMESPACE, any_of, none_of};
use crate::matching::kinds::{GROUP_SUFFIX, Glob, KindMatcher};

/// The conditions, none of which can fail.
pub(super) fn of(kinds: &KindMatcher) -> impl Iterator<Item = String> {
    let criteria = &kinds.criteria;
    let in_namespace = |glob: &Glob| glob.in_cel(NAMESPACE);
    // The requests for a Namespace have its name as their namespace, and so are tested too.
    let unless_cluster_scoped = |condition| format!("{NAMESPACE} == '' || {condition}");
    let listed = any_of(criteria.namespaces.iter().map(in_namespace));
    let excluded = kinds.excluded.iter().filter(|glob| glob.exact().is_none());
    let unlisted = none_of(excluded.chain(&criteria.excluded_namespaces).map(in_namespace));
    // A generated object has another name, and a name that is yet to be generated may match.
    let name = criteria.name.as_ref().filter(|_| kinds.generators.is_empty());
    let named = name.map(|glob| format!("{NAME} == '' || {}", glob.in_cel(NAME)));
    let conditions = [listed, unlisted].into_iter().flatten().map(unless_cluster_scoped);
    conditions.chain(named).chain(self_management(kinds))
}

/// What a match of every kind must leave out, so that Gatekeeper can be put back while Usher is down,
/// and a mutator can be mended.
fn self_management(kinds: &KindMatcher) -> Option<String> {
    let account = kinds.own_account.as_ref().filter(|_| kinds.has_wildcard())?;
    let by_account = format!("request.?userInfo.?username.orValue('') == {}", json!(account));
    let own_kind =
        kinds.mutates.then(|| format!("request.resource.group.endsWith('{GROUP_SUFFIX}')"));
    none_of([by_account].into_iter().chain(own_kind))
}
