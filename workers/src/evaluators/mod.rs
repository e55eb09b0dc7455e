//! What policies do: one folder for each evaluator.

pub mod capacity;
pub mod gatekeeper;
pub mod handler;
pub mod images;
pub(crate) mod kyverno;
pub(crate) mod mutations;
pub(crate) mod remote;
pub mod unique;
pub(crate) mod validations;

use usher_proto::{
    matching::Operation,
    policy::{FailurePolicy, PolicySpec},
};

use self::handler::Handlers;
pub use self::kyverno::KyvernoOptions;
use crate::{
    kubernetes::field::{FieldError, FieldPath},
    policy::Policy,
    runtime::fair_queue::FairQueue,
};

const DEFAULT_CONCURRENCY: u32 = 64;
const MAX_CONCURRENCY: u32 = 256;
/// How many reviews may wait for one policy: few enough that some stuck policies together cannot
/// fill the gateway's own limit.
const MAX_WAITING: usize = 128;

/// What a policy's meaning depends on, beside its source.
#[derive(Default)]
pub struct CompileOptions {
    pub handlers: Handlers,
    /// Usher's own namespace, where policies' Secrets and ConfigMaps are.
    pub namespace: String,
    /// The ConfigMap there in which the leader shares trusted roots. `None` without a leader.
    pub trusted_roots: Option<String>,
    /// Every policy fails open, whatever it says.
    pub fail_open: bool,
    pub gatekeeper: GatekeeperOptions,
    pub kyverno: KyvernoOptions,
}

/// What Gatekeeper's objects leave to the installation.
#[derive(Clone, Debug, serde::Serialize)]
pub struct GatekeeperOptions {
    pub failure_policy: FailurePolicy,
    /// The operations that constraints judge at admission. Empty means whatever is sent.
    pub operations: Vec<Operation>,
    /// Gatekeeper's namespace, which is left alone at admission, as is its account. `None` without
    /// a cluster.
    pub own_namespace: Option<String>,
}

impl Default for GatekeeperOptions {
    fn default() -> Self {
        Self { failure_policy: FailurePolicy::Ignore, operations: Vec::new(), own_namespace: None }
    }
}

/// One body of an AdmissionPolicy, and how it becomes evaluators.
pub(crate) struct Body {
    /// The body's field in the spec.
    pub(crate) name: &'static str,
    pub(crate) is_given: fn(&PolicySpec) -> bool,
    /// The optional fields of the spec that mean something beside it.
    pub(crate) accepts: &'static [&'static str],
    /// Fills in what the spec leaves to the body, before anything else is compiled.
    pub(crate) complete: Option<Complete>,
    /// Gives the policy its evaluators, and says what they need.
    pub(crate) compile: fn(&PolicySpec, &CompileOptions, &mut Policy) -> Result<(), FieldError>,
}

type Complete = fn(&mut PolicySpec, &CompileOptions) -> Result<(), FieldError>;

/// The queue for a policy's `maxConcurrency`, so that one that is stuck cannot starve the rest.
fn concurrency_limit(spec: &PolicySpec) -> Result<FairQueue, FieldError> {
    let limit = spec.max_concurrency.unwrap_or(DEFAULT_CONCURRENCY);
    let at = FieldPath::spec().field("maxConcurrency");
    at.require((1..=MAX_CONCURRENCY).contains(&limit), "must be from 1 to 256")?;
    Ok(FairQueue::new(limit as usize, MAX_WAITING))
}
