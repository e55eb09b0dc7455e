//! The cluster's AdmissionPolicies, each compiled by itself so that a broken one harms no other.

use std::{collections::BTreeMap, convert::Infallible, sync::Arc};

use serde_json::Value;
use tokio::sync::watch;
use usher_proto::{crd, status::PolicyStatus};
use usher_workers::{
    evaluators::CompileOptions, formats::usher::read_policy, policy::Policy, runtime::fingerprint,
};

use crate::api::{
    Api, Target,
    reflector::{Key, Update, reflect},
    text, version,
};

/// A policy as it is stored, and what is made of it.
#[derive(Clone)]
pub(crate) struct Stored {
    pub(crate) metadata: Value,
    pub(crate) generation: i64,
    /// The spec's fingerprint. After a restore of etcd, one generation can come twice.
    pub(crate) spec: String,
    /// A replica that has read this resourceVersion has this generation.
    pub(crate) since: u64,
    pub(crate) status: PolicyStatus,
    /// The version in force, with the spec that it came from.
    pub(crate) enforced: Option<(Arc<Policy>, Arc<Value>)>,
    /// Why that is not this generation.
    pub(crate) error: Option<String>,
}

#[derive(Default)]
pub(crate) struct Policies {
    pub(crate) all: BTreeMap<Key, Stored>,
    /// The resourceVersion that they are current at. 0 until they have been read.
    pub(crate) version: u64,
}

pub(super) async fn follow(
    api: &Api,
    compile_options: &CompileOptions,
    policies: &watch::Sender<Policies>,
) -> Infallible {
    let project = |object: Value| {
        let known = policies.borrow().all.get(&crate::api::reflector::key(&object)).cloned();
        Some(tokio::task::block_in_place(|| Stored::new(object, known, compile_options)))
    };
    let mut told = false;
    reflect(api, &Target::own(&crd::POLICY), project, |update, version| match update {
        Update::Failed(error) if error.code == 404 && !std::mem::replace(&mut told, true) => {
            tracing::error!(
                "the CustomResourceDefinitions are missing; run: usher crds | kubectl apply -f -"
            );
        }
        Update::Failed(_) => {}
        update => policies.send_modify(|policies| {
            update.apply_to(&mut policies.all);
            policies.version = version;
        }),
    })
    .await
}

impl Stored {
    pub(crate) fn new(
        mut object: Value,
        known: Option<Self>,
        compile_options: &CompileOptions,
    ) -> Self {
        let name = text(&object, "/metadata/name").to_owned();
        let since = version(&object);
        let generation = object["metadata"]["generation"].as_i64().unwrap_or_default();
        let status: PolicyStatus =
            serde_json::from_value(object["status"].take()).unwrap_or_default();
        let metadata = object["metadata"].take();
        let spec = object["spec"].take();
        let known = known.filter(|known| known.metadata["uid"] == metadata["uid"]);
        let build = |spec: Value| {
            read_policy(&name, &spec, compile_options)
                .map(|policy| (Arc::new(policy), Arc::new(spec)))
        };
        let spec_hash = fingerprint(&spec);
        let mut stored = match known {
            Some(known) if known.generation == generation && known.spec == spec_hash => {
                Self { metadata, status, since: known.since.min(since), ..known }
            }
            known => {
                let built = build(spec).map_err(|error| error.to_string());
                if let Err(error) = &built {
                    tracing::error!(policy = name, error, "a policy does not compile");
                }
                let error = built.as_ref().err().cloned();
                let last_good = known.and_then(|known| known.enforced);
                Self {
                    metadata,
                    generation,
                    spec: spec_hash,
                    since,
                    status,
                    enforced: built.ok().or(last_good),
                    error,
                }
            }
        };
        // Until the leader has seen this generation, our own last good version may be the newer.
        let defer = stored.error.is_some()
            && (stored.enforced.is_none() || stored.status.observed_generation == generation);
        if let Some(accepted) = stored.status.accepted_spec.as_ref().filter(|_| defer)
            && stored.enforced.as_ref().is_none_or(|(_, spec)| spec.as_object() != Some(accepted))
        {
            stored.enforced = build(accepted.clone().into()).ok().or(stored.enforced);
        }
        stored
    }
}
