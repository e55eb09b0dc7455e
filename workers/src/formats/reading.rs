//! Reads the parts of an object, and keeps what is worth a warning.

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{
    kubernetes::field::{FieldError, FieldPath, Step, read_map},
    policy::{Lint, Warning},
};

/// Each unknown field takes another reading.
const MAX_UNKNOWN_FIELDS: usize = 16;

/// What becomes of a mistake that `kubectl apply` refuses, and that the other tool itself runs with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strictness {
    /// It is an error, as it should be in a file that can still be mended.
    Strict,
    /// It is a warning, so that nothing is lost of what is already stored.
    Lenient,
}

pub(super) struct Reading {
    strictness: Strictness,
    pub(super) warnings: Vec<Warning>,
}

impl Strictness {
    pub(super) fn tolerate(self, lint: Lint, mistake: FieldError) -> Result<Warning, FieldError> {
        match self {
            Self::Strict => Err(mistake),
            Self::Lenient => Ok(Warning::at(&mistake.path, lint, &mistake.cause)),
        }
    }
}

impl Reading {
    pub(super) fn new(strictness: Strictness) -> Self {
        Self { strictness, warnings: Vec::new() }
    }

    /// A reading that is as strict, with no warnings yet.
    pub(super) fn fresh(&self) -> Self {
        Self::new(self.strictness)
    }

    pub(super) fn warn(&mut self, at: &FieldPath, lint: Lint, message: impl std::fmt::Display) {
        self.warnings.push(Warning::at(at, lint, message));
    }

    /// Fails with a mistake, or keeps it as a warning.
    pub(super) fn tolerate(&mut self, lint: Lint, mistake: FieldError) -> Result<(), FieldError> {
        self.warnings.push(self.strictness.tolerate(lint, mistake)?);
        Ok(())
    }

    /// Reads the map that is at `at`.
    pub(super) fn map<T: DeserializeOwned>(
        &mut self,
        map: &Value,
        at: &FieldPath,
    ) -> Result<T, FieldError> {
        let mut map = map.clone();
        for _ in 0..MAX_UNKNOWN_FIELDS {
            match read_map(&map, at) {
                Err(error) if error.cause.starts_with("unknown field") => {
                    remove(
                        &mut map,
                        error.path.steps().get(at.steps().len()..).unwrap_or_default(),
                    );
                    self.tolerate(Lint::UnknownField, error)?;
                }
                read => return read,
            }
        }
        read_map(&map, at)
    }
}

fn remove(value: &mut Value, path: &[Step]) -> Option<Value> {
    match path {
        [Step::Field(name)] => value.as_object_mut()?.remove(name),
        [Step::Field(name), rest @ ..] => remove(value.get_mut(name)?, rest),
        [Step::Item(index), rest @ ..] => remove(value.get_mut(index)?, rest),
        [] => None,
    }
}
