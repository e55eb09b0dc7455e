//! The objects that a watch has lately seen deleted.

use std::{collections::VecDeque, sync::Arc};

use foldhash::HashSet;

/// A deletion that is forgotten only leaves its reservation to expire.
const DELETIONS_KEPT: usize = 4096;

/// The uids of the objects that were deleted last.
#[derive(Clone, Default)]
pub(crate) struct Deletions {
    uids: HashSet<Arc<str>>,
    oldest_first: VecDeque<Arc<str>>,
}

impl Deletions {
    pub(crate) fn add(&mut self, uid: &str) {
        let uid = Arc::<str>::from(uid);
        self.uids.insert(uid.clone());
        self.oldest_first.push_back(uid);
        for forgotten in
            self.oldest_first.drain(..self.oldest_first.len().saturating_sub(DELETIONS_KEPT))
        {
            self.uids.remove(&forgotten);
        }
    }

    pub(crate) fn contains(&self, uid: &str) -> bool {
        self.uids.contains(uid)
    }
}
