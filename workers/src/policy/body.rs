//! What a policy does. It has exactly one body.

use std::sync::Arc;

use usher_cel::{InputName, Scope};
use usher_proto::policy::{Action, PolicySpec};

use crate::{
    admission::Phase,
    evaluators::{
        CompileOptions, capacity::Capacity, handler::Handler, images::Images, mutations::Mutations,
        remote::Remote, validations::Validations,
    },
    kubernetes::field::{FieldError, FieldPath},
};

const DEFAULT_CONCURRENCY: usize = 64;
const MAX_CONCURRENCY: u32 = 256;

pub(crate) enum Body {
    Validations(Validations),
    Mutations(Mutations),
    Capacity(Box<Capacity>),
    Images(Box<Images>),
    Remote(Box<Remote>),
    Handler(Arc<Handler>),
}

impl Body {
    pub(super) fn compile(
        spec: &PolicySpec,
        handler: Option<Arc<Handler>>,
        scope: Scope,
        compile_options: &CompileOptions,
    ) -> Result<Self, FieldError> {
        let validates = !spec.validations.is_empty() || !spec.audit_annotations.is_empty();
        let given = [
            validates,
            !spec.mutations.is_empty(),
            spec.capacity.is_some(),
            spec.images.is_some(),
            spec.remote.is_some(),
            handler.is_some(),
        ];
        let one = given.into_iter().filter(|given| *given).count() == 1;
        FieldPath::spec().require(
            one,
            "needs exactly one body: validations, mutations, capacity, images, remote or handler",
        )?;
        let body = if let Some(remote) = &spec.remote {
            Self::Remote(Box::new(Remote::compile(remote, &compile_options.namespace)?))
        } else if let Some(capacity) = &spec.capacity {
            Self::Capacity(Box::new(Capacity::compile(spec, capacity)?))
        } else if let Some(images) = &spec.images {
            let denies = spec
                .validation_actions
                .as_ref()
                .is_none_or(|actions| actions.contains(&Action::Deny));
            Self::Images(Box::new(Images::compile(images, denies, &compile_options.namespace)?))
        } else if let Some(handler) = handler {
            Self::Handler(handler)
        } else if validates {
            Self::Validations(Validations::compile(spec, scope)?)
        } else {
            Self::Mutations(Mutations::compile(spec, scope)?)
        };
        body.refuse_idle_fields(spec)?;
        Ok(body)
    }

    /// A field that would do nothing is a mistake.
    fn refuse_idle_fields(&self, spec: &PolicySpec) -> Result<(), FieldError> {
        let at = |field: &str| FieldPath::spec().field(field);
        at("paramKind").require(
            spec.param_kind.is_none() || !self.waits(),
            "is only for validations and mutations",
        )?;
        at("variables").require(
            spec.variables.is_empty() || !self.waits(),
            "is only for validations and mutations",
        )?;
        let allows_existing_violations =
            matches!(self, Self::Validations(_) | Self::Capacity(_) | Self::Images(_));
        at("allowExistingViolations").require(
            !spec.allow_existing_violations || allows_existing_violations,
            "is not for mutations, a remote or a handler",
        )?;
        let limit = spec.max_concurrency.map(|limit| (1..=MAX_CONCURRENCY).contains(&limit));
        at("maxConcurrency").require(limit != Some(false), "must be from 1 to 256")?;
        at("maxConcurrency").require(
            limit.is_none() || matches!(self, Self::Remote(_) | Self::Handler(_)),
            "is only for a remote or a handler",
        )
    }

    pub(super) fn concurrency(spec: &PolicySpec) -> usize {
        spec.max_concurrency.map_or(DEFAULT_CONCURRENCY, |limit| limit as usize)
    }

    /// Whether it may wait for something outside this process's CEL.
    pub(crate) fn waits(&self) -> bool {
        !matches!(self, Self::Validations(_) | Self::Mutations(_))
    }

    pub(super) fn runs_in(&self, phase: Phase) -> bool {
        match self {
            Self::Validations(_) | Self::Capacity(_) => phase == Phase::Validate,
            Self::Mutations(_) => phase == Phase::Mutate,
            Self::Images(images) => phase == Phase::Validate || images.pins,
            Self::Remote(remote) => phase == remote.phase,
            Self::Handler(handler) => phase == handler.phase,
        }
    }

    pub(super) fn reads_namespace(&self) -> bool {
        match self {
            Self::Validations(body) => body.reads(InputName::NamespaceObject),
            Self::Mutations(body) => body.reads(InputName::NamespaceObject),
            _ => false,
        }
    }
}
