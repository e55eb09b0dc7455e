//! Reads all the input before any is evaluated, so that bad input never leaves half a report, and a
//! Namespace or a definition may come after the objects that need it.

use std::{
    collections::BTreeMap,
    fmt::Display,
    io::{BufRead, BufReader, BufWriter, Seek, Write},
    path::PathBuf,
    sync::Arc,
};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tempfile::SpooledTempFile;
use usher_cel::json::Document;
use usher_proto::crd;
use usher_workers::{
    admission::{Review, synthetic::check_metadata, workloads::pod_of},
    formats::{
        document::{Dialect, FileError, Manifest, Reader},
        usher::TEST_KIND,
    },
    kubernetes::resources::split_api_version,
    objects::{ObjectCache, Objects},
};

use crate::disk;

/// How much of the input is kept in memory. The rest waits in a temporary file that has no name.
const IN_MEMORY_BYTES: usize = 16 << 20;
const NO_ROOM: &str = "cannot keep the input in a temporary file; set TMPDIR";

/// The objects to check.
pub(super) struct Input {
    /// The Namespaces and CustomResourceDefinitions among them.
    pub(super) objects: Arc<ObjectCache>,
    /// Each apiVersion and kind among them, with the file and line where it first appears.
    pub(super) types: BTreeMap<(String, String), (String, usize)>,
    /// The exceptions among them, each with its file and line.
    pub(super) exceptions: Vec<Item>,
    /// The items, as JSON Lines.
    spool: BufWriter<SpooledTempFile>,
    is_empty: bool,
}

/// A manifest or an AdmissionReview.
#[derive(Serialize, Deserialize)]
pub(super) struct Item {
    pub(super) file: String,
    pub(super) line: usize,
    pub(super) template: Option<String>,
    pub(super) value: Value,
    /// Whether it is a Namespace that an earlier item describes otherwise.
    pub(super) contradicts: bool,
}

impl Input {
    /// `known` has the kinds that a cluster serves.
    pub(super) fn read(paths: &[PathBuf], known: &Objects) -> Result<Self> {
        let mut input = Self {
            objects: Arc::default(),
            types: BTreeMap::new(),
            exceptions: Vec::new(),
            spool: BufWriter::new(SpooledTempFile::new(IN_MEMORY_BYTES)),
            is_empty: true,
        };
        let mut reader = Reader::new(Dialect::Kubectl);
        let paths = disk::list(paths, disk::Hidden::Skipped)?;
        for path in &paths {
            let file = disk::read_one(path)?;
            reader.for_each(&file, |manifest| {
                let line = manifest.line();
                let added = input.add(&file.name, manifest, known);
                added.map_err(|cause| FileError::new(&file.name, line, format!("{cause:#}")))
            })?;
        }
        match &paths[..] {
            _ if !input.is_empty => Ok(input),
            [only] if only.as_os_str() == "-" => bail!("standard input holds no object to check"),
            [only] => bail!("{} holds no object to check", only.display()),
            _ => bail!("the input holds no object to check"),
        }
    }

    fn add(&mut self, file: &str, manifest: Manifest, known: &Objects) -> Result<()> {
        let line = manifest.line();
        let contradicts = self.objects.describe(&manifest.value)?.is_some_and(|it| it.contradicts);
        match manifest.type_of()? {
            (usher_proto::API_VERSION, TEST_KIND) => return Ok(()),
            _ if is_review(&manifest.value) => {
                Review::from_value(&manifest.value).context("not a usable AdmissionReview")?;
            }
            (api_version, kind) => {
                let first = || (file.to_owned(), line);
                self.types.entry((api_version.into(), kind.into())).or_insert_with(first);
                check_manifest(&manifest.value, api_version, kind, known)?;
            }
        }
        self.is_empty = false;
        let Manifest { value, template, .. } = manifest;
        let item = Item { file: file.into(), line, template, value, contradicts };
        serde_json::to_writer(&mut self.spool, &item).context(NO_ROOM)?;
        self.spool.write_all(b"\n").context(NO_ROOM)?;
        let is_exception = [crd::EXCEPTION.name, crd::NAMESPACED_EXCEPTION.name]
            .iter()
            .any(|kind| item.value["kind"] == *kind);
        if is_exception && item.value["apiVersion"] == usher_proto::API_VERSION {
            self.exceptions.push(item);
        }
        Ok(())
    }

    /// The items, from the first.
    pub(super) fn items(&mut self) -> Result<impl Iterator<Item = Result<Item>>> {
        self.spool.rewind().context(NO_ROOM)?;
        let spool = self.spool.get_mut();
        // serde_json would not read back the deepest values that YAML can hold.
        let read =
            |line: Vec<u8>| Ok(serde_json::from_value(Document::parse(&line)?.root().to_value())?);
        Ok(BufReader::new(spool).split(b'\n').map(move |line| read(line?)))
    }
}

impl Item {
    pub(super) fn error(&self, cause: impl Display) -> FileError {
        FileError::new(&self.file, self.line, format!("{cause:#}"))
    }
}

pub(super) fn is_review(value: &Value) -> bool {
    value["kind"] == "AdmissionReview"
}

fn check_manifest(manifest: &Value, api_version: &str, kind: &str, known: &Objects) -> Result<()> {
    // A custom group has a dot in it. Admitting a misspelt kind would pass it unevaluated.
    if !split_api_version(api_version).0.contains('.')
        && known.resource(api_version, kind).is_none()
    {
        bail!("Kubernetes has no kind {kind:?} in {api_version:?}");
    }
    check_metadata(&manifest["metadata"])?;
    match pod_of(manifest).map(|(path, pod, _)| (path, check_metadata(&pod["metadata"]))) {
        Some((path, Err(cause))) => bail!("{path}.{cause}"),
        _ => Ok(()),
    }
}
