//! JSON, parsed once into the values that expressions compute with.

mod builder;
mod error;
mod omit;
mod tape;
mod view;

use std::{convert::Infallible, fmt, sync::Arc};

use bumpalo::Bump;
use self_cell::{MutBorrow, self_cell};

use crate::value::Val;
pub use builder::{Builder, ExportError, NullFrom};
use error::ErrorKind;
pub use error::JsonError;
pub use omit::Unread;
pub use view::Json;

/// How deep a document may nest: enough for the schema of any real CRD, and shallow enough to
/// recurse over.
const MAX_DEPTH: usize = 256;

/// The most values in a parsed document, keys included. It keeps a document to about 50 MiB beyond
/// its text.
const MAX_VALUES: usize = 2_000_000;

/// The longest chain of revisions that is not yet worth flattening.
const MAX_GENERATIONS: usize = 256;
/// The memory that revisions may add before they are worth flattening, however small the first
/// document is.
const MIN_REVISED_BYTES: usize = 4 << 20;

/// The memory that a revision starts with: enough for a small change.
const REVISION_BYTES: usize = 3 << 10;

/// The memory that a document's values borrow from.
#[derive(Default)]
struct Storage {
    text: Vec<u8>,
    values: Bump,
    /// The document that this one is a revision of.
    parent: Option<Arc<Document>>,
}

/// How much memory a document keeps alive.
#[derive(Clone, Copy, Default)]
struct RetainedMemory {
    /// The size of the first document, which is not a revision.
    base_bytes: usize,
    /// The bytes that all the revisions have added.
    revised_bytes: usize,
    /// The number of revisions since the first document.
    generations: usize,
}

self_cell!(
    struct OwnedValue {
        owner: MutBorrow<Storage>,
        #[covariant]
        dependent: Val,
    }
);

/// A JSON value that was parsed or built. Everything read from it borrows from it.
pub struct Document {
    parsed: OwnedValue,
    retained: RetainedMemory,
}

impl Document {
    /// Parses `bytes` as the API server would: whole numbers that fit 64 signed bits are integers,
    /// and the last of two equal keys wins.
    pub fn parse(bytes: &[u8]) -> Result<Document, JsonError> {
        Self::parse_within(bytes, MAX_VALUES)
    }

    /// Parses as [`Self::parse`] does, with another limit on the number of values.
    pub fn parse_within(bytes: &[u8], max_values: usize) -> Result<Document, JsonError> {
        // Each value takes two bytes or more, so only a long text can have too many.
        if bytes.len() >= 2 * max_values {
            error::check_limits(bytes, max_values)?;
        }
        let mut text = Vec::with_capacity(bytes.len() + tape::PADDING);
        text.extend_from_slice(bytes);
        Self::from_text(text).map_err(|offset| error::diagnose(bytes, offset, max_values))
    }

    /// Parses as [`Self::parse`] does, but the `unread` arrays may be left empty and unchecked.
    pub fn parse_without(bytes: &[u8], unread: &Unread<'_>) -> Result<Document, JsonError> {
        if bytes.len() < 2 * MAX_VALUES {
            let omit::Shortened { text, key_offsets } = unread.shorten(bytes, tape::PADDING);
            let start = text.as_ptr().addr();
            if let Ok(document) = Self::from_text(text)
                && unread.are_at(document.root(), key_offsets.iter().map(|offset| start + offset))
            {
                return Ok(document);
            }
        }
        Self::parse(bytes)
    }

    /// Parses `text` in place. The error is the offset at which the parser stopped.
    fn from_text(text: Vec<u8>) -> Result<Document, usize> {
        // Its values take a few times as much as its text.
        let retained = RetainedMemory { base_bytes: 4 * text.len(), ..RetainedMemory::default() };
        let storage = MutBorrow::new(Storage { text, ..Storage::default() });
        let parsed = OwnedValue::try_new(storage, |storage| tape::parse(storage.borrow_mut()))?;
        Ok(Document { parsed, retained })
    }

    /// The document whose root `build` makes.
    pub fn build<E>(
        build: impl for<'a> FnOnce(Builder<'a>) -> Result<Json<'a>, E>,
    ) -> Result<Document, E> {
        let (parsed, base_bytes) = fill(None, Bump::new(), |_, builder| build(builder))?;
        Ok(Document {
            parsed,
            retained: RetainedMemory { base_bytes, ..RetainedMemory::default() },
        })
    }

    /// A revision: the document whose root `build` makes from this document's root. It shares
    /// whatever `build` reuses, and keeps this document alive.
    pub fn revise<E>(
        self: &Arc<Self>,
        build: impl for<'a> FnOnce(Json<'a>, Builder<'a>) -> Result<Json<'a>, E>,
    ) -> Result<Document, E> {
        self.revise_in(Bump::with_capacity(REVISION_BYTES), build)
    }

    /// A part of this document as a document of its own, which keeps this one alive.
    pub fn part(self: &Arc<Self>, select: impl for<'a> FnOnce(Json<'a>) -> Json<'a>) -> Document {
        let Ok(part) = self.revise_in(Bump::new(), |root, _| Ok::<_, Infallible>(select(root)));
        part
    }

    fn revise_in<E>(
        self: &Arc<Self>,
        values: Bump,
        build: impl for<'a> FnOnce(Json<'a>, Builder<'a>) -> Result<Json<'a>, E>,
    ) -> Result<Document, E> {
        let (parsed, bytes) = fill(Some(self.clone()), values, build)?;
        let retained = RetainedMemory {
            revised_bytes: self.retained.revised_bytes + bytes,
            generations: self.retained.generations + 1,
            ..self.retained
        };
        Ok(Document { parsed, retained })
    }

    /// Whether the revisions that this document keeps alive have come to outweigh a copy of it.
    pub fn is_worth_flattening(&self) -> bool {
        let RetainedMemory { base_bytes, revised_bytes, generations } = self.retained;
        generations > MAX_GENERATIONS || revised_bytes > base_bytes.max(MIN_REVISED_BYTES)
    }

    /// A document with the same content as `value`.
    pub fn from_value(value: &serde_json::Value) -> Result<Document, JsonError> {
        if !fits(value, MAX_DEPTH) {
            return Err(JsonError::new(ErrorKind::TooDeep, 0));
        }
        Document::parse(
            &serde_json::to_vec(value).map_err(|_| JsonError::new(ErrorKind::NotJson, 0))?,
        )
    }

    /// The top-level value.
    pub fn root(&self) -> Json<'_> {
        Json(self.parsed.borrow_dependent())
    }
}

/// The values that `build` makes, and their size in bytes.
fn fill<E>(
    parent: Option<Arc<Document>>,
    values: Bump,
    build: impl for<'a> FnOnce(Json<'a>, Builder<'a>) -> Result<Json<'a>, E>,
) -> Result<(OwnedValue, usize), E> {
    let mut bytes = 0;
    let storage = MutBorrow::new(Storage { parent, values, ..Storage::default() });
    let parsed = OwnedValue::try_new(storage, |storage| {
        let Storage { values, parent, .. } = &*storage.borrow_mut();
        let root = build(parent.as_deref().map_or(Json::null(), Document::root), Builder(values))?;
        bytes = values.allocated_bytes();
        Ok(*root.0)
    })?;
    Ok((parsed, bytes))
}

impl fmt::Debug for Document {
    /// Writes only the type's name, since the content may be a Secret.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Document").finish_non_exhaustive()
    }
}

/// Whether `value` nests at most `depth` levels.
fn fits(value: &serde_json::Value, depth: usize) -> bool {
    match value {
        serde_json::Value::Array(items) => depth > 0 && items.iter().all(|v| fits(v, depth - 1)),
        serde_json::Value::Object(map) => depth > 0 && map.values().all(|v| fits(v, depth - 1)),
        _ => true,
    }
}
