//! Finds the exceptions to a review's policies, without trying those for other things.

use std::sync::Arc;

use tokio::time::Instant;

use super::applies::{Candidate, NamespaceLabels};
use crate::{
    matching::Index,
    policy::{Exception, Policy, input::Input},
    runtime::Slice,
};

/// The exceptions to one set's policies.
#[derive(Debug, Default)]
pub(super) struct Exceptions {
    /// Each exception, with the positions of the policies that it names.
    all: Vec<(Arc<Exception>, Vec<usize>)>,
    by_policy: Vec<Vec<Arc<Exception>>>,
    index: Index,
    /// Whether some exception's namespaceSelector needs more than the namespace's name.
    pub(super) read_namespace_labels: bool,
}

impl Exceptions {
    /// Indexes the exceptions to `policies`, which are in name order.
    pub(super) fn new(exceptions: Vec<Arc<Exception>>, policies: &[Arc<Policy>]) -> Self {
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

    pub(super) fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    /// The exceptions that name each policy, by the policy's position.
    pub(super) fn by_policy(&self) -> &[Vec<Arc<Exception>>] {
        &self.by_policy
    }

    /// Finds the first exception that lifts each candidate. No exception is evaluated twice.
    pub(super) async fn find(
        &self,
        candidates: &[Candidate],
        policies: &[Arc<Policy>],
        input: &Input<'_>,
        namespace: NamespaceLabels<'_>,
    ) -> Vec<Option<&Arc<Exception>>> {
        let mut found = vec![None; candidates.len()];
        let mut slice = Slice::new(Instant::now());
        for index in self.index.candidates(&input.request, namespace) {
            let (exception, positions) = &self.all[index];
            let mut selects = None;
            for position in positions {
                let Ok(slot) = candidates.binary_search_by_key(position, |it| it.position) else {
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
            if selects.is_some() {
                slice.yield_if_used_up(Instant::now()).await;
            }
        }
        found
    }
}
