//! The PolicyExceptions to one policy, which it tests before anything else.

use std::sync::{Arc, LazyLock};

use serde_json::json;
use usher_cel::{
    Inputs,
    json::{Document, Json},
};
use usher_proto::policy::FailurePolicy;

use crate::{
    admission::Finding,
    policy::{Exception, conditions::ConditionsResult, input::Input},
    runtime::{Context, Interrupted},
};

#[derive(Clone)]
pub(crate) struct PolicyException {
    pub(crate) exception: Arc<Exception>,
    /// What it hands to the policy, in place of lifting it.
    pub(crate) allowed: Option<Arc<AllowedValues>>,
}

#[derive(Default)]
pub(crate) struct AllowedValues {
    pub(crate) images: Vec<String>,
    pub(crate) values: Vec<String>,
}

/// In the order of the policy's `own_exceptions`.
#[derive(Clone, Default)]
pub(crate) struct Exceptions(pub(crate) Vec<PolicyException>);

/// The value of `exceptions` in a policy's expressions. `None` stands for empty lists.
pub(super) struct Granted(Option<Document>);

impl Exceptions {
    /// What they grant a request, or the finding that stands in for the policy's own.
    pub(super) fn test(
        &self,
        failure_policy: FailurePolicy,
        input: &Input<'_>,
        context: &Context<'_>,
    ) -> Result<Result<Granted, Finding>, Interrupted> {
        let mut granting = Vec::new();
        let mut failure = None;
        for (index, PolicyException { exception, allowed }) in self.0.iter().enumerate() {
            if exception.has_expired(input.options.now) {
                continue;
            }
            match (exception.conditions.evaluate(&input.for_cel(), context)?, allowed) {
                (ConditionsResult::AllTrue, None) => return Ok(Err(Finding::Excepted(index))),
                (ConditionsResult::AllTrue, Some(allowed)) => granting.push(allowed.as_ref()),
                (ConditionsResult::Failed(cause), _) if failure_policy == FailurePolicy::Fail => {
                    let cause = format!("in the exception {}, {cause}", exception.name);
                    failure.get_or_insert(Finding::Error(cause));
                }
                (ConditionsResult::Failed(_) | ConditionsResult::False(_), _) => {}
            }
        }
        let granted = || Granted((!granting.is_empty()).then(|| union_of(&granting)).flatten());
        Ok(failure.map_or_else(|| Ok(granted()), Err))
    }
}

impl Granted {
    /// The variables that the policy's expressions see.
    pub(super) fn inputs<'a>(&'a self, input: &Input<'a>) -> Inputs<'a> {
        static NOTHING: LazyLock<Option<Document>> = LazyLock::new(|| union_of(&[]));
        let exceptions = self.0.as_ref().or(NOTHING.as_ref()).map_or(Json::null(), Document::root);
        Inputs { exceptions, ..input.for_cel() }
    }
}

fn union_of(all: &[&AllowedValues]) -> Option<Document> {
    let images = Vec::from_iter(all.iter().flat_map(|allowed| &allowed.images));
    let values = Vec::from_iter(all.iter().flat_map(|allowed| &allowed.values));
    Document::from_value(&json!({"allowedImages": images, "allowedValues": values})).ok()
}
