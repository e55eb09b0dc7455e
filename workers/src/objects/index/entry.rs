//! One object of an index. It is kept as JSON text, which takes a fifth of the memory of a parsed
//! document, and stays parsed after a read only while its index has room for that.

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use usher_cel::json::{Document, Json};

use super::IndexSpec;

/// How much memory one index may spend on parsed documents.
const MAX_PARSED_BYTES: usize = 16 << 20;
/// What an entry and each of its keys take, with their places in the index, beside their texts.
const BYTES_PER_ENTRY: usize = 300;
const BYTES_PER_KEY: usize = 120;
const MAX_ERROR_BYTES: usize = 512;

/// The memory that the entries of one index take.
#[derive(Default)]
pub(super) struct Memory {
    pub(super) bytes: AtomicUsize,
    parsed_bytes: AtomicUsize,
}

/// One object of an index.
pub struct Entry {
    /// The object's namespace and name, with a slash between them.
    pub(super) id: Arc<str>,
    pub(crate) uid: Box<str>,
    /// The object's resourceVersion. 0 for an object from a file.
    pub(crate) version: u64,
    /// The object's keys, each once, or why it has none.
    pub(super) keys: Result<Box<[Arc<str>]>, Box<str>>,
    json: Box<str>,
    parsed: OnceLock<Arc<Document>>,
    memory: Arc<Memory>,
}

pub(super) fn id_of(namespace: &str, name: &str) -> String {
    format!("{namespace}/{name}")
}

/// One text of an object's metadata. Empty if it is absent.
pub(super) fn metadata<'a>(object: Json<'a>, field: &str) -> &'a str {
    object.at(&["metadata", field]).as_str().unwrap_or_default()
}

impl Entry {
    pub(super) fn new(object: Json<'_>, spec: &IndexSpec, memory: &Arc<Memory>) -> Self {
        let (json, keys) = spec.project(object);
        let clipped = |error: String| error[..error.floor_char_boundary(MAX_ERROR_BYTES)].into();
        let entry = Self {
            id: id_of(metadata(object, "namespace"), metadata(object, "name")).into(),
            uid: metadata(object, "uid").into(),
            version: metadata(object, "resourceVersion").parse().unwrap_or_default(),
            keys: keys.map(|keys| keys.into_iter().map(Arc::from).collect()).map_err(clipped),
            json: json.as_str().into(),
            parsed: OnceLock::new(),
            memory: memory.clone(),
        };
        memory.bytes.fetch_add(entry.bytes(), Relaxed);
        entry
    }

    /// The object's namespace, which may be empty, and its name.
    pub(crate) fn place(&self) -> (&str, &str) {
        self.id.split_once('/').unwrap_or_default()
    }

    /// The size of what is kept of the object, as JSON.
    pub(crate) fn json_len(&self) -> usize {
        self.json.len()
    }

    /// What is kept of the object.
    pub(crate) fn document(&self) -> Option<Arc<Document>> {
        if let Some(parsed) = self.parsed.get() {
            return Some(parsed.clone());
        }
        let document = Arc::new(Document::parse(self.json.as_bytes()).ok()?);
        let total = &self.memory.parsed_bytes;
        let has_room = total.load(Relaxed) + self.parsed_bytes() <= MAX_PARSED_BYTES;
        if has_room && self.parsed.set(document.clone()).is_ok() {
            total.fetch_add(self.parsed_bytes(), Relaxed);
        }
        Some(document)
    }

    fn bytes(&self) -> usize {
        let keys = match &self.keys {
            Ok(keys) => keys.iter().map(|key| BYTES_PER_KEY + key.len()).sum(),
            Err(error) => error.len(),
        };
        BYTES_PER_ENTRY + self.id.len() + self.json.len() + keys
    }

    /// An estimate of the memory that the parsed document takes.
    fn parsed_bytes(&self) -> usize {
        512 + 6 * self.json.len()
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        self.memory.bytes.fetch_sub(self.bytes(), Relaxed);
        if self.parsed.get().is_some() {
            self.memory.parsed_bytes.fetch_sub(self.parsed_bytes(), Relaxed);
        }
    }
}
