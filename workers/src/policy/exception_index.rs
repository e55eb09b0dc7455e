//! Finds the exceptions to a review's policies, without trying those for other things.

use std::sync::Arc;

use usher_cel::json::Json;

use super::{Input, Policy, exception::Exception};
use crate::matching::{Index, VersionMatch};

/// The exceptions to one set's policies.
#[derive(Debug, Default)]
pub(crate) struct Exceptions {
    /// Each with the positions of the policies that it names.
    all: Vec<(Arc<Exception>, Vec<usize>)>,
    /// For each policy's position, the exceptions that name it.
    by_policy: Vec<Vec<Arc<Exception>>>,
    index: Index,
    pub(crate) read_namespace_labels: bool,
}

impl Exceptions {
    /// `policies` are in name order.
    pub(crate) fn new(exceptions: Vec<Arc<Exception>>, policies: &[Arc<Policy>]) -> Self {
        let mut this = Self { by_policy: vec![Vec::new(); policies.len()], ..Self::default() };
        for exception in exceptions {
            let namesakes = |name: &String| {
                policies.partition_point(|policy| policy.name < *name)
                    ..policies.partition_point(|policy| policy.name <= *name)
            };
            let positions: Vec<usize> = exception.policy_names.iter().flat_map(namesakes).collect();
            if positions.is_empty() {
                continue;
            }
            for position in &positions {
                this.by_policy[*position].push(exception.clone());
            }
            this.read_namespace_labels |= exception.matcher.reads_namespace_labels();
            this.index.insert(this.all.len(), &exception.matcher, true);
            this.all.push((exception, positions));
        }
        this
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub(crate) fn to(&self, position: usize) -> &[Arc<Exception>] {
        self.by_policy.get(position).map_or(&[], Vec::as_slice)
    }

    /// For each of the `selected` policies, the first exception that lifts it. No exception is
    /// evaluated twice.
    pub(crate) fn find(
        &self,
        selected: &[(usize, VersionMatch)],
        policies: &[Arc<Policy>],
        input: &Input<'_>,
        namespace: Option<Json<'_>>,
    ) -> Vec<Option<&Arc<Exception>>> {
        let mut found = vec![None; selected.len()];
        for candidate in self.index.candidates(&input.request, namespace) {
            let (exception, positions) = &self.all[candidate];
            let mut selects = None;
            for position in positions {
                let Ok(slot) = selected.binary_search_by_key(position, |(at, _)| *at) else {
                    continue;
                };
                if found[slot].is_some()
                    || !exception.rules_cover(&policies[*position], &input.request)
                {
                    continue;
                }
                if !*selects.get_or_insert_with(|| exception.selects(input, namespace)) {
                    break;
                }
                found[slot] = Some(exception);
            }
        }
        found
    }
}
