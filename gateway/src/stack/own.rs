//! The two webhooks that Usher registers for itself: the probe, and the check of its own kinds.

use std::{
    fmt::Display,
    slice,
    sync::Arc,
    time::{Duration, SystemTime},
};

use futures_util::future::join_all;
use tokio::time::timeout;
use usher_proto::{
    crd,
    review::{AdmissionResponse, Status},
};
use usher_workers::{
    admission::Review,
    formats::{
        releases::require_first_format,
        usher::{read_exception, read_policy},
    },
    kubernetes::field::FieldError,
    lint::{IGNORE_ANNOTATION, Linter, may_have_lost_namespace, unless_ignored},
    objects::{ObjectQuery, index::Source},
    policy::{Exception, Policy},
};

use super::{BlockingLimit, answer::fit_warnings, rejection::Rejection, tenancy};
use crate::{
    api::{Api, Target},
    cluster::{Replica, tools::find_policy},
    store::PolicyStore,
};

pub(crate) const PROBE: &str = "probe-";
pub(crate) const OWN_KINDS: &str = "own-kinds";
const MAX_PROBE_ID: usize = 64;
/// The time allowed for finding out whether Usher may read what a policy looks up, or whether an
/// exception's policies exist. Only a warning depends on it.
const LOOKUP_TIME: Duration = Duration::from_secs(1);
/// The time allowed for reading the cluster's kinds again.
const SCHEMA_TIME: Duration = Duration::from_secs(2);
const MAX_QUERIES: usize = 8;

pub(super) fn is_probe(webhook: &str) -> bool {
    webhook.starts_with(PROBE) && webhook.len() <= MAX_PROBE_ID
}

pub(super) fn admit(warnings: Vec<String>) -> AdmissionResponse {
    AdmissionResponse { allowed: true, warnings, ..AdmissionResponse::default() }
}

/// A policy or an exception that compiles.
enum Compiled {
    Policy(Arc<Policy>),
    Exception(Arc<Exception>),
}

/// What is being written.
struct Written {
    compiled: Compiled,
    review: Review,
    /// The policies that an exception names and that exist, though perhaps only for a moment so far.
    just_stored: Vec<String>,
}

/// Refuses a policy or an exception that is being written and does not compile, and warns of the
/// mistakes in one that does. Compiling and linting happen on `compiler`'s thread.
pub(super) async fn check(
    review: &Review,
    policy_store: &Arc<PolicyStore>,
    replica: &Replica,
    compiler: &BlockingLimit,
) -> Result<AdmissionResponse, Rejection> {
    let cluster = &replica.published;
    let to_compile = review.clone();
    let store = policy_store.clone();
    let old_replica = replica.membership.replica_of_first_release();
    let compiled =
        match compiler.run(move || compile(&to_compile, &store, old_replica.as_deref())).await? {
            Ok(Some(compiled)) => compiled,
            Ok(None) => return Ok(admit(Vec::new())),
            Err(error) => return Ok(refuse(&error)),
        };
    if let Compiled::Exception(exception) = &compiled
        && exception.namespace().is_some()
        && let Some(cause) =
            Box::pin(tenancy::refusal(review, exception, replica, compiler)).await?
    {
        return Ok(refuse(&cause));
    }
    let just_stored = match &compiled {
        Compiled::Exception(exception) if exception.namespace().is_some() => Vec::new(),
        Compiled::Exception(exception) => stored_policies(&cluster.api, exception).await,
        Compiled::Policy(_) => Vec::new(),
    };
    let written = Arc::new(Written { compiled, review: review.clone(), just_stored });
    let lint = || {
        let written = written.clone();
        let policy_store = policy_store.clone();
        compiler.run(move || written.warnings(&policy_store))
    };
    let mut warnings = lint().await?;
    let policies = if let Compiled::Policy(policy) = &written.compiled {
        slice::from_ref(policy)
    } else {
        &[]
    };
    let groups = cluster.groups_of(policies.iter().map(Arc::as_ref));
    // A definition may have been applied a moment ago, so a warning is checked against the latest.
    if !warnings.is_empty() || !cluster.has_read(&groups) {
        let generation = *cluster.generation.borrow();
        _ = timeout(SCHEMA_TIME, cluster.read(policies)).await;
        if generation != *cluster.generation.borrow() {
            warnings = lint().await?;
        }
    }
    let queries = Vec::from_iter(policies.iter().flat_map(|it| queries_of(it)).take(MAX_QUERIES));
    let tries = join_all(queries.iter().map(|query| forbidden(&cluster.api, query)));
    let forbidden = timeout(LOOKUP_TIME, tries).await.unwrap_or_default().into_iter().flatten();
    warnings.extend(forbidden.map(|why| format!("{} {why}", review.attributes().name)));
    Ok(admit(fit_warnings(warnings.into_iter())))
}

/// `None` if the spec has not changed: a broken policy can still be labelled, and lose its finalizers.
/// `old_replica` names a replica of the first release, which must be able to compile it too.
fn compile(
    review: &Review,
    policy_store: &PolicyStore,
    old_replica: Option<&str>,
) -> Result<Option<Compiled>, FieldError> {
    let request = review.attributes();
    let spec = request.object.at(&["spec"]);
    if spec == request.old_object.at(&["spec"]) {
        return Ok(None);
    }
    let spec = spec.to_value();
    let compiled = if request.resource.name != crd::POLICY.plural {
        Compiled::Exception(read_exception(&request.object.to_value(), SystemTime::now())?.into())
    } else {
        Compiled::Policy(read_policy(request.name, &spec, &policy_store.compile_options)?.into())
    };
    old_replica.map_or(Ok(()), |replica| require_first_format(&spec, replica))?;
    Ok(Some(compiled))
}

/// The objects that a policy would watch, as far as it names their kinds.
fn queries_of(policy: &Policy) -> impl Iterator<Item = ObjectQuery> {
    let lookups = policy.lookups().filter_map(|spec| match &spec.source {
        Source::Kind(query) => Some(query.clone()),
        Source::Resource(_) => None,
    });
    policy.watches().into_iter().chain(lookups)
}

impl Written {
    fn warnings(&self, policy_store: &PolicyStore) -> Vec<String> {
        let Some(engine) = policy_store.engine() else { return Vec::new() };
        let request = self.review.attributes();
        let linter = Linter::new(engine.host().objects());
        let (found, too_wide) = match &self.compiled {
            Compiled::Policy(policy) => (
                linter.policy_among(policy, engine.set().policies()),
                policy_store.unregistrable(policy),
            ),
            Compiled::Exception(exception) => {
                let others = Vec::from_iter(self.just_stored.iter().map(String::as_str));
                let mut found = linter.exception(
                    exception,
                    engine.set().policies(),
                    Some(&others),
                    SystemTime::now(),
                );
                found.extend(may_have_lost_namespace(exception));
                (found, None)
            }
        };
        let ignored = request.object.at(&["metadata", "annotations", IGNORE_ANNOTATION]).as_str();
        let found = unless_ignored(found, ignored.unwrap_or_default());
        let too_wide = too_wide.map(|why| format!("{} will not be enforced: {why}", request.name));
        too_wide
            .into_iter()
            .chain(found.iter().map(|warning| warning.about(request.name)))
            .collect()
    }
}

async fn stored_policies(api: &Api, exception: &Exception) -> Vec<String> {
    let if_stored = async |name: &String| {
        let own = Target::own(&crd::POLICY).named(name);
        let is_own = !name.contains('/') && !api.list(&own).await.ok()?.is_empty();
        (is_own || find_policy(api, name).await.ok()?).then(|| name.clone())
    };
    let reads = join_all(exception.policy_names.iter().take(MAX_QUERIES).map(if_stored));
    timeout(LOOKUP_TIME, reads).await.unwrap_or_default().into_iter().flatten().collect()
}

pub(super) fn refuse(error: &dyn Display) -> AdmissionResponse {
    let status =
        Status { code: 422, reason: "Invalid".into(), message: error.to_string(), details: None };
    AdmissionResponse { status: Some(status), ..AdmissionResponse::default() }
}

async fn forbidden(api: &Api, query: &ObjectQuery) -> Option<String> {
    let (all, _) = Target::discover(api, &query.kind, &query.namespace).await.ok()??;
    let error = api.may_follow(&all.narrowed_to(query)).await.err()?;
    (error.code == 403).then(|| format!("cannot read its {query}: {}", error.with_advice()))
}
