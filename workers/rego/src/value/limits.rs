//! The limits that end an evaluation.

use usher_eval::{EvalError, Stop};

/// How deep a value is followed: a whole JSON document, and a policy's own nesting around it.
pub(crate) const MAX_DEPTH: usize = 300;

/// Why an evaluation must end at once. Nothing in a policy can absorb it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Halt {
    OutOfBudget,
    Interrupted,
    TooDeep,
}

/// The depth that is left one level further into a value.
#[inline]
pub(crate) fn deeper(depth: usize) -> Result<usize, Halt> {
    depth.checked_sub(1).ok_or(Halt::TooDeep)
}

impl From<Stop> for Halt {
    #[inline]
    fn from(stop: Stop) -> Self {
        match stop {
            Stop::ExpressionLimit | Stop::OutOfBudget => Halt::OutOfBudget,
            Stop::Interrupted => Halt::Interrupted,
        }
    }
}

impl From<Halt> for EvalError {
    #[cold]
    fn from(halt: Halt) -> Self {
        match halt {
            Halt::OutOfBudget => EvalError::OutOfBudget,
            Halt::Interrupted => EvalError::Interrupted,
            Halt::TooDeep => {
                EvalError::Failed(format!("a value nests more than {MAX_DEPTH} levels deep"))
            }
        }
    }
}
