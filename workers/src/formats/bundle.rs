//! The policies in a set of files, with the objects that they look up.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    FORMATS, Loaded,
    document::{FileError, Located, SourceFile, manifests},
    kinds::format_of,
    objects,
};
use crate::{engine::PolicySource, evaluators::CompileOptions};

/// What a set of files holds.
#[derive(Debug, Default)]
pub struct Bundle {
    pub source: PolicySource,
    /// What has loaded, but may not do what its author expects.
    pub notes: Vec<FileError>,
}

/// The documents of some files, sorted by what reads them.
#[derive(Default)]
struct Documents<'a> {
    by_format: [Vec<Located<'a>>; FORMATS.len()],
    others: Vec<Located<'a>>,
}

impl Bundle {
    /// Loads all of the files or nothing: a mistake in any is an error. `has_cluster` says that
    /// policies, Namespaces and parameters can also come from a cluster.
    pub fn load(
        files: &[SourceFile],
        options: &CompileOptions,
        has_cluster: bool,
    ) -> Result<Self, FileError> {
        let documents = Documents::read(files)?;
        let mut loaded = Loaded::default();
        for (format, documents) in FORMATS.iter().zip(&documents.by_format) {
            refuse_namesakes(documents)?;
            format.compile(documents, options, &mut loaded)?;
        }
        let Loaded { policies, exceptions, mut notes } = loaded;
        let empty = files.iter().filter(|file| file.bytes.is_empty());
        notes.extend(empty.map(|file| FileError::new(&file.name, 1, "the file is empty")));
        let objects = objects::gather(&documents.others, &policies, has_cluster, &mut notes)?;
        for (document, policy) in &policies {
            notes.extend(policy.warnings.iter().map(|warning| document.error(warning)));
        }
        let is_known = |name: &&String| {
            has_cluster
                || options.handlers.contains_key(*name)
                || policies.iter().any(|(_, policy)| policy.name == **name)
        };
        for (document, exception) in &exceptions {
            for name in exception.policy_names.iter().filter(|name| !is_known(name)) {
                notes.push(document.error(format!("no file holds the policy {name:?}")));
            }
        }
        notes.dedup();
        let source = PolicySource {
            policies: policies.into_iter().map(|(_, policy)| Arc::new(policy)).collect(),
            exceptions: exceptions.into_iter().map(|(_, exception)| Arc::new(exception)).collect(),
            caches: vec![Arc::new(objects)],
        };
        Ok(Self { source, notes })
    }
}

impl<'a> Documents<'a> {
    fn read(files: &'a [SourceFile]) -> Result<Self, FileError> {
        let kinds = FORMATS.map(|format| format.kinds());
        let mut documents = Self::default();
        for file in files {
            for manifest in manifests(file)? {
                let line = manifest.line();
                let (api_version, kind) =
                    manifest.type_of().map_err(|error| FileError::new(&file.name, line, error))?;
                let format = format_of(api_version, kind, &kinds)
                    .map_err(|error| FileError::new(&file.name, line, error))?;
                let list = format.map_or(&mut documents.others, |at| &mut documents.by_format[at]);
                list.push(Located { file: &file.name, manifest });
            }
        }
        Ok(documents)
    }
}

fn refuse_namesakes(documents: &[Located<'_>]) -> Result<(), FileError> {
    let mut seen = BTreeMap::new();
    for document in documents {
        if let Some(first) = seen.insert((document.kind(), document.name()), document) {
            let cause = format!("is also defined at {}:{}", first.file, first.manifest.line());
            return Err(document.error(cause));
        }
    }
    Ok(())
}
