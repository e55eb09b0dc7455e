//! A manifest that knows its file, for messages.

use std::{fmt, sync::Arc};

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{FileError, Manifest};
use crate::kubernetes::field::{FieldError, FieldPath, read_spec, suggest};

const TOP_LEVEL_FIELDS: [&str; 5] = ["apiVersion", "kind", "metadata", "spec", "status"];

/// A manifest and the name of its file.
#[derive(Clone, Debug)]
pub(crate) struct Located {
    pub(crate) file: Arc<str>,
    pub(crate) manifest: Arc<Manifest>,
}

impl Located {
    pub(crate) fn new(file: &str, manifest: Manifest) -> Self {
        Self { file: file.into(), manifest: manifest.into() }
    }

    pub(crate) fn kind(&self) -> &str {
        self.manifest.text("/kind")
    }

    pub(crate) fn name(&self) -> &str {
        self.manifest.text("/metadata/name")
    }

    /// An error or a note about the whole manifest.
    pub(crate) fn error(&self, cause: impl fmt::Display) -> FileError {
        self.error_at(self.manifest.line(), cause)
    }

    /// An error at the line of its field.
    pub(crate) fn field_error(&self, error: FieldError) -> FileError {
        // A program is nearly always a block, whose text starts on the line after its key.
        self.error_at(self.manifest.line_of(&error.path) + error.line_in_text, error)
    }

    /// Reads the spec strictly: a misspelt or repeated field would switch a rule off.
    pub(crate) fn spec<T: DeserializeOwned>(&self) -> Result<T, FileError> {
        self.check_shape()?;
        read_spec(self.manifest.value.get("spec").unwrap_or(&Value::Null))
            .map_err(|error| self.field_error(error))
    }

    /// Checks the shape of the manifest, and has `read` read it.
    pub(crate) fn read_with<T>(
        &self,
        read: impl FnOnce(&Value) -> Result<T, FieldError>,
    ) -> Result<T, FileError> {
        self.check_shape()?;
        read(&self.manifest.value).map_err(|error| self.field_error(error))
    }

    pub(crate) fn refuse_duplicates(&self) -> Result<(), FileError> {
        let Some((line, key)) = self.manifest.duplicates.first() else { return Ok(()) };
        Err(self.error_at(*line, format!("{key:?} is given twice, which would drop the first")))
    }

    /// Refuses a repeated key, and an unknown field beside the spec.
    pub(crate) fn check_shape(&self) -> Result<(), FileError> {
        self.refuse_duplicates()?;
        let mut keys = self.manifest.value.as_object().into_iter().flat_map(|fields| fields.keys());
        if let Some(key) = keys.find(|key| !TOP_LEVEL_FIELDS.contains(&key.as_str())) {
            let cause = format!("unknown field {key:?}; {}", suggest(key, &TOP_LEVEL_FIELDS));
            return Err(self.field_error(FieldPath::default().field(key).error(cause)));
        }
        Ok(())
    }

    pub(crate) fn error_at(&self, line: usize, cause: impl fmt::Display) -> FileError {
        let kind = self.kind().escape_debug();
        FileError::new(&self.file, line, format!("{kind} {:?}: {cause}", self.name()))
    }
}
