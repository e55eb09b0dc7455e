//! The compiled policies in force. Immutable: a change makes a new set.

use std::sync::Arc;

use crate::{
    Objects, Phase, Policy,
    matching::{Exemptions, Index},
};

#[derive(Debug)]
pub struct PolicySet {
    /// In name order, which is the order that mutators run in.
    policies: Vec<Arc<Policy>>,
    validators: Index,
    mutators: Index,
    pub(crate) exemptions: Exemptions,
    /// Where to look objects up. The first that has one wins.
    pub(crate) sources: Vec<Arc<Objects>>,
}

impl PolicySet {
    pub fn new(
        mut policies: Vec<Arc<Policy>>,
        exemptions: Exemptions,
        sources: Vec<Arc<Objects>>,
    ) -> Self {
        policies.sort_by(|a, b| a.name.cmp(&b.name));
        let (mut validators, mut mutators) = (Index::default(), Index::default());
        for (position, policy) in policies.iter().enumerate() {
            if policy.runs_in(Phase::Validate) {
                validators.insert(position, &policy.matcher, true);
            }
            if policy.runs_in(Phase::Mutate) {
                mutators.insert(position, &policy.matcher, false);
            }
        }
        Self { policies, validators, mutators, exemptions, sources }
    }

    pub fn policies(&self) -> &[Arc<Policy>] {
        &self.policies
    }

    pub(crate) fn index(&self, phase: Phase) -> &Index {
        match phase {
            Phase::Validate => &self.validators,
            Phase::Mutate => &self.mutators,
        }
    }
}
