//! An exception to policies. In any doubt it does not apply.

use std::{cell::Cell, time::SystemTime};

use usher_cel::{Arena, InputName, Scope, json::Json};
use usher_proto::{exception::ExceptionSpec, matching::Operator};

use super::{
    Policy, Warning,
    conditions::{Conditions, ConditionsResult},
    input::Input,
};
use crate::{
    admission::{Attributes, workloads},
    kubernetes::{
        field::{FieldError, FieldPath},
        names::{self, NAME_LABEL},
    },
    matching::{Matcher, VersionMatch},
    runtime::{Context, INLINE_POLLS},
};

/// Whoever writes a namespaced exception is not trusted, and every replica compiles it.
const MAX_NAMESPACED_BYTES: usize = 8 << 10;
const MAX_NAMESPACED_CONDITIONS: usize = 8;

/// A compiled AdmissionException or NamespacedAdmissionException.
pub struct Exception {
    /// For a namespaced exception, `namespace/name`.
    pub name: String,
    pub policy_names: Vec<String>,
    /// The only validations that it lifts. Empty if it lifts whole policies.
    pub validation_names: Vec<String>,
    pub expires_at: SystemTime,
    pub(crate) matcher: Matcher,
    pub(crate) conditions: Conditions,
    pub(crate) includes_pods: bool,
    /// Whether what it lifts is reported as a pass, and not as skipped.
    pub reports_pass: bool,
    /// The bounds of a namespaced exception.
    pub(crate) tenancy: Option<Tenancy>,
    /// What is valid in it, yet often not what its author meant.
    pub(crate) warnings: Vec<Warning>,
}

/// Where and when a namespaced exception was created.
pub(crate) struct Tenancy {
    pub(crate) namespace: String,
    pub(crate) created_at: SystemTime,
}

/// Why an exception lifts nothing of a policy that it names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NotLifted {
    #[error("allows no namespaced exceptions")]
    NotAllowed,
    #[error("has none of the validationNames")]
    NoSuchValidation,
}

impl Exception {
    /// Compiles an AdmissionException.
    pub fn compile(name: &str, spec: ExceptionSpec) -> Result<Self, FieldError> {
        Self::compile_within(name, spec, None)
    }

    /// Compiles an exception, which is namespaced if it has a `tenancy`.
    pub(crate) fn compile_within(
        name: &str,
        spec: ExceptionSpec,
        tenancy: Option<Tenancy>,
    ) -> Result<Self, FieldError> {
        let at = |field: &str| FieldPath::spec().field(field);
        let metadata = FieldPath::default().field("metadata");
        metadata
            .field("name")
            .require(names::is_subdomain(name), "is missing, or is not a valid name")?;
        let mut scope = Scope::new(&[InputName::Object, InputName::OldObject, InputName::Request]);
        let mut name = name.to_owned();
        if let Some(Tenancy { namespace, .. }) = &tenancy {
            let is_valid = names::is_namespace(namespace);
            metadata.field("namespace").require(is_valid, "is missing, or is not a valid name")?;
            require_small(&spec)?;
            scope = scope.untrusted();
            name = format!("{namespace}/{name}");
        }
        let named = !spec.policy_names.is_empty()
            && spec.policy_names.iter().all(|name| names::is_policy(name));
        at("policyNames").require(named, "needs the name of at least one policy, with no *")?;
        at("validationNames").require(
            spec.validation_names.as_ref().is_none_or(|names| !names.is_empty()),
            "is empty; leave it out to lift the whole policy",
        )?;
        at("reason").require(!spec.reason.trim().is_empty(), "is empty")?;
        let expires_at = spec.expires_at.parse::<jiff::Timestamp>();
        let exception = Self {
            name,
            expires_at: expires_at
                .map_err(|_| at("expiresAt").error("is not a time such as 2027-03-31T00:00:00Z"))?
                .into(),
            matcher: Matcher::compile(None, spec.match_resources.as_ref())?,
            conditions: Conditions::compile(&spec.match_conditions, scope)?,
            policy_names: spec.policy_names,
            validation_names: spec.validation_names.unwrap_or_default(),
            includes_pods: spec.include_pods,
            reports_pass: false,
            tenancy,
            warnings: Vec::new(),
        };
        if exception.includes_pods {
            at("includePods").require(
                exception.covers_workloads(),
                "needs a rule for a workload, such as deployments",
            )?;
            at("includePods").require(
                spec.match_conditions.is_empty(),
                "does not go with matchConditions, since a Pod's request does not hold its workload; name the workload in resourceNames",
            )?;
        }
        Ok(exception)
    }

    /// An exception that its policies test themselves, by its conditions alone.
    pub(crate) fn by_conditions(
        name: String,
        conditions: Conditions,
        expires_at: SystemTime,
    ) -> Self {
        Self {
            name,
            policy_names: Vec::new(),
            validation_names: Vec::new(),
            expires_at,
            matcher: Matcher::default(),
            conditions,
            includes_pods: false,
            reports_pass: false,
            tenancy: None,
            warnings: Vec::new(),
        }
    }

    pub fn has_expired(&self, now: SystemTime) -> bool {
        now >= self.expires_at
    }

    /// The namespace of a namespaced exception.
    pub fn namespace(&self) -> Option<&str> {
        self.tenancy.as_ref().map(|tenancy| tenancy.namespace.as_str())
    }

    /// When it stops lifting a policy that it names.
    pub fn end_for(&self, policy: &Policy) -> Result<SystemTime, NotLifted> {
        let is_listed = |name: &&str| self.validation_names.iter().any(|listed| listed == name);
        let end = self.allowed_end(policy)?;
        let lifts_any =
            self.validation_names.is_empty() || policy.validation_names().iter().any(is_listed);
        lifts_any.then_some(end).ok_or(NotLifted::NoSuchValidation)
    }

    /// `expires_at`, or sooner if the policy does not let a namespaced exception last so long.
    pub(crate) fn allowed_end(&self, policy: &Policy) -> Result<SystemTime, NotLifted> {
        let Some(Tenancy { created_at, .. }) = &self.tenancy else { return Ok(self.expires_at) };
        let longest = policy.max_exception_duration.ok_or(NotLifted::NotAllowed)?;
        Ok(created_at.checked_add(longest).map_or(self.expires_at, |end| end.min(self.expires_at)))
    }

    /// Whether it is cluster-scoped and lifts whole policies. Only such a one has a part in what is
    /// registered.
    pub(crate) fn is_unconfined(&self) -> bool {
        self.tenancy.is_none() && self.validation_names.is_empty()
    }

    /// Whether it lifts its policies for every request.
    pub fn is_suspension(&self) -> bool {
        self.is_unconfined() && self.matcher.is_empty() && self.conditions.expressions().is_empty()
    }

    /// Whether its rules match some kind of workload.
    pub(crate) fn covers_workloads(&self) -> bool {
        workloads::resources().any(|resource| self.matcher.covers_writing(resource))
    }

    /// The only namespaces in which it can apply, if it names them.
    pub(crate) fn namespaces(&self) -> Option<&[String]> {
        let mut requirements = self.matcher.namespaces.requirements().iter();
        let by_name =
            requirements.find(|term| term.key == NAME_LABEL && term.operator == Operator::In);
        by_name.map(|term| term.values.as_slice())
    }

    /// Whether its rules match a request that `policy` matches.
    pub(crate) fn rules_cover(&self, policy: &Policy, request: &Attributes<'_>) -> bool {
        if self.matcher.fit(request, false) != VersionMatch::No {
            return true;
        }
        let mut parent = *request;
        parent.resource.subresource = "";
        parent.original.subresource = "";
        policy.follows_subresources
            && !self.matcher.match_resources.excludes(request)
            && self.matcher.fit(&parent, false) != VersionMatch::No
    }

    /// Whether it includes the Pods of one of these workloads.
    pub(crate) fn includes_pods_of(&self, owners: &[Attributes<'_>]) -> bool {
        self.includes_pods
            && owners.iter().any(|it| self.matcher.fit(it, false) != VersionMatch::No)
    }

    /// Whether all but its rules and its time hold, which is the same for each of its policies. `namespace` is
    /// `None` if its labels cannot be known.
    pub(crate) fn selects(&self, input: &Input<'_>, namespace: Option<Json<'_>>) -> bool {
        let request = &input.request;
        // They run ahead of the concurrency limit, so they never get a thread of their own.
        let conditions = || {
            Context::within_polls(&Arena::default(), &Cell::new(INLINE_POLLS), |context| {
                self.conditions.evaluate(&input.for_cel(), context)
            })
        };
        self.namespace().is_none_or(|own| request.is_namespaced() && request.namespace == own)
            && (self.matcher.namespaces.is_empty()
                || request.is_namespaced()
                || request.is_namespace())
            && self.matcher.selects_object(request)
            && (namespace.is_some() || !self.matcher.reads_namespace_labels())
            && self.matcher.selects_namespace(request, namespace.unwrap_or(Json::null()))
            && conditions() == Ok(ConditionsResult::AllTrue)
    }
}

fn require_small(spec: &ExceptionSpec) -> Result<(), FieldError> {
    let bytes = serde_json::to_vec(spec).map_or(0, |json| json.len());
    FieldPath::spec().require(bytes <= MAX_NAMESPACED_BYTES, "may be at most 8 KiB")?;
    let has_few = spec.match_conditions.len() <= MAX_NAMESPACED_CONDITIONS;
    FieldPath::spec().field("matchConditions").require(has_few, "may hold at most 8 conditions")
}

impl std::fmt::Debug for Exception {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Exception").field(&self.name).finish()
    }
}
