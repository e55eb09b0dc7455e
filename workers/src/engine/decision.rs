//! What a review's policies have come to.

use std::{borrow::Cow, sync::Arc};

use usher_proto::policy::{Action, Reason};

use super::{Admission, PolicyResult, template::TemplateFindings};
use crate::{
    admission::{Finding, Mismatch, Phase},
    kubernetes::mutation::Patch,
    policy::{Effect, Enforcement, Exception, Policy, Wording, evaluator::Evaluator},
};

/// The findings of a review while its policies are being evaluated.
#[derive(Debug, Default)]
pub(super) struct Findings {
    /// The findings, each with the position of its policy.
    pub(super) all: Vec<(usize, Finding)>,
    pub(super) template: Option<TemplateFindings>,
    pub(super) patch: Patch,
    /// The positions of the mutators that have changed the object.
    pub(super) changed_by: Vec<usize>,
    /// Each change with its mutator's position, if the options ask for that.
    pub(super) changes: Vec<(usize, Patch)>,
}

/// The result of one phase of one review.
#[derive(Debug, Default)]
pub struct Decision {
    /// The outcomes by policy name, then in the order in which each policy found them. A pass has
    /// none. Those about a template's Pod follow the others.
    pub(super) outcomes: Vec<PolicyOutcome>,
    /// The positions of the candidates that have turned out not to apply, in ascending order.
    pub(super) mismatches: Vec<(usize, Mismatch)>,
    pub(super) patch: Patch,
    /// The mutators that made the patch.
    pub changed_by: Vec<Arc<Policy>>,
    /// Each mutator's changes, in the order in which they were made, if the options ask for that.
    pub changes: Vec<(Arc<Policy>, Patch)>,
    pub excepted: Vec<Excepted>,
    /// The positions of the policies that applied only to a template's Pod, or were lifted altogether.
    other_positions: Vec<usize>,
}

/// One use of an exception, on a policy that would have applied.
#[derive(Debug)]
pub struct Excepted {
    pub policy: Arc<Policy>,
    pub exception: Arc<Exception>,
    /// The path of the template whose Pod it covers.
    pub via: Option<&'static str>,
    pub(super) position: usize,
}

/// One finding of one policy, and what it comes to.
#[derive(Debug)]
pub struct PolicyOutcome {
    pub policy: Arc<Policy>,
    pub finding: Finding,
    pub effect: Effect,
    /// The path of the template whose Pod it is about.
    pub via: Option<&'static str>,
    /// What stands in for the policy's enforcement, for a template under `workloads: Warn`.
    advisory: Option<Enforcement>,
    pub(super) position: usize,
    phase: Phase,
}

impl Findings {
    pub(super) fn add(&mut self, position: usize, findings: impl IntoIterator<Item = Finding>) {
        self.all.extend(findings.into_iter().map(|finding| (position, finding)));
    }

    pub(super) fn forget(&mut self, position: usize) {
        self.all.retain(|(of, _)| *of != position);
    }

    /// Whether what has been found so far refuses the request.
    pub(super) fn refuse(&self, admission: &Admission) -> bool {
        let of_template = self.template.iter().flat_map(|template| &template.all);
        let enforced = of_template.filter(|(at, _)| admission.policy(*at).enforces_on_workloads());
        self.all
            .iter()
            .chain(enforced)
            .any(|(position, finding)| admission.policy(*position).enforcement.refuses(finding))
    }
}

impl Decision {
    pub(super) fn new(admission: &Admission, findings: Findings) -> Self {
        let Findings { all, template, patch, changed_by, changes } = findings;
        let policy = |position: usize| admission.policy(position).clone();
        let mut decision = Self {
            patch,
            changed_by: changed_by.into_iter().map(policy).collect(),
            changes: changes.into_iter().map(|(at, patch)| (policy(at), patch)).collect(),
            ..Self::default()
        };
        decision.add(admission, all, &admission.excepted, None);
        let mut others = Vec::new();
        if let Some(TemplateFindings { path, applied, all, excepted }) = template {
            decision.add(admission, all, &excepted, Some(path));
            others = applied;
        }
        others.extend(decision.excepted.iter().map(|excepted| excepted.position));
        others.sort_unstable();
        others.dedup();
        others.retain(|position| {
            let is_candidate =
                admission.candidates.binary_search_by_key(position, |it| it.position).is_ok();
            !is_candidate || decision.mismatch(*position).is_some()
        });
        Self { other_positions: others, ..decision }
    }

    /// Adds what was found on the review's object or, with `via`, on the Pod of that template.
    fn add(
        &mut self,
        admission: &Admission,
        mut findings: Vec<(usize, Finding)>,
        excepted: &[(usize, Arc<Exception>)],
        via: Option<&'static str>,
    ) {
        self.excepted.extend(excepted.iter().map(|(position, exception)| Excepted {
            policy: admission.policy(*position).clone(),
            exception: exception.clone(),
            via,
            position: *position,
        }));
        findings.sort_by_key(|(position, _)| *position);
        for (position, finding) in findings {
            if let Finding::Mismatch(mismatch) = finding {
                self.mismatches.push((position, mismatch));
                continue;
            }
            let policy = admission.policy(position).clone();
            if let Finding::Excepted(index) = finding {
                let exception = policy.own_exceptions.get(index).cloned();
                self.excepted.extend(exception.map(|exception| Excepted {
                    policy,
                    exception,
                    via,
                    position,
                }));
                continue;
            }
            let advisory = via.and_then(|_| policy.advisory_enforcement());
            let effect = advisory.as_ref().unwrap_or(&policy.enforcement).effect_of(&finding);
            let phase = admission.options.phase;
            self.outcomes.push(PolicyOutcome {
                policy,
                finding,
                effect,
                via,
                advisory,
                position,
                phase,
            });
        }
    }

    pub fn allowed(&self) -> bool {
        !self.outcomes.iter().any(|it| it.enforcement().refuses(&it.finding))
    }

    /// The mutators' patch. `None` if nothing has changed, or the request is refused.
    pub fn patch(&self) -> Option<&Patch> {
        Some(&self.patch).filter(|patch| !patch.is_empty() && self.allowed())
    }

    /// The mutators whose changes the API server is told to make.
    pub fn mutators(&self) -> &[Arc<Policy>] {
        if self.patch().is_some() { &self.changed_by } else { &[] }
    }

    pub fn with_effect(&self, effect: Effect) -> impl Iterator<Item = &PolicyOutcome> {
        self.outcomes.iter().filter(move |outcome| outcome.effect == effect)
    }

    /// The violations of the policies that have this action.
    pub fn with_action(&self, action: Action) -> impl Iterator<Item = &PolicyOutcome> {
        let violations = self.with_effect(Effect::Violation);
        violations.filter(move |outcome| outcome.enforcement().has_action(action))
    }

    /// How long the client should wait before it tries again, if a policy has said.
    pub fn retry_after_seconds(&self) -> Option<u32> {
        self.with_effect(Effect::NotNow).filter_map(|it| it.finding.retry_after_seconds()).max()
    }

    /// Why the policy at this position has turned out not to apply, though its rules match.
    pub fn mismatch(&self, position: usize) -> Option<Mismatch> {
        let at = self.mismatches.binary_search_by_key(&position, |(at, _)| *at).ok()?;
        Some(self.mismatches[at].1)
    }

    /// Everything but passes, the worst first, each with a cause that quotes nothing of the object.
    pub fn remarks(&self) -> impl Iterator<Item = (&Arc<Policy>, PolicyResult, Cow<'_, str>)> {
        let found = self.worst_first().map(|(it, result)| (&it.policy, result, it.summary()));
        found.chain(self.excepted.iter().map(|Excepted { policy, exception, .. }| {
            (policy, PolicyResult::Excepted, exception.name.as_str().into())
        }))
    }

    /// The worst result of each policy that applied, or would have but for an exception.
    pub fn results<'a>(
        &'a self,
        admission: &'a Admission,
    ) -> impl Iterator<Item = (&'a Arc<Policy>, PolicyResult)> {
        self.results_by_position(admission).map(|(at, result)| (admission.policy(at), result))
    }

    /// Tells the engine's observer of each policy's result.
    pub fn observe(&self, admission: &Admission) {
        if let Some(observer) = &admission.engine.observer {
            let mut results = Vec::with_capacity(admission.candidates.len());
            results.extend(self.results_by_position(admission));
            observer.count(&results);
        }
    }

    fn results_by_position<'a>(
        &'a self,
        admission: &'a Admission,
    ) -> impl Iterator<Item = (usize, PolicyResult)> {
        let mut worst = foldhash::HashMap::default();
        for (outcome, result) in self.worst_first() {
            worst.entry(outcome.position).or_insert(result);
        }
        for Excepted { position, .. } in &self.excepted {
            worst.entry(*position).or_insert(PolicyResult::Excepted);
        }
        let positions = admission.candidates.iter().map(|candidate| candidate.position);
        let applied = positions.filter(|position| self.mismatch(*position).is_none());
        applied
            .chain(self.other_positions.iter().copied())
            .map(move |at| (at, worst.get(&at).copied().unwrap_or(PolicyResult::Pass)))
    }

    fn worst_first(&self) -> impl Iterator<Item = (&PolicyOutcome, PolicyResult)> {
        [Effect::Violation, Effect::NotNow, Effect::FailedOpen, Effect::Warning]
            .into_iter()
            .flat_map(|effect| self.with_effect(effect))
            .filter_map(|outcome| Some((outcome, outcome.result()?)))
    }
}

impl PolicyOutcome {
    /// How the policy is enforced here.
    pub fn enforcement(&self) -> &Enforcement {
        self.advisory.as_ref().unwrap_or(&self.policy.enforcement)
    }

    /// Whether it is about a template under `workloads: Warn`, and so can refuse nothing.
    pub fn is_advisory(&self) -> bool {
        self.advisory.is_some()
    }

    /// The text for the user.
    pub fn message(&self) -> Cow<'_, str> {
        self.finding.message()
    }

    /// The HTTP status of a violation.
    pub fn code(&self) -> u16 {
        match self.finding {
            Finding::Violation { code, .. } => code,
            Finding::RetryAfter { .. } | Finding::Transient(_) => 429,
            _ if matches!(self.policy.wording, Wording::Kyverno(_)) => Wording::KYVERNO_CODE,
            // As for a MutatingAdmissionPolicy that fails.
            _ if matches!(self.policy.evaluator(self.phase), Some(Evaluator::Pure(_)))
                && self.phase == Phase::Mutate =>
            {
                Reason::Forbidden.code()
            }
            _ => Reason::Invalid.code(),
        }
    }

    fn result(&self) -> Option<PolicyResult> {
        Some(match (self.effect, self.enforcement().strongest_action()) {
            (Effect::Violation, Action::Deny) => PolicyResult::Deny,
            (Effect::Violation, Action::Warn) | (Effect::Warning, _) => PolicyResult::Warn,
            (Effect::Violation, Action::Audit) => PolicyResult::Audit,
            (Effect::NotNow, _) => PolicyResult::NotNow,
            (Effect::FailedOpen, _) => PolicyResult::FailedOpen,
            (Effect::Skipped | Effect::Annotation | Effect::None, _) => return None,
        })
    }

    /// The cause for logs, which quotes nothing of the object.
    fn summary(&self) -> Cow<'_, str> {
        let evaluator = self.policy.evaluator(self.phase);
        let own_words = evaluator.and_then(|it| it.describe().summarize(&self.finding));
        match &self.finding {
            Finding::Violation { summary, .. } => summary.as_ref().into(),
            Finding::RetryAfter { .. } if self.effect == Effect::Violation => {
                "it would have had to wait".into()
            }
            Finding::RetryAfter { .. } => own_words.unwrap_or("it asked to be tried again").into(),
            Finding::Transient(_) => own_words.map_or_else(|| self.message(), Cow::from),
            finding if finding.is_error() => "the policy failed on this object".into(),
            _ => "it gave a warning".into(),
        }
    }
}
