//! Why a built-in function gives no value. Nothing is put into words until it is displayed.

use usher_eval::{Stop, regex::SearchError};

use crate::value::{Halt, Type, Value};

pub(crate) type ValueResult<'a> = Result<Value<'a>, Fault>;

/// Why a call has no value. [`Fault::Halt`] ends the evaluation, and every other fault makes the
/// call undefined. With OPA's strict built-in errors, one that has a [`Fault::code`] ends it too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Fault {
    #[error("{}", usher_eval::EvalError::from(*.0))]
    Halt(Halt),
    /// There is no answer, and nothing is wrong: `max([])`.
    #[error("undefined")]
    Undefined,
    /// An operand, counted from 1, has the wrong type.
    #[error("operand {position} must be {expected} but got {}", got.name())]
    Type { position: u8, expected: &'static str, got: Type },
    /// An operand, counted from 1, is unfit in another way.
    #[error("operand {0} {1}")]
    Operand(u8, &'static str),
    /// The function itself failed.
    #[error("{0}")]
    Failed(&'static str),
}

impl Fault {
    /// OPA's code for the error of a function that failed.
    pub(crate) fn code(self) -> Option<&'static str> {
        match self {
            Fault::Halt(_) | Fault::Undefined => None,
            Fault::Type { .. } | Fault::Operand(..) => Some("eval_type_error"),
            Fault::Failed(_) => Some("eval_builtin_error"),
        }
    }
}

impl From<Halt> for Fault {
    #[inline]
    fn from(halt: Halt) -> Self {
        Fault::Halt(halt)
    }
}

impl From<Stop> for Fault {
    #[inline]
    fn from(stop: Stop) -> Self {
        Fault::Halt(stop.into())
    }
}

impl From<SearchError> for Fault {
    /// A search that Go would have finished must not read as "no match", so it ends the evaluation.
    fn from(error: SearchError) -> Self {
        match error {
            SearchError::Stopped(stop) => stop.into(),
            SearchError::TooLarge => Halt::OutOfBudget.into(),
        }
    }
}
