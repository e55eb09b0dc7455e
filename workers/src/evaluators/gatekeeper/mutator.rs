//! One Assign, AssignMetadata, ModifySet or AssignImage.

use std::sync::Arc;

use usher_cel::json::Document;
use usher_proto::matching::Operation;

use super::{Edit, INTERNAL_ERROR, namespace_of, unknown_namespace, violation};
use crate::{
    admission::{Finding, Mismatch},
    kubernetes::mutation::{MutationError, Revision, revise},
    matching::kinds::{KindMatcher, Matchable, Unmet},
    policy::{
        evaluator::{Describe, Evaluate, Output, Stop},
        input::Input,
    },
    runtime::{Context, Interrupted},
};

pub(crate) struct Mutator {
    pub(crate) matcher: Arc<KindMatcher>,
    pub(crate) edit: Arc<Edit>,
}

/// Why a mutator or an expansion has no result.
pub(super) enum MutatorError {
    Interrupted,
    Failed(String),
}

impl Mutator {
    /// Why it is not for an object as that is now. `None` if it is.
    pub(super) fn mismatch(
        &self,
        object: &Matchable<'_>,
        operation: Operation,
    ) -> Result<Option<Mismatch>, MutatorError> {
        if !self.matcher.applies_to(object.gvk, operation) {
            return Ok(Some(Mismatch::Criterion("applyTo")));
        }
        match self.matcher.criteria.test(object) {
            Ok(()) => Ok(None),
            Err(Unmet::Mismatch(mismatch)) => Ok(Some(mismatch)),
            Err(Unmet::UnknownNamespace) => Err(unknown_namespace(object.namespace).into()),
        }
    }

    /// The object with its change. `None` if that changes nothing.
    pub(super) fn revise(
        &self,
        object: &Arc<Document>,
        namespace: &str,
        context: &Context<'_>,
    ) -> Result<Option<Revision>, MutatorError> {
        let mut is_changed = false;
        let revised = revise(object, context, |object, editor| {
            let edited = self.edit.apply(object, namespace, editor)?;
            is_changed = edited.is_some();
            Ok(edited.unwrap_or(object))
        });
        Ok(revised?.filter(|_| is_changed))
    }

    fn run(
        &self,
        object: &Matchable<'_>,
        input: &Input<'_>,
        context: &Context<'_>,
    ) -> Result<Output, MutatorError> {
        if let Some(mismatch) = self.mismatch(object, input.request.operation)? {
            return Ok(Finding::Mismatch(mismatch).into());
        }
        let changed = self.revise(&input.review.object_document(), object.namespace, context)?;
        Ok(Output { findings: Vec::new(), changed })
    }
}

impl Describe for Mutator {}

impl Evaluate for Mutator {
    /// As under Gatekeeper, an object that cannot be mutated is refused whatever the failure policy.
    fn evaluate(
        &self,
        input: &Input<'_>,
        context: &Context<'_>,
        output: &mut Output,
    ) -> Result<(), Stop> {
        let namespace = namespace_of(input, !self.matcher.criteria.namespace_labels.is_empty())?;
        let object = Matchable::original(&input.request, namespace.as_deref().map(Document::root));
        *output = match self.run(&object, input, context) {
            Ok(output) => output,
            Err(MutatorError::Interrupted) => return Err(Stop::Interrupted),
            Err(MutatorError::Failed(cause)) => {
                violation(INTERNAL_ERROR, cause, "it failed on this object").into()
            }
        };
        Ok(())
    }
}

impl From<String> for MutatorError {
    fn from(cause: String) -> Self {
        Self::Failed(cause)
    }
}

impl From<Interrupted> for MutatorError {
    fn from(_: Interrupted) -> Self {
        Self::Interrupted
    }
}

impl From<MutationError> for MutatorError {
    fn from(error: MutationError) -> Self {
        error.unless_interrupted().map_or(Self::Interrupted, |it| Self::Failed(it.to_string()))
    }
}
