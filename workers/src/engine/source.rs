//! Policies from one place, such as files or the cluster.

use std::sync::Arc;

use foldhash::HashMap;

use crate::{
    objects::ObjectCache,
    policy::{Exception, Policy},
};

/// Policies and exceptions, with the objects that they look up.
#[derive(Clone, Debug, Default)]
pub struct PolicySource {
    pub policies: Vec<Arc<Policy>>,
    pub exceptions: Vec<Arc<Exception>>,
    /// The first cache that has an object wins.
    pub caches: Vec<Arc<ObjectCache>>,
}

impl PolicySource {
    /// Both sources together. Where both have an object, this one's wins.
    pub fn and(mut self, other: Self) -> Self {
        self.policies.extend(other.policies);
        self.exceptions.extend(other.exceptions);
        self.caches.extend(other.caches);
        self
    }

    /// Keeps each `earlier` policy that has not changed, so that a reload leaves its queue and its
    /// circuit breakers as they are.
    pub fn keep_unchanged(&mut self, earlier: &[Arc<Policy>]) {
        let earlier: HashMap<_, _> = earlier.iter().map(|it| (it.version(), it)).collect();
        for policy in &mut self.policies {
            if let Some(unchanged) = earlier.get(&policy.version()) {
                *policy = Arc::clone(unchanged);
            }
        }
    }
}

impl From<Vec<Arc<Policy>>> for PolicySource {
    fn from(policies: Vec<Arc<Policy>>) -> Self {
        Self { policies, ..Self::default() }
    }
}
