//! Changing a parsed object. A change makes a new revision of the document, which shares everything
//! but the maps and lists on the way to what changed.

pub(crate) mod apply_configuration;
mod diff;
mod editor;
pub(crate) mod json_patch;
mod patch;

use std::sync::Arc;

use usher_cel::json::{Document, ExportError, Json};

use self::diff::{Change, pointer};
pub use self::patch::Patch;
pub(crate) use self::{diff::changed_paths, editor::Editor};
use super::{field::FieldError, schema::Schemas};
use crate::runtime::{Context, Interrupted};

/// Why a mutation has no result.
#[derive(Debug, thiserror::Error)]
pub enum MutationError {
    #[error(transparent)]
    Interrupted(#[from] Interrupted),
    #[error("the object would grow too large")]
    TooLarge,
    #[error("the mutation takes too much work")]
    TooMuchWork,
    #[error(transparent)]
    NotJson(#[from] ExportError),
    #[error("JSON Patch: expected a list of operations")]
    NotAPatch,
    #[error("JSON Patch: {op} operation does not apply to {path:?}: {cause}")]
    Operation { op: String, path: String, cause: json_patch::Inapplicable },
    #[error("invalid ApplyConfiguration: {0}")]
    ApplyConfiguration(#[from] FieldError),
    #[error("a mutation may not change the object's kind or apiVersion")]
    ChangedKind,
    #[error("a mutation gave {0} the wrong type")]
    WrongType(String),
}

impl MutationError {
    /// Passes an interruption on, and returns any other error as the mutation's own failure.
    pub(crate) fn unless_interrupted(self) -> Result<Self, Interrupted> {
        if let Self::Interrupted(interrupted) = self { Err(interrupted) } else { Ok(self) }
    }
}

/// The revision of `object` that `edit` gives. `None` if that changes nothing.
pub(crate) fn revise<'c>(
    object: &Arc<Document>,
    context: &'c Context<'c>,
    edit: impl for<'a> FnOnce(Json<'a>, &Editor<'a, 'c>) -> Result<Json<'a>, MutationError>,
) -> Result<Option<Arc<Document>>, MutationError> {
    let revised = object.revise(|before, builder| edit(before, &Editor::new(builder, context)))?;
    if !check_changes(object.root(), revised.root(), context)? {
        return Ok(None);
    }
    if !revised.is_worth_flattening() {
        return Ok(Some(Arc::new(revised)));
    }
    let flat = Document::build(|builder| Editor::new(builder, context).copy(revised.root()))?;
    Ok(Some(Arc::new(flat)))
}

/// Whether anything has changed. Fails for a change that leaves no readable object of the same kind,
/// since the API server answers such a patch with HTTP 500 even under `Ignore`.
fn check_changes(
    before: Json<'_>,
    after: Json<'_>,
    context: &Context<'_>,
) -> Result<bool, MutationError> {
    let is_kept = |key: &str| after.at(&[key]).as_str() == before.at(&[key]).as_str();
    if !after.is_object() || !is_kept("kind") || !is_kept("apiVersion") {
        return Err(MutationError::ChangedKind);
    }
    let schema = Schemas::of_built_in(after);
    let mut has_changed = false;
    let mut misfit = None;
    diff::for_each_change(before, after, context, &mut |path, change| {
        has_changed = true;
        if let (Change::Add(value) | Change::Replace(value), None) = (change, &misfit)
            && let Some(schema) = schema.and_then(|schema| schema.at(path))
        {
            misfit = schema.misfit(value, context)?.map(|place| pointer(path) + &place);
        }
        Ok(())
    })?;
    match misfit.zip(schema) {
        // An object that came in with a wrong type is not the mutation's fault.
        Some((place, schema)) if schema.misfit(before, context)?.is_none() => {
            Err(MutationError::WrongType(place))
        }
        _ => Ok(has_changed),
    }
}
