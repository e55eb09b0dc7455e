//! Why an evaluation ends without a result.

/// Why an expression has no value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EvalError {
    /// The expression raised an error, such as a missing key.
    #[error("{0}")]
    Failed(String),
    /// The expression, or a variable that it uses, passed the cost limit of a single expression.
    #[error("{0}")]
    TooCostly(String),
    /// The stage's budget is spent.
    #[error(
        "validation failed due to running out of cost budget, no further validation rules will be run"
    )]
    OutOfBudget,
    /// The caller's interrupt stopped the evaluation.
    #[error("operation interrupted")]
    Interrupted,
}

/// Why the [`CostMeter`](crate::CostMeter) refuses a charge.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Stop {
    #[error("operation cancelled: actual cost limit exceeded")]
    ExpressionLimit,
    #[error("{}", EvalError::OutOfBudget)]
    OutOfBudget,
    #[error("{}", EvalError::Interrupted)]
    Interrupted,
}

impl From<Stop> for EvalError {
    #[cold]
    fn from(stop: Stop) -> Self {
        match stop {
            Stop::ExpressionLimit => EvalError::TooCostly(stop.to_string()),
            Stop::OutOfBudget => EvalError::OutOfBudget,
            Stop::Interrupted => EvalError::Interrupted,
        }
    }
}
