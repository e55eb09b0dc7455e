//! What a policy does. The engine knows how to schedule each kind of evaluator, never which it is.

use std::{any::Any, sync::Arc};

use futures_util::future::BoxFuture;
use usher_cel::{Checklist, Reading, Scope};

use super::input::{AsyncInput, Input};
use crate::{
    admission::Finding,
    host::Query,
    kubernetes::mutation::Revision,
    ledger::Terms,
    objects::Objects,
    runtime::{Context, Interrupted, TransientError},
};

/// An evaluator, by how it is scheduled.
#[derive(Clone)]
pub(crate) enum Evaluator {
    /// It only computes. It runs inline, or on a blocking thread if it takes long.
    Pure(Arc<dyn Evaluate>),
    /// It waits for something outside. Such validators run concurrently.
    Async(Arc<dyn EvaluateAsync>),
    /// It reserves something. It runs last, and reserves only if no other policy refuses.
    Commit(Arc<dyn Commit>),
}

/// What any evaluator can be asked.
pub(crate) trait Describe: Any + Send + Sync {
    /// The cause of a `RetryAfter` or `Transient` finding for the log, which must quote nothing of
    /// the object. `None` if the usual words will do.
    fn summarize<'a>(&self, _finding: &'a Finding) -> Option<&'a str> {
        None
    }

    /// False only if nothing that it does depends on the `metadata.managedFields` of the objects.
    fn may_read_managed_fields(&self) -> bool {
        true
    }

    /// The scope of its CEL expressions, if the values of its variables may be shared.
    fn scope(&self) -> Option<&Scope> {
        None
    }

    /// How many of its endpoints are being passed over, if it has endpoints.
    fn open_circuits(&self) -> Option<usize> {
        None
    }
}

pub(crate) trait Evaluate: Describe {
    /// Adds to `output`. It must have no other effect, since it may be stopped and run again.
    fn evaluate(
        &self,
        input: &Input<'_>,
        context: &Context<'_>,
        output: &mut Output,
    ) -> Result<(), Stop>;

    /// Conditions on [`Input::for_cel`], such that it finds nothing if all of them are true.
    fn checklist(&self) -> Option<Checklist> {
        None
    }

    /// The source of each of its validations.
    fn validations(&self) -> Vec<&str> {
        Vec::new()
    }

    /// The names of those of its validations that have one.
    fn validation_names(&self) -> Vec<&str> {
        Vec::new()
    }

    /// Those of its validations that are false, each with the values that made it so.
    fn explain(&self, _input: &Input<'_>, _context: &Context<'_>) -> Vec<FalseValidation> {
        Vec::new()
    }
}

/// A validation that a request has made false.
#[derive(Clone, Debug)]
pub struct FalseValidation {
    /// Its position among the policy's validations.
    pub index: usize,
    pub readings: Vec<Reading>,
}

pub(crate) trait EvaluateAsync: Describe {
    /// The future is dropped at the input's deadline.
    fn evaluate<'a>(
        &'a self,
        input: &'a AsyncInput,
    ) -> BoxFuture<'a, Result<Output, TransientError>>;

    /// Whether it may be given a review that another replica may have begun.
    fn is_idempotent(&self) -> bool {
        true
    }
}

pub(crate) trait Commit: Describe {
    /// What the request would take. `None` if nothing. Like [`Evaluate::evaluate`], it has no effect.
    fn plan(
        self: Arc<Self>,
        input: &Input<'_>,
        context: &Context<'_>,
        output: &mut Output,
    ) -> Result<Option<Box<dyn Reserve>>, Stop>;

    /// What its reservations are tested against. Only a policy with groups reads `group`.
    fn terms(&self, group: &str, objects: &Objects) -> Result<Terms, TransientError>;

    /// Whether an object that is already stored can violate it.
    fn judges_stored(&self) -> bool;
}

/// A reservation that has been planned.
pub(crate) trait Reserve: Send {
    /// Finds out whether there is room and, if `is_binding`, takes it. Returns by the input's deadline.
    fn reserve<'a>(
        &'a mut self,
        input: &'a AsyncInput,
        is_binding: bool,
    ) -> BoxFuture<'a, Option<Finding>>;

    /// Gives back, in the background, whatever `reserve` may have taken.
    fn release(self: Box<Self>);
}

/// What one policy has made of a review.
#[derive(Debug, Default)]
pub(crate) struct Output {
    pub(crate) findings: Vec<Finding>,
    /// The object as a mutator has changed it.
    pub(crate) changed: Option<Revision>,
}

/// Why an evaluation has ended without a result.
#[derive(Debug)]
pub(crate) enum Stop {
    /// It has taken too long for where it runs.
    Interrupted,
    /// It can go on once the host has fetched this.
    Needs(Query),
    /// The host could not answer a query.
    Failed(TransientError),
}

impl Evaluator {
    pub(crate) fn describe(&self) -> &dyn Describe {
        match self {
            Self::Pure(evaluator) => evaluator.as_ref(),
            Self::Async(evaluator) => evaluator.as_ref(),
            Self::Commit(evaluator) => evaluator.as_ref(),
        }
    }
}

impl From<Finding> for Output {
    fn from(finding: Finding) -> Self {
        Self { findings: vec![finding], changed: None }
    }
}

impl From<Interrupted> for Stop {
    fn from(_: Interrupted) -> Self {
        Self::Interrupted
    }
}
