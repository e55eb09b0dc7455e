//! The patch that the API server receives is always a diff, so it always applies.

use json_patch::PatchOperation;
use usher_cel::json::Json;

pub(crate) fn diff(before: Json<'_>, after: Json<'_>) -> Vec<PatchOperation> {
    json_patch::diff(&before.to_value(), &after.to_value()).0
}
