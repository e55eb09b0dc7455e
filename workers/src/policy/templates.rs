//! What a policy on Pods does to the workloads whose templates would make them.

use usher_proto::policy::{Action, Workloads};

use super::{Enforcement, Lint, Policy, Warning, evaluator::Evaluator};
use crate::kubernetes::{field::FieldPath, resources::ResourceType};

impl Policy {
    /// Whether it judges the Pod that a workload's template would make, in a cluster.
    pub fn judges_templates(&self) -> bool {
        let is_wanted = match self.workloads {
            Some(mode) => mode != Workloads::Ignore,
            // The Pods that a workload is about to replace would count against its new template.
            None => !self.reserves() && !self.reads_templates_itself,
        };
        is_wanted && self.why_no_templates().is_none()
    }

    pub(crate) fn ignores_workloads(&self) -> bool {
        self.workloads == Some(Workloads::Ignore)
    }

    pub fn enforces_on_workloads(&self) -> bool {
        self.workloads == Some(Workloads::Enforce)
    }

    /// How it is enforced on a template under `Warn`, which refuses nothing. `None` under `Enforce`.
    pub(crate) fn advisory_enforcement(&self) -> Option<Enforcement> {
        let soften = |action: &Action| if *action == Action::Deny { Action::Warn } else { *action };
        (!self.enforces_on_workloads()).then(|| Enforcement {
            actions: self.enforcement.actions.iter().map(soften).collect(),
            ..self.enforcement.clone()
        })
    }

    /// Whether a workload is refused when its Pod cannot even be made up. That is so only if the
    /// policy is known to match that Pod, whatever it is like.
    pub(crate) fn fails_closed_on_workloads(&self) -> bool {
        let rule_sets = [&self.matcher.constraints, &self.matcher.match_resources];
        let mut rules = rule_sets.iter().flat_map(|it| it.include.iter().chain(&it.exclude));
        self.enforces_on_workloads()
            && self.enforcement.fails_closed()
            && self.matcher.objects.is_empty()
            && self.conditions.expressions().is_empty()
            && self.params.as_ref().is_none_or(|params| params.are_required)
            && rules.all(|rule| rule.resource_names.is_empty())
    }

    /// Whether evaluating it may change something outside.
    pub(crate) fn has_side_effects(&self) -> bool {
        self.evaluators().any(|it| matches!(it, Evaluator::Async(it) if !it.is_idempotent()))
    }

    /// The warning for a `workloads` that can do nothing.
    pub(crate) fn idle_workloads(&self) -> Option<Warning> {
        let why = self
            .why_no_templates()
            .filter(|_| self.workloads.is_some() && !self.ignores_workloads())?;
        let message = format!("does nothing, since {why}");
        Some(Warning::at(&FieldPath::spec().field("workloads"), Lint::NeverApplies, message))
    }

    fn why_no_templates(&self) -> Option<&'static str> {
        if !self.matcher.covers_creating(&ResourceType::guess("v1", "Pod")) {
            Some("the policy does not match the CREATE of a Pod")
        } else {
            self.has_side_effects()
                .then_some("a webhook with side effects is never sent a template's Pod")
        }
    }
}
