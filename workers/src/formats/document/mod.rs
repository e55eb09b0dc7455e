//! Users' files: bytes to manifests. The caller does the reading.

mod json;
mod located;
mod pieces;
mod spelling;
mod text;
mod tree;
mod yaml;

use std::{fmt, path::Path};

pub(crate) use self::located::Located;
pub use self::tree::{Manifest, TypeError};
use self::yaml::AliasBudget;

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

/// An error at a line of the file that is being read.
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

/// Whose reading of a file counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// The file is for Usher. It may also use those parts of YAML 1.2 that kubectl reads otherwise.
    Usher,
    /// The file is for kubectl, and is read as kubectl reads it or not at all.
    Kubectl,
}

/// What is given each document or item as soon as it has been read.
type Sink<'s> = dyn FnMut(Manifest) -> Result<(), SyntaxError> + 's;

/// Reads the files of one run, which share a limit on what their aliases add.
pub struct Reader {
    dialect: Dialect,
    aliases: AliasBudget,
}

impl Reader {
    pub fn new(dialect: Dialect) -> Self {
        Self { dialect, aliases: AliasBudget::default() }
    }

    /// Calls `each` with every object in YAML, JSON or JSON Lines. `List`s are opened. Empty
    /// documents and Kustomize's own are left out.
    pub fn for_each(
        &mut self,
        file: &SourceFile,
        mut each: impl FnMut(Manifest) -> Result<(), FileError>,
    ) -> Result<(), FileError> {
        let dialect = self.dialect;
        let mut sink = |document: Manifest| {
            let manifests = document.flatten(dialect).into_iter();
            let taken =
                manifests.filter(|it| !is_kustomization(&file.name, it)).try_for_each(&mut each);
            taken.map_err(|error| SyntaxError::new(error.line, error.cause))
        };
        let read = text::decode(&file.bytes).and_then(|text| self.read(&text, &mut sink));
        read.map_err(|error| FileError::new(&file.name, error.line, error.cause))
    }

    pub fn all(&mut self, file: &SourceFile) -> Result<Vec<Manifest>, FileError> {
        let mut manifests = Vec::new();
        self.for_each(file, |manifest| {
            manifests.push(manifest);
            Ok(())
        })?;
        Ok(manifests)
    }

    fn read(&mut self, text: &str, sink: &mut Sink<'_>) -> Result<(), SyntaxError> {
        // As for kubectl, what starts like JSON may go on as YAML.
        let Some(rest) = json::read(text, self.dialect, sink)? else { return Ok(()) };
        let read = pieces::of(rest.text, rest.line, self.dialect)
            .try_for_each(|piece| yaml::read(&piece, self.dialect, &mut self.aliases, sink));
        read.map_err(|as_yaml| match rest.error {
            // If it is neither, the reader that got further says why.
            Some(as_json) if as_yaml.is_of_yaml() && as_yaml.line <= as_json.line + 1 => as_json,
            _ => as_yaml.with_hint_from(text),
        })
    }
}

/// The objects in one file that is for Usher.
pub fn manifests(file: &SourceFile) -> Result<Vec<Manifest>, FileError> {
    Reader::new(Dialect::Usher).all(file)
}

/// Whether a document is Kustomize's instructions, which need neither an apiVersion nor a kind.
fn is_kustomization(file: &str, manifest: &Manifest) -> bool {
    let is_named_so =
        Path::new(file).file_stem().is_some_and(|it| it.eq_ignore_ascii_case("kustomization"));
    let api_version = manifest.text("/apiVersion");
    api_version.starts_with("kustomize.config.k8s.io/")
        || (is_named_so && (api_version.is_empty() || manifest.text("/kind").is_empty()))
}
