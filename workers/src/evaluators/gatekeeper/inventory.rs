//! `data.inventory`, read from the indexes of the synced kinds.

use std::{
    cell::Cell,
    collections::BTreeSet,
    sync::{Arc, LazyLock},
};

use elsa::{FrozenMap, FrozenVec};
use serde::Serialize;
use usher_cel::json::{Document, Json};
use usher_rego::{Store, Stored};

use crate::{
    admission::Finding,
    matching::kinds::{Glob, Gvk, any_matches},
    objects::{
        ObjectQuery, Objects,
        index::{Content, Entry, IndexError, IndexSpec, Source, Table},
    },
    policy::evaluator::Stop,
    runtime::fingerprint,
};

/// The most JSON that one evaluation may read. It stays parsed to the end, at three times its size.
const MAX_READ_BYTES: usize = 32 << 20;
/// What listing one object's name is charged as.
const BYTES_PER_NAME: usize = 8;

/// A kind that a Config or a SyncSet puts in the inventory.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) struct SyncedKind {
    pub(crate) api_version: String,
    pub(crate) kind: String,
}

/// The kinds that one reference into the inventory may read. `None` stands for any.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct KindPattern {
    pub(crate) api_version: Option<String>,
    pub(crate) kind: Option<String>,
}

/// The inventory as one evaluation sees it.
pub(super) struct Inventory<'a> {
    kinds: &'a [(SyncedKind, Arc<IndexSpec>)],
    objects: &'a Objects,
    /// The objects whose names have been shown. A watch may replace them meanwhile.
    listed: FrozenVec<Arc<Entry>>,
    /// The objects that have been read, by the addresses of their entries, which are in `listed`.
    read: FrozenMap<usize, Arc<Document>>,
    bytes_read: Cell<usize>,
    failure: Cell<Option<Result<Finding, Stop>>>,
}

type Charge<'c> = &'c mut dyn FnMut(usize) -> bool;

impl SyncedKind {
    /// The index of its objects, but for those in the `excluded` namespaces.
    pub(crate) fn index(&self, excluded: &[Glob]) -> Arc<IndexSpec> {
        let globs = excluded.to_vec();
        let is_kept = move |object: Json<'_>| {
            let field = if Gvk::of(object).is_namespace() { "name" } else { "namespace" };
            !object.at(&["metadata", field]).as_str().is_some_and(|name| any_matches(&globs, name))
        };
        Arc::new(IndexSpec {
            id: fingerprint(&("inventory", self, excluded)),
            filter: Some(Box::new(is_kept)),
            source: Source::Kind(ObjectQuery::all(&self.api_version, &self.kind)),
            content: Content::Whole,
            hides_data: false,
            keys_of: None,
        })
    }
}

impl KindPattern {
    /// What a reference into `data` reads of the inventory, if anything.
    pub(super) fn read_by(path: &[Option<String>]) -> Option<Self> {
        let segment = |index: usize| path.get(index).cloned().flatten();
        segment(0).filter(|root| root == "inventory")?;
        let start = match segment(1).as_deref() {
            Some("cluster") => 2,
            Some("namespace") => 3,
            Some(_) => return None,
            None => path.len(),
        };
        Some(Self { api_version: segment(start), kind: segment(start + 1) })
    }

    pub(crate) fn includes(&self, synced: &SyncedKind) -> bool {
        self.api_version.as_ref().is_none_or(|it| *it == synced.api_version)
            && self.kind.as_ref().is_none_or(|it| *it == synced.kind)
    }
}

impl<'a> Inventory<'a> {
    pub(super) fn new(kinds: &'a [(SyncedKind, Arc<IndexSpec>)], objects: &'a Objects) -> Self {
        Self {
            kinds,
            objects,
            listed: FrozenVec::new(),
            read: FrozenMap::new(),
            bytes_read: Cell::new(0),
            failure: Cell::new(None),
        }
    }

    /// Why an evaluation was interrupted: a finding, or what the engine is to do.
    pub(super) fn take_failure(&self) -> Result<Finding, Stop> {
        self.failure.take().unwrap_or(Err(Stop::Interrupted))
    }

    fn fail<T>(&self, failure: Result<Finding, Stop>) -> Option<T> {
        self.failure.set(Some(failure));
        None
    }

    /// Calls `visit` with the objects of each kind whose apiVersion and kind start with `prefix`.
    fn for_each_kind(
        &self,
        prefix: &[&str],
        mut visit: impl FnMut(&'a SyncedKind, &Table) -> Option<()>,
    ) -> Option<()> {
        for (synced, spec) in self.kinds {
            if ![synced.api_version.as_str(), &synced.kind].starts_with(prefix) {
                continue;
            }
            match self.objects.index(spec).and_then(|index| index.read()) {
                Ok(table) => visit(synced, &table)?,
                Err(IndexError::NoSuchKind(_)) => {}
                Err(error @ IndexError::TooLarge(_)) => {
                    return self.fail(Ok(Finding::Error(error.to_string())));
                }
                Err(error) => return self.fail(Err(Stop::Failed(error.into()))),
            }
        }
        Some(())
    }

    /// The namespaces that have objects. The empty one stands for the cluster.
    fn namespaces(&self, charge: Charge<'_>) -> Option<BTreeSet<&str>> {
        let mut names = BTreeSet::new();
        self.for_each_kind(&[], |_, table| {
            for entry in table.first_of_each_namespace() {
                charge(BYTES_PER_NAME).then_some(())?;
                names.insert(self.listed.push_get(entry.clone()).place().0);
            }
            Some(())
        })?;
        Some(names)
    }

    /// What is at a path of apiVersion, kind, name and fields.
    fn within(&self, namespace: &str, path: &[&str], charge: Charge<'_>) -> Option<Stored<'_>> {
        if let [api_version, kind, name, fields @ ..] = path {
            let mut entry = None;
            self.for_each_kind(&[api_version, kind], |_, table| {
                entry = table.get(namespace, name).cloned();
                Some(())
            })?;
            let Some(entry) = entry else { return Some(Stored::Nothing) };
            let found =
                fields.iter().try_fold(self.object(entry, charge)?, |it, field| it.get(field));
            return Some(found.map_or(Stored::Nothing, Stored::Document));
        }
        let mut keys = BTreeSet::new();
        self.for_each_kind(path, |synced, table| {
            for entry in
                table.in_namespace(namespace).take(if path.len() < 2 { 1 } else { usize::MAX })
            {
                charge(BYTES_PER_NAME).then_some(())?;
                keys.insert(match path {
                    [] => synced.api_version.as_str(),
                    [_] => &synced.kind,
                    _ => self.listed.push_get(entry.clone()).place().1,
                });
            }
            Some(())
        })?;
        Some(node(keys))
    }

    fn object(&self, entry: Arc<Entry>, charge: Charge<'_>) -> Option<Json<'_>> {
        let address = Arc::as_ptr(&entry).addr();
        if let Some(known) = self.read.get(&address) {
            return Some(known.root());
        }
        self.bytes_read.set(self.bytes_read.get() + entry.json_len());
        if self.bytes_read.get() > MAX_READ_BYTES {
            let cause = "it reads more than 32 MiB of the inventory";
            return self.fail(Ok(Finding::Error(cause.into())));
        }
        charge(entry.json_len()).then_some(())?;
        Some(self.read.insert(address, self.listed.push_get(entry).document()?).root())
    }
}

impl Store for Inventory<'_> {
    fn read(&self, path: &[&str], charge: Charge<'_>) -> Option<Stored<'_>> {
        static EMPTY: LazyLock<Option<Document>> = LazyLock::new(|| Document::parse(b"{}").ok());
        match path {
            [] => Some(Stored::Keys(vec!["inventory"])),
            ["inventory"] => {
                let scope_of = |name: &str| if name.is_empty() { "cluster" } else { "namespace" };
                match node(self.namespaces(charge)?.into_iter().map(scope_of).collect()) {
                    Stored::Nothing => Some(Stored::Document(EMPTY.as_ref()?.root())),
                    scopes => Some(scopes),
                }
            }
            ["inventory", "cluster", rest @ ..] => self.within("", rest, charge),
            ["inventory", "namespace"] => {
                let mut names = self.namespaces(charge)?;
                names.remove("");
                Some(node(names))
            }
            ["inventory", "namespace", name, rest @ ..]
                if !name.is_empty() && !name.contains('/') =>
            {
                self.within(name, rest, charge)
            }
            _ => Some(Stored::Nothing),
        }
    }
}

fn node(keys: BTreeSet<&str>) -> Stored<'_> {
    if keys.is_empty() { Stored::Nothing } else { Stored::Keys(keys.into_iter().collect()) }
}
