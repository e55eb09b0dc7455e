//! Kyverno's ValidatingPolicy and MutatingPolicy, as they run.

mod exceptions;
mod mutations;
mod options;
mod validations;

pub use self::options::KyvernoOptions;
pub(crate) use self::{
    exceptions::{AllowedValues, Exceptions, PolicyException},
    mutations::Mutations,
    validations::{Check, Validations},
};
use std::sync::Arc;

use usher_cel::Scope;
use usher_proto::policy::FailurePolicy;

use crate::{
    admission::{Finding, Mismatch},
    policy::{
        conditions::{Conditions, ConditionsResult},
        expression::Stage,
    },
    runtime::Interrupted,
};

/// One of a policy's bodies, with what decides whether it runs.
pub(crate) struct Guarded<Body> {
    pub(crate) exceptions: Exceptions,
    pub(crate) scope: Scope,
    pub(crate) conditions: Conditions,
    /// The policy's own, whatever the installation makes of it.
    pub(crate) failure_policy: FailurePolicy,
    pub(crate) body: Arc<Body>,
}

impl<Body> Guarded<Body> {
    /// The finding in place of the body's, unless all conditions are true.
    fn test_conditions<'a>(
        &'a self,
        stage: &mut Stage<'a>,
    ) -> Result<Option<Finding>, Interrupted> {
        Ok(match (self.conditions.evaluate_in(stage)?, self.failure_policy) {
            (ConditionsResult::AllTrue, _) => None,
            (ConditionsResult::False(index), _) => {
                Some(Finding::Mismatch(Mismatch::Condition(index)))
            }
            (ConditionsResult::Failed(cause), FailurePolicy::Fail) => Some(Finding::Error(cause)),
            (ConditionsResult::Failed(cause), FailurePolicy::Ignore) => {
                Some(Finding::IgnoredError(cause))
            }
        })
    }
}
