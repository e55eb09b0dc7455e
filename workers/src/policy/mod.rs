//! A compiled policy: what it matches, and its body.

mod cautions;
mod conditions;
pub(crate) mod expression;
mod params;

use std::{sync::Arc, time::Duration};

use usher_cel::{Arena, Input, Inputs, Scope, json::Json};
use usher_proto::policy::{Action, FailurePolicy, PolicySpec, ReinvocationPolicy};

use self::{
    conditions::Conditions,
    expression::{Interrupted, Pace},
    params::ParamLookup,
};
use crate::{
    Objects, Phase, Query,
    field::{FieldError, FieldPath},
    finding::Finding,
    matching::Matcher,
    mutations::Mutations,
    names,
    review::Attributes,
    validations::Validations,
};

pub struct Policy {
    pub name: String,
    pub spec: PolicySpec,
    pub matcher: Matcher,
    pub(crate) body: Body,
    pub(crate) reads_namespace: bool,
    conditions: Conditions,
    params: Option<ParamLookup>,
}

pub(crate) enum Body {
    Validations(Validations),
    Mutations(Mutations),
}

/// A request as a policy sees it.
#[derive(Clone, Copy)]
pub(crate) struct Subject<'a> {
    pub(crate) request: Attributes<'a>,
    pub(crate) inputs: Inputs<'a>,
    pub(crate) sources: &'a [Arc<Objects>],
}

impl Policy {
    pub fn compile(name: &str, spec: PolicySpec) -> Result<Self, FieldError> {
        check_common_fields(name, &spec)?;
        let matcher =
            Matcher::compile(spec.match_constraints.as_ref(), spec.match_resources.as_ref())?;
        let rules = FieldPath::spec().field("matchConstraints").field("resourceRules");
        rules.require(!matcher.constraints.include.is_empty(), "needs at least one rule")?;

        let mut inputs =
            vec![Input::Object, Input::OldObject, Input::Request, Input::NamespaceObject];
        inputs.extend(spec.param_kind.as_ref().map(|_| Input::Params));
        let conditions = Conditions::compile(&spec.match_conditions, Scope::new(&inputs))?;
        let body = Body::compile(&spec, Scope::new(&inputs))?;
        let reads_namespace = match &body {
            Body::Validations(body) => body.reads(Input::NamespaceObject),
            Body::Mutations(body) => body.reads(Input::NamespaceObject),
        };
        let params = ParamLookup::compile(&spec)?;
        Ok(Self { name: name.to_owned(), spec, matcher, body, reads_namespace, conditions, params })
    }

    pub fn runs_in(&self, phase: Phase) -> bool {
        match self.body {
            Body::Validations(_) => phase == Phase::Validate,
            Body::Mutations(_) => phase == Phase::Mutate,
        }
    }

    pub fn actions(&self) -> &[Action] {
        self.spec.validation_actions.as_deref().unwrap_or(&[Action::Deny])
    }

    pub fn does(&self, action: Action) -> bool {
        self.actions().contains(&action)
    }

    pub fn strongest_action(&self) -> Action {
        self.actions().iter().copied().min().unwrap_or(Action::Deny)
    }

    pub fn failure_policy(&self) -> FailurePolicy {
        self.spec.failure_policy.unwrap_or_default()
    }

    /// Whether a request is refused when the policy cannot be judged.
    pub fn fails_closed(&self) -> bool {
        self.failure_policy() == FailurePolicy::Fail && self.does(Action::Deny)
    }

    pub(crate) fn reinvocation(&self) -> Option<ReinvocationPolicy> {
        self.spec.reinvocation_policy
    }

    /// The match conditions that an API server can evaluate for a webhook.
    pub(crate) fn portable_conditions(&self) -> impl Iterator<Item = &str> {
        self.conditions.portable()
    }

    /// The objects to watch for it.
    pub fn queries(&self) -> Vec<Query> {
        let mut queries: Vec<Query> =
            self.params.iter().map(|params| params.query.clone()).collect();
        if matches!(&self.body, Body::Mutations(mutations) if mutations.merges()) {
            queries.extend(self.matcher.custom_resources().map(|name| Query {
                name,
                ..Query::all("apiextensions.k8s.io/v1", "CustomResourceDefinition")
            }));
        }
        queries
    }

    pub(crate) fn timeout(&self) -> Option<Duration> {
        self.spec.timeout.map(|timeout| timeout.0)
    }

    /// Calls `run` with each parameter object, or once with null if the policy takes none.
    pub(crate) fn for_each_param(
        &self,
        subject: &Subject<'_>,
        pace: Pace<'_>,
        findings: &mut Vec<Finding>,
        mut run: impl FnMut(Json<'_>, &mut Vec<Finding>) -> Result<(), Interrupted>,
    ) -> Result<(), Interrupted> {
        match self.params.as_ref().map(|lookup| lookup.find(subject)) {
            None => run(Json::null(), findings),
            Some(Ok(params)) => params.iter().enumerate().try_for_each(|(index, param)| {
                // Each run may be too short to poll by itself, and there may be thousands.
                if index % 16 == 15 {
                    pace.check()?;
                }
                run(param.root(), findings)
            }),
            Some(Err(finding)) => {
                findings.push(finding);
                Ok(())
            }
        }
    }

    /// Whether the match conditions hold. One that fails is added to `findings`.
    pub(crate) fn conditions_hold(
        &self,
        inputs: &Inputs<'_>,
        pace: Pace<'_>,
        findings: &mut Vec<Finding>,
    ) -> Result<bool, Interrupted> {
        Ok(self.conditions.hold(inputs, pace)?.unwrap_or_else(|error| {
            findings.push(Finding::Error(error));
            false
        }))
    }

    /// False only if a moment's work shows that the policy does not apply.
    pub(crate) fn may_apply(&self, subject: &Subject<'_>, arena: &Arena) -> bool {
        let pace = Pace { arena, interrupt: &|| true };
        self.matcher.selects_object(&subject.request)
            && (self.conditions.read(Input::Params)
                || !matches!(self.conditions.hold(&subject.inputs, pace), Ok(Ok(false))))
    }
}

impl std::fmt::Debug for Policy {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Policy").field(&self.name).finish()
    }
}

impl Body {
    fn compile(spec: &PolicySpec, scope: Scope) -> Result<Self, FieldError> {
        let validates = !spec.validations.is_empty() || !spec.audit_annotations.is_empty();
        match (validates, !spec.mutations.is_empty()) {
            (true, false) => Validations::compile(spec, scope).map(Self::Validations),
            (false, true) => Mutations::compile(spec, scope).map(Self::Mutations),
            _ => Err(FieldPath::spec().error("needs exactly one body: validations or mutations")),
        }
    }
}

fn check_common_fields(name: &str, spec: &PolicySpec) -> Result<(), FieldError> {
    let at = FieldPath::default().field("metadata").field("name");
    at.require(!name.is_empty(), "is missing")?;
    at.require(names::is_subdomain(name), "may hold only lower-case letters, digits, - and .")?;
    if let Some(actions) = &spec.validation_actions {
        let at = FieldPath::spec().field("validationActions");
        at.require(!actions.is_empty(), "needs at least one of Deny, Warn and Audit")?;
        let both = actions.contains(&Action::Deny) && actions.contains(&Action::Warn);
        at.require(!both, "may not hold both Deny and Warn")?;
    }
    let positive = spec.timeout.is_none_or(|timeout| !timeout.0.is_zero());
    FieldPath::spec().field("timeout").require(positive, "must be more than zero")
}
