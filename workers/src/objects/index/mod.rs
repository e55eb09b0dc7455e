//! Objects of one kind, to be found by namespace, name or key. A watch or files fill an index, and
//! `lookups` and `unique` read it.

mod entry;
mod spec;
mod table;

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use parking_lot::{MappedRwLockReadGuard, RwLock, RwLockReadGuard};
use usher_cel::json::Document;

use self::entry::{Memory, id_of, metadata};
pub use self::{
    entry::Entry,
    spec::{IndexSpec, Source},
};
pub(crate) use self::{spec::Content, table::Table};
use crate::{kubernetes::resources::ResourceType, runtime::TransientError};

/// The memory that one index may take: a quarter of the chart's limit for a replica.
const MAX_BYTES: usize = 128 << 20;

pub struct Index {
    pub spec: Arc<IndexSpec>,
    table: RwLock<Result<Table, IndexError>>,
    memory: Arc<Memory>,
    /// Whether an object has been left out for lack of memory.
    has_overflowed: AtomicBool,
}

/// Why an index cannot be read. All but `Unavailable` hold the name of its objects.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum IndexError {
    #[error("the {0} have not been read yet")]
    Loading(String),
    #[error("the cluster has no {0}; install the kind, or name a version that is served")]
    NoSuchKind(String),
    #[error("the {0} take more than 128 MiB; keep less of them with fields or a selector")]
    TooLarge(String),
    #[error("{0}")]
    Unavailable(String),
}

impl Index {
    /// An index that a watch has yet to fill.
    pub fn loading(spec: &Arc<IndexSpec>) -> Self {
        Self {
            spec: spec.clone(),
            table: RwLock::new(Err(IndexError::Loading(spec.source.to_string()))),
            memory: Arc::default(),
            has_overflowed: AtomicBool::new(false),
        }
    }

    /// An index that holds only what is [`put`](Self::put) in it.
    pub(crate) fn empty(spec: &Arc<IndexSpec>) -> Self {
        Self { table: RwLock::new(Ok(Table::default())), ..Self::loading(spec) }
    }

    pub fn is_for(&self, resource: &ResourceType) -> bool {
        self.spec.source.is_for(resource)
    }

    /// The entry for an object, to be passed to `replace` or `update`. `None` if it is not selected.
    pub fn entry(&self, object: &Document) -> Option<Arc<Entry>> {
        let object = object.root();
        if !self.spec.selects(object) {
            return None;
        }
        // A second list shares what has not changed with the first, and so takes no more memory.
        let place = |table: &Table| {
            table.get(metadata(object, "namespace"), metadata(object, "name")).cloned()
        };
        let known = self.read().ok().and_then(|table| place(&table)).filter(|known| {
            known.version != 0
                && *known.uid == *metadata(object, "uid")
                && metadata(object, "resourceVersion").parse() == Ok(known.version)
        });
        let is_full = self.memory.bytes.load(Relaxed) > MAX_BYTES;
        let has_overflowed = self.has_overflowed.fetch_or(is_full, Relaxed) || is_full;
        known.or_else(|| {
            (!has_overflowed).then(|| Entry::new(object, &self.spec, &self.memory).into())
        })
    }

    /// Takes the entries of a list that was made at `version`.
    pub fn replace(&self, entries: impl IntoIterator<Item = Arc<Entry>>, version: u64) {
        let mut table = Table::default();
        entries.into_iter().for_each(|entry| table.insert(entry));
        table.version = version;
        table.deletions = self.read().map(|old| old.deletions.clone()).unwrap_or_default();
        self.set(if self.has_overflowed.load(Relaxed) { Err(self.too_large()) } else { Ok(table) });
    }

    /// Takes one event. `entry` is `None` if the object has gone, or is no longer selected.
    pub fn update(&self, namespace: &str, name: &str, entry: Option<Arc<Entry>>, version: u64) {
        if self.has_overflowed.load(Relaxed) {
            return self.set(Err(self.too_large()));
        }
        let Ok(table) = &mut *self.table.write() else { return };
        table.version = version;
        match entry {
            Some(entry) => table.insert(entry),
            None => {
                if let Some(gone) = table.remove(&id_of(namespace, name)) {
                    table.deletions.add(&gone.uid);
                }
            }
        }
    }

    /// Takes an object from a file, in place of any other of its name.
    pub fn put(&self, object: &Document) {
        let [namespace, name] = ["namespace", "name"].map(|field| metadata(object.root(), field));
        self.update(namespace, name, self.entry(object), 0);
    }

    /// Takes all of another index's objects, in place of any of their names.
    pub fn put_all(&self, other: &Self) {
        for entry in other.read().iter().flat_map(|table| table.all()) {
            let (namespace, name) = entry.place();
            self.update(namespace, name, Some(entry.clone()), 0);
        }
    }

    /// Drops the objects, for this reason.
    pub fn fail(&self, error: IndexError) {
        self.set(Err(error));
    }

    /// Notes that the watch has broken off. The objects stay as they were last seen.
    pub fn interrupt(&self) {
        if let Ok(table) = &mut *self.table.write() {
            table.is_interrupted = true;
        }
    }

    /// Lets the next list fill an index that was too large. False if it was not.
    pub fn forget_overflow(&self) -> bool {
        self.has_overflowed.swap(false, Relaxed)
    }

    /// Fails if the index cannot be read.
    pub fn check(&self) -> Result<(), IndexError> {
        self.read().map(drop)
    }

    pub fn is_empty(&self) -> bool {
        self.read().is_ok_and(|table| table.all().next().is_none())
    }

    /// A warning that names an object whose keys could not be worked out.
    pub(crate) fn keys_failure(&self) -> Option<String> {
        let entry = self.read().ok()?.first_failed()?.clone();
        let example = entry.id.trim_start_matches('/');
        let source = &self.spec.source;
        let error = entry.keys.as_ref().err()?;
        Some(format!(
            "keys fails on some {source}, which then have no key, such as {example}: {error}"
        ))
    }

    pub(crate) fn read(&self) -> Result<MappedRwLockReadGuard<'_, Table>, IndexError> {
        RwLockReadGuard::try_map_or_err(self.table.read(), |table| {
            table.as_ref().map_err(Clone::clone)
        })
        .map_err(|(_, error)| error)
    }

    fn set(&self, table: Result<Table, IndexError>) {
        let old = std::mem::replace(&mut *self.table.write(), table);
        // Freeing a large table takes a while, and must not keep readers waiting.
        drop(old);
    }

    fn too_large(&self) -> IndexError {
        IndexError::TooLarge(self.spec.source.to_string())
    }
}

impl From<IndexError> for TransientError {
    fn from(error: IndexError) -> Self {
        match error {
            IndexError::Loading(_) => Self::Pending { cause: error.to_string(), seconds: 1 },
            _ => Self::unavailable(error),
        }
    }
}

impl fmt::Debug for Index {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Index").field(&self.spec.source).finish()
    }
}
