//! Changing a parsed object. A change makes a new revision of the document, which shares everything
//! but the maps and lists on the way to what changed.

pub(crate) mod apply_configuration;
mod decode;
mod diff;
mod editor;
pub(crate) mod json_patch;
mod patch;
mod scalar;

use std::sync::Arc;

use serde_json::Value;
use usher_cel::json::{Document, ExportError, Json};

pub use self::{
    decode::{Decoding, Misfit},
    patch::Patch,
};
pub(crate) use self::{
    diff::{changed_paths, differs},
    editor::Editor,
};
use super::{
    field::{FieldError, did_you_mean},
    schema::{Schema, Schemas},
};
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
    #[error("{path} is not {expected}, so the location cannot be set")]
    WrongShape { path: String, expected: &'static str },
    #[error("a mutation gave {0} the wrong type")]
    WrongType(String),
    #[error("a mutation added the unknown field {pointer}{}", did_you_mean(.meant.as_deref()))]
    UnknownField { pointer: String, meant: Option<String> },
}

impl MutationError {
    /// Passes an interruption on, and returns any other error as the mutation's own failure.
    pub(crate) fn unless_interrupted(self) -> Result<Self, Interrupted> {
        if let Self::Interrupted(interrupted) = self { Err(interrupted) } else { Ok(self) }
    }
}

/// An object that a mutation has changed.
#[derive(Clone, Debug)]
pub(crate) struct Revision {
    /// The object as the mutation wrote it. The patch leads to this, and the API server does the rest.
    pub(crate) written: Arc<Document>,
    /// The object decoded again, with its defaults. The next mutation sees this.
    pub(crate) decoded: Arc<Document>,
}

/// A manifest as the API server decodes it, and what did not fit its schema.
pub(crate) fn decode_manifest(
    manifest: &Value,
    decoding: Decoding<&Value>,
    schema: &Schema,
) -> Result<(Value, Vec<Misfit>), MutationError> {
    let mut misfits = Vec::new();
    let decoded = Document::build(|builder| {
        let decoding = match decoding {
            Decoding::New => Decoding::New,
            Decoding::WithoutDefaults => Decoding::WithoutDefaults,
            Decoding::ChangedFrom(before) => Decoding::ChangedFrom(builder.import(before)),
        };
        Context::uninterrupted(|context| {
            let editor = Editor::new(builder, context);
            let (decoded, found) =
                decode::decode(builder.import(manifest), decoding, schema, &editor)?;
            misfits = found;
            Ok::<_, MutationError>(decoded)
        })
    })?;
    Ok((decoded.root().to_value(), misfits))
}

/// The revision of `object` that `edit` gives. `None` if that changes nothing. As from a webhook, a
/// field that Kubernetes 1.34 does not know is passed on.
pub(crate) fn revise<'c>(
    object: &Arc<Document>,
    context: &'c Context<'c>,
    edit: impl for<'a> FnOnce(Json<'a>, &Editor<'a, 'c>) -> Result<Json<'a>, MutationError>,
) -> Result<Option<Revision>, MutationError> {
    let text = |key: &str| object.root().at(&[key]).as_str().unwrap_or_default();
    let schema = Schemas::built_in().of_kind(text("apiVersion"), text("kind")).cloned();
    let schema = schema.unwrap_or_else(Schema::unknown);
    revise_within(object, &schema, Misfit::is_wrong_type, Compared::Decoded, context, edit)
}

/// Like [`revise`], but an unknown field is an error, as in a MutatingAdmissionPolicy.
pub(crate) fn revise_strictly<'c>(
    object: &Arc<Document>,
    schema: &Schema,
    context: &'c Context<'c>,
    edit: impl for<'a> FnOnce(Json<'a>, &Editor<'a, 'c>) -> Result<Json<'a>, MutationError>,
) -> Result<Option<Revision>, MutationError> {
    revise_within(object, schema, |_| true, Compared::Decoded, context, edit)
}

/// Like [`revise`], but whatever is written counts as a change, even if decoding would drop it.
pub(crate) fn revise_as_written<'c>(
    object: &Arc<Document>,
    schema: &Schema,
    context: &'c Context<'c>,
    edit: impl for<'a> FnOnce(Json<'a>, &Editor<'a, 'c>) -> Result<Json<'a>, MutationError>,
) -> Result<Option<Revision>, MutationError> {
    revise_within(object, schema, Misfit::is_wrong_type, Compared::Written, context, edit)
}

/// The form of an edited object that tells whether it has changed.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Compared {
    Decoded,
    Written,
}

/// Fails for a change that leaves no readable object of the same kind, since the API server answers
/// such a patch with HTTP 500 even under `Ignore`.
fn revise_within<'c>(
    object: &Arc<Document>,
    schema: &Schema,
    is_error: fn(&Misfit) -> bool,
    compared: Compared,
    context: &'c Context<'c>,
    edit: impl for<'a> FnOnce(Json<'a>, &Editor<'a, 'c>) -> Result<Json<'a>, MutationError>,
) -> Result<Option<Revision>, MutationError> {
    // One revision holds both forms, since the decoded one is built from parts of the other two.
    let both = Arc::new(object.revise(|before, builder| {
        let editor = Editor::new(builder, context);
        let written = edit(before, &editor)?;
        let is_kept = |key: &str| written.at(&[key]).as_str() == before.at(&[key]).as_str();
        if !written.is_object() || !is_kept("kind") || !is_kept("apiVersion") {
            return Err(MutationError::ChangedKind);
        }
        let (decoded, misfits) =
            decode::decode(written, Decoding::ChangedFrom(before), schema, &editor)?;
        match misfits.into_iter().find(is_error) {
            Some(Misfit::WrongType(pointer)) => Err(MutationError::WrongType(pointer)),
            Some(Misfit::UnknownField { pointer, meant }) => {
                Err(MutationError::UnknownField { pointer, meant })
            }
            None => editor.list(&[written, decoded]),
        }
    })?);
    let written = Arc::new(both.part(|both| item(both, 0)));
    let decoded = match item(both.root(), 1).is_shared_with(written.root()) {
        true => written.clone(),
        false => Arc::new(both.part(|both| item(both, 1))),
    };
    let after = if compared == Compared::Written { &written } else { &decoded };
    if !differs(object.root(), after.root(), context)? {
        return Ok(None);
    }
    if !decoded.is_worth_flattening() {
        return Ok(Some(Revision { written, decoded }));
    }
    let flatten = |document: &Document| {
        Document::build(|builder| Editor::new(builder, context).copy(document.root())).map(Arc::new)
    };
    let written = if compared == Compared::Written { flatten(&written)? } else { written };
    Ok(Some(Revision { written, decoded: flatten(&decoded)? }))
}

fn item(list: Json<'_>, index: usize) -> Json<'_> {
    list.items().nth(index).unwrap_or(Json::null())
}
