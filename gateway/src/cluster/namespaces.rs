//! The cluster's Namespaces, from a watch and, for one that it has yet to show, from a read.

use std::{
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use foldhash::HashMap;
use serde_json::{Value, json};
use tokio::{sync::Semaphore, time::Instant};
use tokio_util::sync::CancellationToken;
use usher_cel::json::Document;
use usher_workers::{
    host::Answer, kubernetes::names, objects::ObjectCache, runtime::TransientError,
};

use crate::api::{
    Api, Target,
    reflector::{Update, reflect},
};

/// Reviews that name unknown namespaces must not become a flood of reads.
const NAMESPACE_READS: usize = 16;

pub(crate) struct Namespaces {
    pub(crate) objects: Arc<ObjectCache>,
    /// The version that `objects` is current at. It changes only under the lock on its Namespaces.
    version: AtomicU64,
    pub(super) synced: CancellationToken,
    api: Api,
    reads: Semaphore,
}

impl Namespaces {
    pub(crate) fn new(api: Api) -> Self {
        Self {
            objects: Arc::default(),
            version: AtomicU64::new(0),
            synced: CancellationToken::new(),
            api,
            reads: Semaphore::new(NAMESPACE_READS),
        }
    }

    pub(super) async fn follow(&self) -> Infallible {
        reflect(
            &self.api,
            &Target::new("v1", "namespaces"),
            namespace_document,
            |update, version| {
                let mut namespaces = self.objects.namespaces.write();
                if !matches!(update, Update::Failed(_)) {
                    self.version.store(version, Relaxed);
                }
                match update {
                    Update::All(all) => {
                        *namespaces = all
                            .into_iter()
                            .map(|((_, name), namespace)| (name, namespace))
                            .collect();
                        self.synced.cancel();
                    }
                    Update::One((_, name), Some(namespace)) => {
                        _ = namespaces.insert(name, namespace)
                    }
                    Update::One((_, name), None) => _ = namespaces.remove(&name),
                    Update::Failed(_) => {}
                }
            },
        )
        .await
    }

    /// Calls `read` with the Namespaces by name, and the version that they are current at.
    pub(crate) fn read<T>(
        &self,
        read: impl FnOnce(&HashMap<String, Arc<Document>>, u64) -> T,
    ) -> T {
        let namespaces = self.objects.namespaces.read();
        read(&namespaces, self.version.load(Relaxed))
    }

    /// Lists the Namespaces once, in place of watching them.
    pub(crate) async fn read_once(&self) -> crate::api::ApiResult<()> {
        let listed = self.api.list(&Target::new("v1", "namespaces")).await?.into_iter();
        *self.objects.namespaces.write() = listed
            .filter_map(|namespace| {
                Some((crate::api::reflector::key(&namespace).1, namespace_document(namespace)?))
            })
            .collect();
        Ok(())
    }

    /// Reads a Namespace that the watch has not shown.
    pub(crate) async fn fetch(&self, name: &str, deadline: Instant) -> Answer {
        if !names::is_namespace(name) {
            return Ok(None);
        }
        let read = async {
            let _turn = self.reads.acquire().await;
            self.api
                .get(&Target::new("v1", "namespaces").path_of(name))
                .await
                .map_err(|error| error.message)
        };
        let read =
            tokio::time::timeout(deadline.saturating_duration_since(Instant::now()) / 2, read)
                .await;
        match read.unwrap_or_else(|_| Err("the API server is slow".into())) {
            Ok(namespace) => Ok(namespace.and_then(namespace_document)),
            Err(cause) => {
                Err(TransientError::Unavailable(format!("cannot read the namespace: {cause}")))
            }
        }
    }
}

/// What Kubernetes shows a policy as `namespaceObject`.
fn namespace_document(mut namespace: Value) -> Option<Arc<Document>> {
    namespace["metadata"]
        .as_object_mut()?
        .retain(|field, _| !["managedFields", "ownerReferences"].contains(&field.as_str()));
    let shown = json!({"metadata": namespace["metadata"], "spec": namespace["spec"], "status": namespace["status"]});
    Document::from_value(&shown).ok().map(Arc::new)
}
