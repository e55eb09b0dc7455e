//! What `usher check --explain` and `usher test` ask about a policy, after its review is decided.

use super::{Admission, applies::when_applies};
use crate::{
    policy::{
        FalseValidation, Policy,
        evaluator::{Evaluator, Output},
        input::Input,
    },
    runtime::Context,
};

impl Admission {
    /// The policy's validations that the review makes false. This evaluates them again on the
    /// caller's thread, so it is not for a server.
    pub fn false_validations(&self, policy: &Policy) -> Vec<FalseValidation> {
        let Some(Evaluator::Pure(evaluator)) = &policy.validate else { return Vec::new() };
        let mut positions = self.candidates.iter().map(|candidate| candidate.position);
        let Some(position) = positions.find(|at| std::ptr::eq(self.policy(*at).as_ref(), policy))
        else {
            return Vec::new();
        };
        let input = Input { lifted: self.lifted_of(position), ..self.input(&self.review) };
        let mut found = Vec::new();
        _ = Context::uninterrupted(|context| {
            when_applies(policy, None, &input, context, &mut Output::default(), |input, _| {
                found.extend(evaluator.explain(input, context));
                Ok(())
            })
        });
        found
    }
}
