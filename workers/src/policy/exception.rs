//! An exception to policies. In any doubt it does not apply.

use std::{cell::Cell, time::SystemTime};

use usher_cel::{Arena, InputName, Scope, json::Json};
use usher_proto::{exception::ExceptionSpec, matching::Operator};

use super::{
    Policy,
    conditions::{Conditions, ConditionsResult},
    input::Input,
};
use crate::{
    admission::Attributes,
    kubernetes::{
        field::{FieldError, FieldPath},
        names::{self, NAME_LABEL},
    },
    matching::{Matcher, VersionMatch},
    runtime::{Context, INLINE_POLLS},
};

/// A compiled AdmissionException.
pub struct Exception {
    pub name: String,
    pub policy_names: Vec<String>,
    pub expires_at: SystemTime,
    pub(crate) matcher: Matcher,
    pub(crate) conditions: Conditions,
}

impl Exception {
    pub fn compile(name: &str, spec: ExceptionSpec) -> Result<Self, FieldError> {
        let at = |field: &str| FieldPath::spec().field(field);
        FieldPath::default()
            .field("metadata")
            .field("name")
            .require(names::is_subdomain(name), "is missing, or is not a valid name")?;
        let named = !spec.policy_names.is_empty()
            && spec.policy_names.iter().all(|name| names::is_subdomain(name));
        at("policyNames").require(named, "needs the name of at least one policy, with no *")?;
        at("reason").require(!spec.reason.trim().is_empty(), "is empty")?;
        let expires_at = spec.expires_at.parse::<jiff::Timestamp>();
        Ok(Self {
            name: name.to_owned(),
            expires_at: expires_at
                .map_err(|_| at("expiresAt").error("is not a time such as 2027-03-31T00:00:00Z"))?
                .into(),
            matcher: Matcher::compile(None, spec.match_resources.as_ref())?,
            conditions: Conditions::compile(
                &spec.match_conditions,
                Scope::new(&[InputName::Object, InputName::OldObject, InputName::Request]),
            )?,
            policy_names: spec.policy_names,
        })
    }

    pub fn has_expired(&self, now: SystemTime) -> bool {
        now >= self.expires_at
    }

    /// Whether it lifts its policies for every request.
    pub fn is_suspension(&self) -> bool {
        self.matcher.is_empty() && self.conditions.expressions().is_empty()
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

    /// Whether all but its rules hold, which is the same for each of its policies. `namespace` is
    /// `None` if its labels cannot be known.
    pub(crate) fn selects(&self, input: &Input<'_>, namespace: Option<Json<'_>>) -> bool {
        let request = &input.request;
        // They run ahead of the concurrency limit, so they never get a thread of their own.
        let conditions = || {
            Context::within_polls(&Arena::default(), &Cell::new(INLINE_POLLS), |context| {
                self.conditions.evaluate(&input.for_cel(), context)
            })
        };
        !self.has_expired(input.options.now)
            && (self.matcher.namespaces.is_empty()
                || request.is_namespaced()
                || request.is_namespace())
            && self.matcher.selects_object(request)
            && (namespace.is_some() || !self.matcher.reads_namespace_labels())
            && self.matcher.selects_namespace(request, namespace.unwrap_or(Json::null()))
            && conditions() == Ok(ConditionsResult::AllTrue)
    }
}

impl std::fmt::Debug for Exception {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Exception").field(&self.name).finish()
    }
}
