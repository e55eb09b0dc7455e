//! JSON, parsed once into the values that expressions compute with.

mod error;
mod tape;
mod view;

use std::fmt;

use bumpalo::Bump;
use self_cell::{MutBorrow, self_cell};

use crate::value::Val;
use error::Cause;
pub use error::JsonError;
pub use view::Json;

/// Deep enough for the schema of any real CRD, and shallow enough to recurse over.
const MAX_DEPTH: usize = 256;

/// Keeps a parsed document to about 50 MiB beyond its text. Keys count as values.
const MAX_VALUES: usize = 2_000_000;

struct Storage {
    text: Vec<u8>,
    values: Bump,
}

self_cell!(
    struct Parsed {
        owner: MutBorrow<Storage>,
        #[covariant]
        dependent: Val,
    }
);

/// A parsed JSON text. Everything read from it borrows from it.
pub struct Document(Parsed);

impl Document {
    /// Parses `bytes` as the API server would: whole numbers that fit 64 signed bits are integers,
    /// and the last of two equal keys wins.
    pub fn parse(bytes: &[u8]) -> Result<Document, JsonError> {
        // Each value takes two bytes or more, so only a long text can have too many.
        if bytes.len() >= 2 * MAX_VALUES {
            error::check_limits(bytes)?;
        }
        let storage = Storage { text: bytes.to_vec(), values: Bump::new() };
        Parsed::try_new(MutBorrow::new(storage), |storage| tape::parse(storage.borrow_mut()))
            .map(Document)
            .map_err(|offset| error::diagnose(bytes, offset))
    }

    pub fn from_value(value: &serde_json::Value) -> Result<Document, JsonError> {
        if !fits(value, MAX_DEPTH) {
            return Err(JsonError::new(Cause::TooDeep, 0));
        }
        Document::parse(&serde_json::to_vec(value).map_err(|_| JsonError::new(Cause::NotJson, 0))?)
    }

    pub fn root(&self) -> Json<'_> {
        Json(self.0.borrow_dependent())
    }
}

impl fmt::Debug for Document {
    /// Leaves out the content, which may be a Secret.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Document").finish_non_exhaustive()
    }
}

fn fits(value: &serde_json::Value, depth: usize) -> bool {
    match value {
        serde_json::Value::Array(items) => depth > 0 && items.iter().all(|v| fits(v, depth - 1)),
        serde_json::Value::Object(map) => depth > 0 && map.values().all(|v| fits(v, depth - 1)),
        _ => true,
    }
}
