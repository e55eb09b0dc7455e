//! Each stored policy's warnings, found once for each version of it and of the cluster's kinds.

use std::{collections::HashMap, time::Duration};

use tokio::time::Instant;
use usher_proto::worker::PolicyVersion;
use usher_workers::{
    engine::Engine,
    lint::{self, IGNORE_ANNOTATION, Linter},
    policy::Warning,
};

use crate::{cluster::policies::Stored, text::clipped};

/// The time that one pass may spend on linting the policies that are Ready, and again on those that
/// wait to be. The policies that are left wait for the next pass.
const TIME_PER_PASS: Duration = Duration::from_millis(50);
const MAX_MESSAGE_BYTES: usize = 4096;

#[derive(Default)]
pub(super) struct Warnings {
    /// The generation of the cluster's kinds that `found` holds for.
    generation: u64,
    found: HashMap<PolicyVersion, Vec<Warning>>,
}

/// One look at the policies. It forgets those that it is not asked about.
pub(super) struct Pass<'a> {
    earlier: HashMap<PolicyVersion, Vec<Warning>>,
    found: &'a mut HashMap<PolicyVersion, Vec<Warning>>,
    engine: &'a Engine,
    linter: Option<Linter>,
    spent_on_ready: Duration,
    spent_on_waiting: Duration,
}

impl Warnings {
    pub(super) fn pass<'a>(&'a mut self, engine: &'a Engine, generation: u64) -> Pass<'a> {
        let mut earlier = std::mem::take(&mut self.found);
        if std::mem::replace(&mut self.generation, generation) != generation {
            earlier.clear();
        }
        Pass {
            earlier,
            found: &mut self.found,
            engine,
            linter: None,
            spent_on_ready: Duration::ZERO,
            spent_on_waiting: Duration::ZERO,
        }
    }
}

impl Pass<'_> {
    /// The message for a policy that is Ready. `None` if there has been no time to lint it.
    pub(super) fn message(&mut self, stored: &Stored) -> Option<String> {
        let (policy, _) = stored.enforced.as_ref()?;
        let version = policy.version();
        let warnings = self.earlier.remove(&version).or_else(|| {
            let start = Instant::now();
            let linter =
                self.linter.get_or_insert_with(|| Linter::new(self.engine.host().objects()));
            let lint = || tokio::task::block_in_place(|| linter.policy(policy));
            let spent = match stored.status.is_ready_at(stored.generation) {
                true => &mut self.spent_on_ready,
                false => &mut self.spent_on_waiting,
            };
            let warnings = (*spent < TIME_PER_PASS).then(lint);
            *spent += start.elapsed();
            warnings
        })?;
        let ignored = stored.metadata["annotations"][IGNORE_ANNOTATION].as_str();
        let shown = lint::unless_ignored(warnings.clone(), ignored.unwrap_or_default());
        self.found.insert(version, warnings);
        let unindexed = policy.unindexed_objects(self.engine.host().objects());
        let message =
            Vec::from_iter(unindexed.into_iter().chain(shown.iter().map(Warning::to_string)))
                .join("; ");
        Some(clipped(message, MAX_MESSAGE_BYTES))
    }
}
