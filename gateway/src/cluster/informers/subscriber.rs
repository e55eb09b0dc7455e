//! One store or index that a watch keeps current.

use std::sync::Arc;

use parking_lot::RwLock;
use tokio_util::sync::CancellationToken;
use usher_cel::json::Document;
use usher_workers::objects::{
    ObjectQuery, Store,
    index::{Entry, Index, IndexError, IndexSpec, Source},
};

use super::Scope;
use crate::api::{ApiError, reflector::Key};

#[derive(Clone)]
pub(super) struct Subscriber {
    /// The objects that it wants. For an index of a whole resource, this selects all.
    pub(super) query: ObjectQuery,
    pub(super) sink: Sink,
    /// Cancelled once it has its objects, or the reason why not.
    pub(super) answered: CancellationToken,
}

#[derive(Clone)]
pub(super) enum Sink {
    Store(Arc<RwLock<Store>>),
    Index(Arc<Index>),
}

/// What one subscriber keeps of one object.
pub(super) enum Kept {
    Document(Arc<Document>),
    Entry(Arc<Entry>),
}

impl Kept {
    fn into_document(self) -> Option<Arc<Document>> {
        if let Self::Document(document) = self { Some(document) } else { None }
    }

    fn into_entry(self) -> Option<Arc<Entry>> {
        if let Self::Entry(entry) = self { Some(entry) } else { None }
    }
}

impl Subscriber {
    pub(super) fn of_query(query: &ObjectQuery) -> Self {
        let pending = format!("the {} objects have not been read yet", query.kind.kind);
        let sink = Sink::Store(Arc::new(Store::Unavailable(pending).into()));
        Self { query: query.clone(), sink, answered: CancellationToken::new() }
    }

    pub(super) fn of_index(spec: &Arc<IndexSpec>) -> Self {
        let query = match &spec.source {
            Source::Kind(query) => query.clone(),
            Source::Resource(_) => ObjectQuery::all("", ""),
        };
        let sink = Sink::Index(Arc::new(Index::loading(spec)));
        Self { query, sink, answered: CancellationToken::new() }
    }

    pub(super) fn scope(&self) -> Scope {
        match self.index().map(|index| &index.spec.source) {
            Some(Source::Resource(resource)) => Scope::Resource(resource.clone()),
            _ => Scope::Kind(self.query.kind.clone(), self.query.namespace.clone()),
        }
    }

    pub(super) fn index(&self) -> Option<&Index> {
        if let Sink::Index(index) = &self.sink { Some(index) } else { None }
    }

    /// What it keeps of an object. `None` if it does not select the object.
    pub(super) fn keep(&self, object: &Arc<Document>) -> Option<Kept> {
        match &self.sink {
            Sink::Store(_) => self
                .query
                .labels
                .matches_object(object.root())
                .then(|| Kept::Document(object.clone())),
            Sink::Index(index) => index.entry(object).map(Kept::Entry),
        }
    }

    /// Takes the objects of a list that was made at `version`.
    pub(super) fn replace(&self, all: Vec<(&Key, Kept)>, namespaced: bool, version: u64) {
        let all = all.into_iter();
        match &self.sink {
            Sink::Store(store) => {
                let objects =
                    all.filter_map(|(key, kept)| Some((key.clone(), kept.into_document()?)));
                *store.write() = Store::Loaded { namespaced, objects: objects.collect() };
            }
            Sink::Index(index) => {
                index.replace(all.filter_map(|(_, kept)| kept.into_entry()), version)
            }
        }
        self.answered.cancel();
    }

    /// Takes one event.
    pub(super) fn change(&self, key: &Key, kept: Option<Kept>, version: u64) {
        match &self.sink {
            Sink::Store(store) => {
                let Store::Loaded { objects, .. } = &mut *store.write() else { return };
                match kept.and_then(Kept::into_document) {
                    Some(object) => objects.insert(key.clone(), object),
                    None => objects.remove(key),
                };
            }
            Sink::Index(index) => {
                index.update(&key.0, &key.1, kept.and_then(Kept::into_entry), version)
            }
        }
    }

    pub(super) fn lack_kind(&self) {
        match &self.sink {
            Sink::Store(store) => *store.write() = Store::NoSuchKind,
            Sink::Index(index) => index.fail(IndexError::NoSuchKind(index.spec.source.to_string())),
        }
        self.answered.cancel();
    }

    /// Drops the objects, which cannot be read for this cause.
    pub(super) fn lack_objects(&self, cause: &str) {
        match &self.sink {
            Sink::Store(store) => {
                let kind = &self.query.kind.kind;
                *store.write() = Store::Unavailable(format!("cannot read {kind} objects: {cause}"));
            }
            Sink::Index(index) => {
                let source = &index.spec.source;
                index.fail(IndexError::Unavailable(format!("cannot read {source}: {cause}")));
            }
        }
        self.answered.cancel();
    }

    /// Takes a failure of the watch, which `cause` puts into words. An API server that is only away
    /// leaves the last objects in use.
    pub(super) fn fail(&self, error: &ApiError, cause: &str) {
        let is_loaded = match &self.sink {
            Sink::Store(store) => matches!(*store.read(), Store::Loaded { .. }),
            Sink::Index(index) => index.check().is_ok(),
        };
        if error.code == 403 || !is_loaded {
            self.lack_objects(cause);
        } else if let Some(index) = self.index().filter(|_| error.code != 429) {
            // After a 429 the watch goes on from where it was.
            index.interrupt();
        }
    }
}
