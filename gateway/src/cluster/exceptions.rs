//! The cluster's exceptions, of both kinds.

use std::{
    collections::{BTreeMap, HashSet},
    convert::Infallible,
    sync::Arc,
    time::SystemTime,
};

use serde_json::{Value, json};
use tokio::sync::watch;
use usher_proto::{crd, exception::ExceptionStatus};
use usher_workers::{formats::usher::read_exception, policy::Exception, runtime::fingerprint};

use crate::api::{
    Api, Target,
    reflector::{Key, Update, View, key, reflect},
    text,
};

/// How many namespaced exceptions a namespace may have. Each is tried on every write there.
pub(crate) const MAX_PER_NAMESPACE: usize = 32;

/// An exception as it is stored, and what is made of it.
#[derive(Clone)]
pub(crate) struct Stored {
    /// As much of its metadata as writing its status takes.
    pub(crate) metadata: Value,
    /// A hash of its uid and its spec.
    source: String,
    pub(crate) status: ExceptionStatus,
    /// One that does not compile lifts nothing.
    pub(crate) compiled: Result<Arc<Exception>, String>,
}

impl Stored {
    /// `known` is its last version, which is not compiled again if only the status has changed.
    pub(crate) fn new(object: &Value, known: Option<&Self>) -> Self {
        let metadata = &object["metadata"];
        let source = fingerprint(&(&metadata["uid"], &object["spec"]));
        let compile = || {
            let compiled =
                read_exception(object, SystemTime::now()).map_err(|error| error.to_string());
            if let Err(error) = &compiled {
                let [namespace, exception] = ["/namespace", "/name"].map(|at| text(metadata, at));
                tracing::error!(namespace, exception, error, "an exception is not valid");
            }
            compiled.map(Arc::new)
        };
        let fields =
            ["name", "namespace", "uid", "resourceVersion", "generation", "creationTimestamp"];
        Self {
            metadata: fields.into_iter().map(|field| (field, json!(metadata[field]))).collect(),
            status: serde_json::from_value(object["status"].clone()).unwrap_or_default(),
            compiled: known
                .filter(|it| it.source == source)
                .map_or_else(compile, |it| it.compiled.clone()),
            source,
        }
    }
}

/// The exceptions that compile, but for the [`surplus`].
pub(crate) fn usable(all: &BTreeMap<Key, Stored>) -> Vec<Arc<Exception>> {
    let surplus = surplus(all);
    let kept = all.iter().filter(|(key, _)| !surplus.contains(key));
    kept.filter_map(|(_, stored)| stored.compiled.clone().ok()).collect()
}

/// The newest exceptions of each namespace that has too many. They can be stored while Usher is down.
pub(crate) fn surplus(all: &BTreeMap<Key, Stored>) -> HashSet<&Key> {
    let mut namespaced =
        Vec::from_iter(all.iter().filter(|((namespace, _), _)| !namespace.is_empty()));
    namespaced.sort_by_key(|((namespace, _), stored)| {
        (namespace, text(&stored.metadata, "/creationTimestamp"))
    });
    let by_namespace = namespaced.chunk_by(|((a, _), _), ((b, _), _)| a == b);
    by_namespace.flat_map(|own| own.iter().skip(MAX_PER_NAMESPACE)).map(|(key, _)| *key).collect()
}

pub(super) async fn follow(
    api: &Api,
    kind: &crd::Kind,
    view: &watch::Sender<View<Stored>>,
) -> Infallible {
    let project = |object: Value| {
        let known = view.borrow().as_ref().and_then(|all| all.get(&key(&object)).cloned());
        Some(tokio::task::block_in_place(|| Stored::new(&object, known.as_ref())))
    };
    reflect(api, &Target::own(kind), project, |update, _| match update {
        // Without their definition or leave to read them, the policies hold with no exception.
        Update::Failed(error) => {
            _ = view.send_if_modified(|view| {
                [403, 404].contains(&error.code)
                    && view.replace(Default::default()).is_none_or(|old| !old.is_empty())
            })
        }
        update => view.send_modify(|view| update.apply_to(view.get_or_insert_default())),
    })
    .await
}
