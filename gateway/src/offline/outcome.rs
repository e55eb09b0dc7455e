//! What policies have made of one object.

use json_patch::PatchOperation;
use serde::Serialize;
use usher_proto::policy::Action;
use usher_workers::{
    engine::{Decision, PolicyOutcome},
    policy::{About, Effect},
};

use super::{Explanation, Guess};
use crate::text::with_validation;

/// One line of `-o json`.
#[derive(Default, Serialize)]
pub(crate) struct Outcome {
    pub(crate) file: String,
    pub(crate) line: usize,
    /// The Helm template that the object is from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) template: Option<String>,
    pub(crate) kind: String,
    pub(crate) namespace: String,
    pub(crate) name: String,
    /// The workload that a stored object belongs to, as `Kind/name`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) workload: Option<String>,
    pub(crate) allowed: bool,
    pub(crate) violations: Vec<Violation>,
    pub(crate) skipped: Vec<Remark>,
    pub(crate) patch: Vec<PatchOperation>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) warnings: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) excepted: Vec<Excepted>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) guesses: Vec<Guess>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) explain: Vec<Explanation>,
}

#[derive(Serialize)]
pub(crate) struct Excepted {
    pub(crate) policy: String,
    pub(crate) exception: String,
    /// The only validations that it lifts.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) validations: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) via: Option<&'static str>,
}

#[derive(Serialize)]
pub(crate) struct Violation {
    pub(crate) policy: String,
    pub(crate) action: Action,
    code: u16,
    pub(crate) message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) validation: Option<String>,
    #[serde(flatten)]
    pub(crate) about: About,
    /// Whether an expression has failed, as opposed to being false.
    #[serde(skip)]
    pub(crate) is_error: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) via: Option<&'static str>,
}

#[derive(Serialize)]
pub(crate) struct Remark {
    pub(crate) policy: String,
    pub(crate) reason: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) via: Option<&'static str>,
}

impl Violation {
    /// The message, with the name of its validation.
    pub(crate) fn labelled_message(&self) -> String {
        with_validation(&self.message, self.validation.as_deref())
    }
}

impl Outcome {
    /// The outcome of an object about which no policy has said anything yet.
    pub(crate) fn new(kind: &str, namespace: &str, name: &str) -> Self {
        Self {
            kind: kind.into(),
            namespace: namespace.into(),
            name: name.into(),
            allowed: true,
            ..Self::default()
        }
    }

    pub(crate) fn is_notable(&self) -> bool {
        !(self.violations.is_empty()
            && self.skipped.is_empty()
            && self.warnings.is_empty()
            && self.excepted.is_empty()
            && self.explain.is_empty())
    }

    /// Adds one phase's decision. `via` is the path of the template whose Pod it is about.
    pub(crate) fn record(&mut self, decision: &Decision, via: Option<&'static str>) {
        self.allowed &= decision.with_action(Action::Deny).next().is_none();
        self.violations.extend(decision.with_effect(Effect::Violation).map(|violation| {
            Violation {
                policy: violation.policy.name.clone(),
                action: violation.enforcement().strongest_action(),
                code: violation.code(),
                message: violation.message().into(),
                validation: violation.finding.validation().map(String::from),
                about: violation.policy.about.clone(),
                is_error: violation.finding.is_error(),
                via: violation.via.or(via),
            }
        }));
        self.excepted.extend(decision.excepted.iter().map(|excepted| Excepted {
            policy: excepted.policy.name.clone(),
            exception: excepted.exception.name.clone(),
            validations: excepted.exception.validation_names.clone(),
            via: excepted.via.or(via),
        }));
        // An expression that fails here would fail in the cluster too. Any other failure may not.
        let (errors, transient): (Vec<_>, Vec<_>) =
            decision.with_effect(Effect::FailedOpen).partition(|it| it.finding.is_error());
        let skipped =
            decision.with_effect(Effect::Skipped).chain(decision.with_effect(Effect::NotNow));
        let (advisory, skipped): (Vec<_>, Vec<_>) =
            skipped.chain(transient).partition(|it| it.is_advisory());
        self.skipped.extend(skipped.into_iter().map(|skipped| Remark {
            policy: skipped.policy.name.clone(),
            reason: skipped.message().into(),
            via: skipped.via.or(via),
        }));
        let line =
            |outcome: &PolicyOutcome| format!("{}: {}", outcome.policy.name, outcome.message());
        self.warnings.extend(decision.with_effect(Effect::Warning).map(line));
        self.warnings.extend(
            errors
                .into_iter()
                .chain(advisory)
                .map(|error| format!("not checked by {}", line(error))),
        );
    }
}
