//! Judges the Pod that a workload's template would make. The Pod is made up, and goes through both
//! phases as a dry run, in admissions of its own.

use std::{sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use tokio::time::Instant;
use usher_cel::json::Json;

use super::{
    Admission, PolicySet,
    applies::RequestFacts,
    decision::Findings,
    made_up::{MadeUpPod, PodError},
    mutate::mutate,
    validate::validate,
};
use crate::{
    admission::{
        Finding, Options, Origin, Phase, Review, Subject, synthetic::plugins::Token, workloads,
    },
    objects::Objects,
    policy::Exception,
    runtime::{Context, Slice, TransientError},
};

/// How long warnings may delay a write: just within the 2 seconds of their webhook.
const ADVISORY_TIME: Duration = Duration::from_millis(1800);
/// Making up a Pod takes tens of times the memory of its JSON.
const MAX_REVIEW_BYTES: usize = 2 << 20;
/// The work of making up a Pod, for each byte of its JSON, in the units of [`Context::charge`].
const WORK_PER_BYTE: usize = 8;

/// A template that a request writes.
pub(super) struct Template {
    path: &'static str,
    /// The positions of the policies that may judge it, in ascending order.
    positions: Vec<usize>,
}

/// What policies have made of a template's Pod. Each is named by its position.
#[derive(Debug)]
pub(super) struct TemplateFindings {
    pub(super) path: &'static str,
    pub(super) applied: Vec<usize>,
    pub(super) all: Vec<(usize, Finding)>,
    pub(super) excepted: Vec<(usize, Arc<Exception>)>,
}

impl Template {
    /// The request's template, if it writes one that some policy may judge.
    pub(super) fn select(
        set: &PolicySet,
        options: &Options,
        facts: &RequestFacts<'_>,
    ) -> Option<Self> {
        let is_wanted = match options.subject {
            Subject::Template => true,
            // Templates have webhooks of their own.
            Subject::ObjectAndTemplate => !set.is_outdated(options),
            Subject::Object | Subject::PodOfTemplate => false,
        };
        if facts.route.for_templates.is_empty() || !is_wanted {
            return None;
        }
        let path = workloads::new_template(&facts.request, &options.origin)?;
        let template = Self { path, positions: facts.route.for_templates.clone() };
        template.only(|position| {
            let policy = &set.policies()[*position];
            // `usher check` reports a review's own violations, and a template's only if they count.
            if options.origin == Origin::File && !policy.enforces_on_workloads() {
                return false;
            }
            let matcher = &policy.matcher;
            let lacks_labels =
                facts.namespace.is_none_or(Json::is_null) && matcher.reads_namespace_labels();
            lacks_labels
                || matcher
                    .selects_namespace(&facts.request, facts.namespace.unwrap_or(Json::null()))
        })
    }

    /// The template for fewer policies. `None` if none is left.
    pub(super) fn only(mut self, is_kept: impl Fn(&usize) -> bool) -> Option<Self> {
        self.positions.retain(is_kept);
        (!self.positions.is_empty()).then_some(self)
    }

    /// The future is boxed because it validates in its turn.
    pub(super) fn judge<'a>(
        &'a self,
        admission: &'a Arc<Admission>,
    ) -> BoxFuture<'a, TemplateFindings> {
        Box::pin(async move {
            let deadline = self.deadline(admission);
            let mut found = self.judge_pod(admission, Token::Mounted, deadline).await;
            let is_refused = |(at, finding): &(usize, Finding)| is_refusal(admission, *at, finding);
            if found.all.iter().any(is_refused) {
                let without_token = self.judge_pod(admission, Token::NotMounted, deadline).await;
                found.allow_for_token(admission, &without_token);
            }
            found
        })
    }

    /// The findings when the Pod could not even be made up.
    pub(super) fn fail(&self, admission: &Admission, error: &TransientError) -> TemplateFindings {
        self.with_findings(|position| {
            let policy = admission.policy(position);
            match policy.enforces_on_workloads() && !policy.fails_closed_on_workloads() {
                true => Finding::Warning(format!("not checked: {error}")),
                false => error.clone().into(),
            }
        })
    }

    fn with_findings(&self, finding_of: impl Fn(usize) -> Finding) -> TemplateFindings {
        let all = self.positions.iter().map(|at| (*at, finding_of(*at))).collect();
        TemplateFindings {
            path: self.path,
            applied: self.positions.clone(),
            all,
            excepted: Vec::new(),
        }
    }

    /// What only warns must not take the time that the request's own policies need.
    fn deadline(&self, admission: &Admission) -> Instant {
        let Options { origin, deadline, .. } = &admission.options;
        let is_enforced =
            self.positions.iter().any(|at| admission.policy(*at).enforces_on_workloads());
        if is_enforced || !matches!(origin, Origin::Webhook(_)) {
            return *deadline;
        }
        let now = Instant::now();
        let shares = if admission.candidates.is_empty() { 1 } else { 2 };
        now + ADVISORY_TIME.min(deadline.saturating_duration_since(now) / shares)
    }

    async fn judge_pod(
        &self,
        admission: &Arc<Admission>,
        token: Token,
        deadline: Instant,
    ) -> TemplateFindings {
        let cannot_check = |why: &dyn std::fmt::Display| {
            self.with_findings(|_| {
                Finding::Warning(format!("not checked until its Pods are created: {why}"))
            })
        };
        if admission.review.bytes() > MAX_REVIEW_BYTES {
            return cannot_check(&"the review is larger than 2 MiB");
        }
        match self.admit_pod(admission, token, deadline).await {
            Ok(Ok(found)) => found,
            Ok(Err(error)) => cannot_check(&error),
            Err(error) => self.fail(admission, &error),
        }
    }

    async fn admit_pod(
        &self,
        admission: &Arc<Admission>,
        token: Token,
        deadline: Instant,
    ) -> Result<Result<TemplateFindings, PodError>, TransientError> {
        let bytes = admission.review.bytes();
        let make_up =
            move |workload: &Review, objects: &Objects| MadeUpPod::of(workload, objects, token);
        let pod = match compute(admission, bytes, deadline, make_up).await? {
            Ok(pod) => pod,
            Err(error) => return Ok(Err(error)),
        };
        let mut mutating = select(admission, pod.review.clone(), Phase::Mutate, deadline).await;
        mutating.candidates.retain(|it| !admission.policy(it.position).has_side_effects());
        let mutating = Arc::new(mutating);
        let (of_mutators, mutated) = mutate(&mutating).await;

        let bytes = bytes + of_mutators.patch.json().len();
        let prepare = move |_: &Review, _: &Objects| pod.for_validators(&mutated);
        let review = match compute(admission, bytes, deadline, prepare).await? {
            Ok(review) => review,
            Err(error) => return Ok(Err(error)),
        };
        let validating = select(admission, review, Phase::Validate, deadline).await;
        let validating = Arc::new(validating.only(&self.positions, &[]));
        let mut of_validators = validate(&validating).await;
        of_validators.doubt_unless_complete(&of_mutators);

        let mut found = TemplateFindings {
            path: self.path,
            applied: Vec::new(),
            all: Vec::new(),
            excepted: Vec::new(),
        };
        found.add(&mutating, of_mutators, &self.positions);
        found.add(&validating, of_validators, &self.positions);
        Ok(Ok(found))
    }
}

impl TemplateFindings {
    /// Adds what one phase has found for the policies at `positions`.
    fn add(&mut self, phase: &Admission, findings: Findings, positions: &[usize]) {
        let is_wanted = |position: &usize| positions.binary_search(position).is_ok();
        let (mismatches, found): (Vec<_>, Vec<_>) = findings
            .all
            .into_iter()
            .partition(|(_, finding)| matches!(finding, Finding::Mismatch(_)));
        let mismatched = foldhash::HashSet::from_iter(mismatches.into_iter().map(|(at, _)| at));
        let candidates = phase.candidates.iter().map(|candidate| candidate.position);
        self.applied.extend(candidates.filter(|at| is_wanted(at) && !mismatched.contains(at)));
        // An audit annotation would describe a Pod that was never written.
        let is_annotation = |finding: &Finding| matches!(finding, Finding::Annotation { .. });
        self.all.extend(found.into_iter().filter(|(at, it)| is_wanted(at) && !is_annotation(it)));
        self.excepted.extend(phase.excepted.iter().filter(|(at, _)| is_wanted(at)).cloned());
    }

    /// Only the ServiceAccount says whether its token is mounted, so the token alone refuses nothing.
    fn allow_for_token(&mut self, admission: &Admission, without_token: &Self) {
        let still_found = foldhash::HashSet::from_iter(without_token.all.iter().map(|(at, _)| *at));
        for (position, finding) in &mut self.all {
            if is_refusal(admission, *position, finding) && !still_found.contains(position) {
                *finding = Finding::Warning(format!(
                    "refuses it if its ServiceAccount's token is mounted, as it is by default: {}",
                    finding.message()
                ));
            }
        }
    }
}

impl Findings {
    /// Withdraws the violations if a mutator that might have repaired them could not be evaluated.
    fn doubt_unless_complete(&mut self, of_mutators: &Self) {
        let mut found = of_mutators.all.iter().map(|(_, finding)| finding);
        let Some(failure) =
            found.find(|it| matches!(it, Finding::Transient(_) | Finding::Unsupported(_)))
        else {
            return;
        };
        for (_, finding) in &mut self.all {
            if finding.is_error() || matches!(finding, Finding::Violation { .. }) {
                finding.clone_from(failure);
            }
        }
    }
}

/// Whether a finding would get the real Pod refused for good.
fn is_refusal(admission: &Admission, position: usize, finding: &Finding) -> bool {
    !matches!(finding, Finding::Transient(_) | Finding::RetryAfter { .. })
        && admission.policy(position).enforcement.refuses(finding)
}

/// The admission of the made-up Pod, for every policy.
async fn select(workload: &Admission, pod: Review, phase: Phase, deadline: Instant) -> Admission {
    let origin = match &workload.options.origin {
        Origin::Webhook(_) => Origin::Webhook(String::new()),
        other => other.clone(),
    };
    let options = Options {
        origin,
        subject: Subject::PodOfTemplate,
        ..Options::new(phase, deadline, workload.options.now)
    };
    workload.engine.clone().select(pod, options).await
}

/// Runs a step that reads about so many `bytes`, off the async thread if they are many.
async fn compute<T: Send + 'static>(
    admission: &Arc<Admission>,
    bytes: usize,
    deadline: Instant,
    step: impl Fn(&Review, &Objects) -> T + Clone + Send + 'static,
) -> Result<T, TransientError> {
    let work = move |admission: &Admission, context: &Context<'_>| {
        context.charge(bytes.saturating_mul(WORK_PER_BYTE))?;
        Ok(step(&admission.review, admission.engine.host().objects()))
    };
    admission.compute(&mut Slice::new(Instant::now()), deadline, work).await
}
