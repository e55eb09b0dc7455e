//! Finds the exceptions to a review's policies, without trying those for other things.

use std::{sync::Arc, time::SystemTime};

use foldhash::HashMap;
use tokio::time::Instant;

use super::{
    applies::{Candidate, NamespaceLabels},
    set::positions_named,
};
use crate::{
    admission::{Attributes, workloads::requests_for_owners},
    matching::Index,
    policy::{Exception, Policy, input::Input},
    runtime::Slice,
};

/// The exceptions to one set's policies.
#[derive(Debug, Default)]
pub(super) struct Exceptions {
    all: Vec<Entry>,
    /// For each policy's position, the cluster-scoped exceptions that lift the whole of it.
    by_policy: Vec<Vec<Arc<Exception>>>,
    cluster_scoped: Index,
    /// The namespaced exceptions, as positions in `all`. They cost other namespaces nothing.
    by_namespace: HashMap<String, Vec<usize>>,
    /// Whether the namespaceSelector of some cluster-scoped exception needs more than a name.
    read_namespace_labels: bool,
    include_pods: bool,
}

#[derive(Debug)]
struct Entry {
    exception: Arc<Exception>,
    /// The position of each policy that it lifts, and until when.
    lifts: Vec<(usize, SystemTime)>,
}

impl Exceptions {
    /// Indexes the exceptions to `policies`, which are in name order.
    pub(super) fn new(exceptions: Vec<Arc<Exception>>, policies: &[Arc<Policy>]) -> Self {
        let mut this = Self { by_policy: vec![Vec::new(); policies.len()], ..Self::default() };
        for exception in exceptions {
            let named =
                exception.policy_names.iter().flat_map(|name| positions_named(policies, name));
            let lifts = Vec::from_iter(
                named.filter_map(|at| Some((at, exception.end_for(&policies[at]).ok()?))),
            );
            if lifts.is_empty() {
                continue;
            }
            for (position, _) in lifts.iter().filter(|_| exception.is_unconfined()) {
                this.by_policy[*position].push(exception.clone());
            }
            if let Some(namespace) = exception.namespace() {
                this.by_namespace.entry(namespace.to_owned()).or_default().push(this.all.len());
            } else {
                this.read_namespace_labels |= exception.matcher.reads_namespace_labels();
                this.cluster_scoped.insert(this.all.len(), &exception.matcher, true);
            }
            this.include_pods |= exception.includes_pods;
            this.all.push(Entry { exception, lifts });
        }
        this
    }

    pub(super) fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    /// Whether the exceptions for a request in this namespace may need the namespace's labels.
    pub(super) fn read_labels_of(&self, namespace: &str) -> bool {
        let reads = |index: &usize| self.all[*index].exception.matcher.reads_namespace_labels();
        self.read_namespace_labels
            || self.by_namespace.get(namespace).is_some_and(|own| own.iter().any(reads))
    }

    /// The exceptions that can suspend each policy or change its webhook, by the policy's position.
    pub(super) fn by_policy(&self) -> &[Vec<Arc<Exception>>] {
        &self.by_policy
    }

    /// Finds the exceptions to each candidate: the first that lifts the whole of it, or else all that
    /// lift single validations. No exception is evaluated twice.
    pub(super) async fn find(
        &self,
        candidates: &[Candidate],
        policies: &[Arc<Policy>],
        input: &Input<'_>,
        namespace: NamespaceLabels<'_>,
    ) -> Vec<Vec<&Arc<Exception>>> {
        let request = &input.request;
        let owners = match self.include_pods {
            true => requests_for_owners(request, &input.options.origin),
            false => Vec::new(),
        };
        let mut found = vec![Vec::<&Arc<Exception>>::new(); candidates.len()];
        let mut slice = Slice::new(Instant::now());
        for index in self.to_try(request, &owners, namespace) {
            let Entry { exception, lifts } = &self.all[index];
            let mut selects = None;
            for (position, _) in lifts.iter().filter(|(_, end)| input.options.now < *end) {
                let Ok(slot) = candidates.binary_search_by_key(position, |it| it.position) else {
                    continue;
                };
                if lift_whole(&found[slot])
                    || !(exception.rules_cover(&policies[*position], request)
                        || exception.includes_pods_of(&owners))
                {
                    continue;
                }
                if !*selects.get_or_insert_with(|| exception.selects(input, namespace)) {
                    break;
                }
                if exception.validation_names.is_empty() {
                    found[slot].clear();
                }
                found[slot].push(exception);
            }
            if selects.is_some() {
                slice.yield_if_used_up(Instant::now()).await;
            }
        }
        found
    }

    /// The positions in `all` of the exceptions that may cover a request or a Pod's `owners`.
    fn to_try(
        &self,
        request: &Attributes<'_>,
        owners: &[Attributes<'_>],
        namespace: NamespaceLabels<'_>,
    ) -> Vec<usize> {
        let mut indices = self.cluster_scoped.candidates(request, namespace);
        indices.extend(
            owners.iter().flat_map(|owner| self.cluster_scoped.candidates(owner, namespace)),
        );
        indices.extend(self.by_namespace.get(request.namespace).into_iter().flatten());
        indices.sort_unstable();
        indices.dedup();
        indices
    }
}

/// Whether what [`Exceptions::find`] has found for a policy lifts all of it.
pub(super) fn lift_whole(found: &[&Arc<Exception>]) -> bool {
    found.first().is_some_and(|exception| exception.validation_names.is_empty())
}
