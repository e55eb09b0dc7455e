//! What is worked out ahead for a set of policies, so that a review need not look at each of them.
//! None of it changes a result.

use std::sync::Arc;

use foldhash::HashMap;
use usher_cel::{Checklist, Checklists, CommonVariables};

use super::applies::validates_whatever_matches;
use crate::{
    admission::Phase,
    matching::Matcher,
    policy::{Policy, evaluator::Evaluator},
};

#[derive(Debug)]
pub(super) struct Shortcuts {
    /// A number for each policy, by position. `match_request` gives the same answer for all the
    /// policies that have the same number.
    pub(super) match_ids: Vec<usize>,
    /// By position: a policy that matches a request, and whose checklist passes, finds nothing.
    pub(super) checklists: Checklists,
    pub(super) common_variables: CommonVariables,
}

impl Shortcuts {
    pub(super) fn new(policies: &[Arc<Policy>]) -> Self {
        let validators = policies.iter().filter_map(|policy| policy.validate.as_ref());
        let scopes = validators.filter_map(|validator| validator.describe().scope());
        Self {
            match_ids: number_by_match(policies),
            checklists: Checklists::new(policies.iter().map(|it| checklist_of(it)).collect()),
            common_variables: CommonVariables::of(scopes),
        }
    }
}

fn number_by_match(policies: &[Arc<Policy>]) -> Vec<usize> {
    let mut ids = HashMap::default();
    let numbered = policies.iter().map(|policy| {
        let Matcher { constraints, match_resources, namespaces, objects, more_objects, kinds } =
            &policy.matcher;
        let rules = (constraints, match_resources, kinds.as_ref().map(Arc::as_ptr));
        let selectors = (namespaces, objects, more_objects);
        let phases = Phase::ALL.map(|phase| policy.runs_in(phase));
        let switches = (phases, policy.is_for_admission, policy.ignores_workloads());
        let next_id = ids.len();
        *ids.entry((rules, selectors, switches)).or_insert(next_id)
    });
    numbered.collect()
}

fn checklist_of(policy: &Policy) -> Option<Checklist> {
    match &policy.validate {
        Some(Evaluator::Pure(it)) if validates_whatever_matches(policy) => it.checklist(),
        _ => None,
    }
}
