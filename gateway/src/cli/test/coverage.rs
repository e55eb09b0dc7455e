//! Which validations no case has made false. Nothing shows that those can refuse anything.

use std::{collections::BTreeMap, sync::Arc};

use usher_workers::policy::Policy;

use crate::{offline::Explanation, text::clipped};

const MAX_SOURCE_BYTES: usize = 120;

/// Whether some case has made each validation false, by its policy's name, its position and its source.
#[derive(Default)]
pub(super) struct Coverage(BTreeMap<(String, usize, String), bool>);

impl Coverage {
    pub(super) fn add_policies(&mut self, policies: &[Arc<Policy>]) {
        for policy in policies {
            for (index, source) in policy.validations().into_iter().enumerate() {
                self.0.entry((policy.name.clone(), index, source.trim().into())).or_default();
            }
        }
    }

    pub(super) fn add_failures(&mut self, explanations: &[Explanation]) {
        for Explanation { policy, validations, .. } in explanations {
            for validation in validations {
                self.0.insert(
                    (policy.clone(), validation.index, validation.expression.clone()),
                    true,
                );
            }
        }
    }

    /// A line for each validation that was never false.
    pub(super) fn gaps(&self) -> impl Iterator<Item = String> {
        self.0.iter().filter(|(_, has_failed)| !**has_failed).map(|((policy, index, source), _)| {
            let source = clipped(source.clone(), MAX_SOURCE_BYTES);
            format!("no case makes validations[{index}] of {policy} fail: {source}")
        })
    }
}
