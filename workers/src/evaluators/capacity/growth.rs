//! By how much a write grows a pool, or one group of it.

use usher_cel::{Inputs, json::Json};
use usher_proto::capacity::Amount;

use super::{Capacity, Precheck};
use crate::{
    admission::Finding,
    matching::VersionMatch,
    policy::input::Input,
    runtime::{Context, Interrupted},
};

/// What one write would add.
pub(super) struct Growth {
    pub(super) amount: Amount,
    /// The group that grows. Empty if the policy has no groups.
    pub(super) group: String,
    /// The resourceVersion of the Namespace that the group depends on, if it does.
    pub(super) namespace_version: String,
    /// Whether the object itself is counted. A parent of the counted objects is only tested.
    pub(super) is_counted: bool,
}

/// The growth of a request, if it grows, or the finding for an expression that has failed.
pub(super) fn of(
    capacity: &Capacity,
    input: &Input<'_>,
    context: &Context<'_>,
) -> Result<Result<Option<Growth>, Finding>, Interrupted> {
    let request = &input.request;
    let is_counted = capacity.counted.covers(request);
    let is_for_it =
        |it: &&Precheck| !is_counted && it.matcher.fit(request, false) != VersionMatch::No;
    let precheck = capacity.prechecks.iter().find(is_for_it);
    let unchecked = |error: &dyn std::fmt::Display| {
        Finding::Warning(format!(
            "could not be prechecked, and what it starts is still checked: {error}"
        ))
    };
    let measure = |object: Json<'_>| match precheck {
        _ if !capacity.counted.selects(object) => Ok(Ok(Amount::ZERO)),
        Some(precheck) => {
            let instancetypes = Some(input.host.objects() as _);
            precheck.demand.of(&Inputs { object, instancetypes, ..input.for_cel() }, context)
        }
        // As the leader counts it: from the object alone.
        None => capacity.demand.of(&Inputs { object, ..Inputs::default() }, context),
    };
    let (new, old) = match (measure(request.object)?, measure(request.old_object)?) {
        (Ok(Amount::ZERO), _) => return Ok(Ok(None)),
        // From a size that is not known, any change may be a shrink.
        (Err(error), _) | (_, Err(error)) if !is_counted => return Ok(Err(unchecked(&error))),
        (Ok(new), old) => (new, old.unwrap_or_default()),
        (Err(error), Err(_)) => return Ok(Err(Finding::IgnoredError(error.to_string()))),
        (Err(error), Ok(_)) => return Ok(Err(Finding::Error(error.to_string()))),
    };
    let group_of = |object: Json<'_>| match &capacity.grouping {
        Some(grouping) => grouping.group_of(object, input.namespace, context),
        None => Ok(Ok(String::new())),
    };
    let old_group = (old != Amount::ZERO).then(|| group_of(request.old_object)).transpose()?;
    let (group, amount) = match (group_of(request.object)?, old_group) {
        (Ok(group), Some(Ok(old_group))) if group == old_group => (group, new.saturating_sub(old)),
        // All that it holds is new to the group that it enters.
        (Ok(group), _) => (group, new),
        (Err(_), Some(Err(_))) if new <= old => return Ok(Ok(None)),
        (Err(error), _) if is_counted => return Ok(Err(Finding::Error(error.to_string()))),
        (Err(error), _) => return Ok(Err(unchecked(&error))),
    };
    let namespace_version = input.namespace.at(&["metadata", "resourceVersion"]).as_str();
    let namespace_version = namespace_version.unwrap_or_default().to_owned();
    Ok(Ok((amount != Amount::ZERO).then_some(Growth {
        amount,
        group,
        namespace_version,
        is_counted,
    })))
}
