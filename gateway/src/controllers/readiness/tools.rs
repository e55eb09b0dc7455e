//! Whether each of another tool's objects is in force as it is written.

use std::collections::HashMap;

use super::facts::{Facts, PENDING, Unready, in_force, not_enforced};
use crate::cluster::tools::{Assembly, Listings, Stored, Tool};

/// The readiness of each object, by its `source`.
pub(in crate::controllers) type ByObject = HashMap<String, Result<(), Unready>>;

/// The reason of an object that is right for its own tool, and that Usher does not run.
pub(in crate::controllers) const UNSUPPORTED: &str = "Unsupported";

/// `earlier` is the last survey's result.
pub(super) fn survey(
    tool: Tool,
    facts: &Facts<'_>,
    listings: &Listings,
    assembly: &Assembly,
    earlier: &ByObject,
) -> ByObject {
    let readiness = |stored: &Stored| {
        in_force(&stored.accepted, &stored.error).map_err(|(reason, message)| {
            (if stored.is_unsupported { UNSUPPORTED } else { reason }, message)
        })?;
        let outcome =
            assembly.outcome_of(stored).ok_or((PENDING, "it is being loaded".to_owned()))?;
        outcome.error.as_deref().map_or(Ok(()), |error| Err(not_enforced(error)))?;
        outcome.policies.iter().try_for_each(|policy| facts.of_compiled(policy))?;
        // A replica of the first release, or one with another mode, reads none of them.
        facts.is_loaded_unless(&|record| record.digest_of(tool).is_empty())?;
        // A change to another object is no reason to doubt it.
        if earlier.get(&stored.source).is_some_and(Result::is_ok) {
            return Ok(());
        }
        facts.is_loaded_unless(&|record| record.digest_of(tool) != assembly.digest)?;
        outcome.policies.iter().try_for_each(|policy| facts.is_serving(policy))
    };
    listings.all().map(|stored| (stored.source.clone(), readiness(stored))).collect()
}
