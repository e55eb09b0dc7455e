//! Users' files: bytes to manifests. The caller does the reading.

mod json;
mod located;
mod scalar;
mod text;
mod tree;
mod yaml;

use std::fmt;

pub(crate) use self::located::Located;
pub use self::tree::{Manifest, TypeError};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceFile {
    pub name: String,
    pub bytes: Vec<u8>,
}

/// An error or a note about a place in a file.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{file}:{line}: {cause}")]
pub struct FileError {
    pub file: String,
    pub line: usize,
    pub cause: String,
}

impl FileError {
    pub fn new(file: &str, line: usize, cause: impl fmt::Display) -> Self {
        Self { file: file.to_owned(), line, cause: cause.to_string() }
    }
}

#[derive(Debug, PartialEq, Eq)]
struct SyntaxError {
    line: usize,
    cause: String,
}

impl SyntaxError {
    fn new(line: usize, cause: impl fmt::Display) -> Self {
        Self { line, cause: cause.to_string() }
    }

    /// Adds a hint if the text holds spaces that YAML does not take for any, as text pasted from a
    /// web page may.
    fn with_hint_from(mut self, text: &str) -> Self {
        let mut near = text.lines().zip(1..).take(self.line).skip(self.line.saturating_sub(2));
        if let Some((_, line)) = near.find(|(line, _)| line.contains('\u{a0}')) {
            self.cause += &format!("; line {line} has a no-break space (U+00A0)");
        }
        self
    }
}

/// Reads YAML, JSON or JSON Lines. Empty documents are dropped and `List`s are opened.
pub fn manifests(file: &SourceFile) -> Result<Vec<Manifest>, FileError> {
    parse(&file.bytes).map_err(|error| FileError::new(&file.name, error.line, error.cause))
}

fn parse(bytes: &[u8]) -> Result<Vec<Manifest>, SyntaxError> {
    // Files that were joined, as by `cat`, have a byte order mark where each began.
    let text = text::decode(bytes)?.replace("\n\u{feff}", "\n");
    let documents = if text.trim_start().starts_with('{') {
        // As for kubectl, it may still be YAML in flow style. If it is neither, the reader that got further says why.
        json::parse(&text).or_else(|as_json| {
            yaml::parse(&text)
                .map_err(|as_yaml| if as_yaml.line > as_json.line + 1 { as_yaml } else { as_json })
        })?
    } else {
        yaml::parse(&text).map_err(|error| error.with_hint_from(&text))?
    };
    let mut manifests = Vec::new();
    documents.into_iter().for_each(|document| document.flatten_into(&mut manifests));
    Ok(manifests)
}
