//! The patch that the API server receives. It is always a diff, so it always applies.

use std::io;

use bytes::Bytes;
use json_patch::PatchOperation;
use serde::Serialize;
use usher_cel::json::Json;

use super::{
    MutationError,
    diff::{Change, for_each_change, pointer},
};
use crate::runtime::Context;

/// The limit on a patch: several times the largest object that the API server stores.
const MAX_BYTES: usize = 12 << 20;

/// A JSON Patch, kept as JSON text: a tree of values would be many times as large.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Patch(Bytes);

#[derive(Serialize)]
struct Operation<'a> {
    op: &'static str,
    path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<Json<'a>>,
}

impl Patch {
    /// The patch that turns `before` into `after`.
    pub(crate) fn between(
        before: Json<'_>,
        after: Json<'_>,
        context: &Context<'_>,
    ) -> Result<Self, MutationError> {
        let mut text = BoundedText { bytes: Vec::new(), context };
        for_each_change(before, after, context, &mut |path, change| {
            let (op, value) = match change {
                Change::Add(value) => ("add", Some(value)),
                Change::Replace(value) => ("replace", Some(value)),
                Change::Remove => ("remove", None),
            };
            text.bytes.push(if text.bytes.is_empty() { b'[' } else { b',' });
            let written =
                serde_json::to_writer(&mut text, &Operation { op, path: pointer(path), value });
            written.map_err(|error| {
                io::Error::from(error).downcast().unwrap_or(MutationError::TooLarge)
            })
        })?;
        if !text.bytes.is_empty() {
            text.bytes.push(b']');
        }
        Ok(Self(text.bytes.into()))
    }

    /// A patch that another replica has made. `None` if the text is not a JSON list.
    pub(crate) fn from_json(json: Bytes) -> Option<Self> {
        matches!(*json, [] | [b'[', .., b']']).then_some(Self(json))
    }

    /// The patch as JSON. Empty if it changes nothing.
    pub fn json(&self) -> &Bytes {
        &self.0
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn operations(&self) -> Vec<PatchOperation> {
        serde_json::from_slice(&self.0).unwrap_or_default()
    }
}

/// A buffer whose writes fail past the size limit, or when the work is interrupted.
struct BoundedText<'a> {
    bytes: Vec<u8>,
    context: &'a Context<'a>,
}

impl io::Write for BoundedText<'_> {
    fn write(&mut self, piece: &[u8]) -> io::Result<usize> {
        if self.bytes.len() + piece.len() > MAX_BYTES {
            return Err(io::Error::other(MutationError::TooLarge));
        }
        let charged = self.context.charge(1 + piece.len() / 8);
        charged.map_err(|interrupted| io::Error::other(MutationError::from(interrupted)))?;
        self.bytes.write(piece)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
