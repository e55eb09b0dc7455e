//! A compiled policy: what it matches, and its body.

mod body;
mod conditions;
mod exception;
mod exception_index;
pub(crate) mod expression;
mod params;

pub use exception::Exception;
pub(crate) use exception_index::Exceptions;
use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use usher_cel::{Arena, InputName, Inputs, Scope, json::Json};
use usher_proto::{
    policy::{Action, FailurePolicy, PolicySpec, ReinvocationPolicy},
    worker::PolicyVersion,
};

pub(crate) use self::{body::Body, conditions::Conditions};
use self::{
    expression::{Context, Expression, Interrupted},
    params::ParamLookup,
};
use crate::{
    admission::{Attributes, Finding, Phase},
    engine::Meter,
    evaluators::{
        CompileOptions,
        capacity::Capacity,
        handler,
        images::{self, Images},
    },
    kubernetes::{
        field::{FieldError, FieldPath},
        names,
    },
    matching::Matcher,
    objects::{ObjectCache, ObjectQuery},
    runtime::{fair_queue::FairQueue, fingerprint},
};

pub struct Policy {
    pub name: String,
    pub spec: PolicySpec,
    pub matcher: Matcher,
    pub(crate) body: Body,
    pub(crate) reads_namespace: bool,
    conditions: Conditions,
    params: Option<ParamLookup>,
    pub(crate) fingerprint: String,
    queue: OnceLock<FairQueue>,
    pub(crate) meter: OnceLock<Arc<dyn Meter>>,
}

/// Few enough that some stuck validators together cannot fill the gateway's own limit.
const QUEUE: usize = 128;

/// A request as a policy sees it.
#[derive(Clone, Copy)]
pub(crate) struct Input<'a> {
    pub(crate) request: Attributes<'a>,
    pub(crate) inputs: Inputs<'a>,
    pub(crate) sources: &'a [Arc<ObjectCache>],
}

impl Policy {
    pub fn compile(
        name: &str,
        mut spec: PolicySpec,
        compile_options: &CompileOptions,
    ) -> Result<Self, FieldError> {
        check_common_fields(name, &spec)?;
        let handler = handler::resolve(&mut spec, &compile_options.handlers)?;
        images::complete_rules(&mut spec);
        if compile_options.fail_open {
            spec.failure_policy = Some(FailurePolicy::Ignore);
        }
        let mut matcher =
            Matcher::compile(spec.match_constraints.as_ref(), spec.match_resources.as_ref())?;
        let rules = FieldPath::spec().field("matchConstraints").field("resourceRules");
        rules.require(!matcher.constraints.include.is_empty(), "needs at least one rule")?;

        let mut inputs = vec![
            InputName::Object,
            InputName::OldObject,
            InputName::Request,
            InputName::NamespaceObject,
        ];
        inputs.extend(spec.param_kind.as_ref().map(|_| InputName::Params));
        let conditions = Conditions::compile(&spec.match_conditions, Scope::new(&inputs))?;
        let body = Body::compile(&spec, handler, Scope::new(&inputs), compile_options)?;
        if let Body::Capacity(capacity) = &body {
            matcher = matcher.on_writes();
            matcher.constraints.include = capacity.rules();
        }
        Ok(Self {
            name: name.to_owned(),
            reads_namespace: body.reads_namespace(),
            params: ParamLookup::compile(&spec)?,
            fingerprint: fingerprint(&spec),
            queue: OnceLock::new(),
            meter: OnceLock::new(),
            spec,
            matcher,
            body,
            conditions,
        })
    }

    pub fn version(&self) -> PolicyVersion {
        PolicyVersion { name: self.name.clone(), fingerprint: self.fingerprint.clone() }
    }

    pub fn runs_in(&self, phase: Phase) -> bool {
        self.body.runs_in(phase)
    }

    pub fn capacity(&self) -> Option<&Capacity> {
        if let Body::Capacity(capacity) = &self.body { Some(capacity) } else { None }
    }

    pub fn images(&self) -> Option<&Images> {
        if let Body::Images(images) = &self.body { Some(images) } else { None }
    }

    /// The objects to watch for it in a cluster. Usher's own Secrets and ConfigMaps are left out
    /// when its namespace is not known, or a watch would find any tenant's object of that name.
    pub fn watches(&self) -> Vec<ObjectQuery> {
        let unplaced: Vec<ObjectQuery> = self
            .required_objects()
            .into_iter()
            .filter(|query| query.namespace.is_empty())
            .collect();
        self.queries().into_iter().filter(|query| !unplaced.contains(query)).collect()
    }

    pub fn set_meter(&self, meter: Arc<dyn Meter>) {
        _ = self.meter.set(meter);
    }

    pub(crate) fn queue(&self) -> &FairQueue {
        self.queue.get_or_init(|| FairQueue::new(Body::concurrency(&self.spec), QUEUE))
    }

    pub(crate) fn is_repeatable(&self) -> bool {
        !matches!(&self.body, Body::Remote(remote) if !remote.repeatable)
    }

    /// For a remote, how many of its endpoints are being passed over.
    pub fn open_circuits(&self) -> Option<usize> {
        if let Body::Remote(remote) = &self.body { Some(remote.open_circuits()) } else { None }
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
        // An image that a later webhook adds must be pinned too.
        self.spec.reinvocation_policy.or(self.images().map(|_| ReinvocationPolicy::IfNeeded))
    }

    pub(crate) fn conditions(&self) -> &[Expression] {
        self.conditions.expressions()
    }

    /// Whether it is passed over, conditions and all, when it finds no parameters.
    pub(crate) fn may_lack_params(&self) -> bool {
        self.params.as_ref().is_some_and(|params| !params.required)
    }

    /// What is wrong with its parameters, whatever the request.
    pub(crate) fn params_problem(&self, sources: &[Arc<ObjectCache>]) -> Option<String> {
        self.params.as_ref()?.problem(sources)
    }

    /// The Secrets and ConfigMaps in Usher's namespace, and the Service, that it cannot do without.
    pub(crate) fn required_objects(&self) -> Vec<ObjectQuery> {
        let mut queries = match &self.body {
            Body::Remote(remote) => remote.queries(),
            Body::Images(images) => images.queries().to_vec(),
            _ => Vec::new(),
        };
        queries.retain(|query| !query.name.is_empty());
        queries
    }

    /// The objects that it looks up.
    pub fn queries(&self) -> Vec<ObjectQuery> {
        let mut queries: Vec<ObjectQuery> =
            self.params.iter().map(|params| params.query.clone()).collect();
        if matches!(&self.body, Body::Mutations(mutations) if mutations.merges()) {
            queries.extend(self.matcher.custom_resources().map(|name| ObjectQuery {
                name,
                ..ObjectQuery::all("apiextensions.k8s.io/v1", "CustomResourceDefinition")
            }));
        }
        if let Body::Remote(remote) = &self.body {
            queries.extend(remote.queries());
        }
        queries.extend(self.capacity().into_iter().flat_map(Capacity::queries));
        queries.extend(self.images().into_iter().flat_map(Images::queries).cloned());
        queries
    }

    pub(crate) fn timeout(&self) -> Option<Duration> {
        self.spec.timeout.map(|timeout| timeout.0)
    }

    /// Calls `run` with each parameter object, or once with null if the policy takes none.
    pub(crate) fn for_each_param(
        &self,
        input: &Input<'_>,
        context: Context<'_>,
        findings: &mut Vec<Finding>,
        mut run: impl FnMut(Json<'_>, &mut Vec<Finding>) -> Result<(), Interrupted>,
    ) -> Result<(), Interrupted> {
        match self.params.as_ref().map(|lookup| lookup.find(input)) {
            None => run(Json::null(), findings),
            Some(Ok(params)) => params.iter().enumerate().try_for_each(|(index, param)| {
                // Each run may be too short to poll by itself, and there may be thousands.
                if index % 16 == 15 {
                    context.check()?;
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
        context: Context<'_>,
        findings: &mut Vec<Finding>,
    ) -> Result<bool, Interrupted> {
        Ok(self.conditions.hold(inputs, context)?.unwrap_or_else(|error| {
            findings.push(Finding::Error(error));
            false
        }))
    }

    /// False only if a moment's work shows that the policy does not apply.
    pub(crate) fn may_apply(&self, input: &Input<'_>, arena: &Arena) -> bool {
        let context = Context { arena, interrupt: &|| true };
        self.matcher.selects_object(&input.request)
            && (self.conditions.read(InputName::Params)
                || !matches!(self.conditions.hold(&input.inputs, context), Ok(Ok(false))))
    }
}

impl std::fmt::Debug for Policy {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Policy").field(&self.name).finish()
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
