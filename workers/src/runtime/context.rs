//! What a piece of CPU-bound work is given: scratch memory, and the check that stops it.

use std::cell::Cell;

use usher_cel::{Arena, KnownValues};

/// The work between two polls for interruption. A unit takes about 5 ns.
pub(crate) const WORK_PER_POLL: usize = 16_384;

/// The work was told to stop, and has no result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the evaluation was interrupted")]
pub struct Interrupted;

/// The surroundings of one run of CPU-bound work. Such work has no effects, so it can be stopped at
/// any poll and started again.
pub struct Context<'a> {
    pub(crate) arena: &'a Arena,
    /// The check that is polled after about every 0.1 ms of work. True means stop.
    pub(crate) interrupt: &'a dyn Fn() -> bool,
    /// The values of the variables that this review's policies have in common.
    pub(crate) known_values: Option<&'a dyn KnownValues>,
    work_since_poll: Cell<usize>,
}

impl<'a> Context<'a> {
    pub(crate) fn new(arena: &'a Arena, interrupt: &'a dyn Fn() -> bool) -> Self {
        Self { arena, interrupt, known_values: None, work_since_poll: Cell::new(0) }
    }

    pub(crate) fn with_known_values(&self, known: &'a dyn KnownValues) -> Self {
        Self { known_values: Some(known), ..Self::new(self.arena, self.interrupt) }
    }

    /// Runs work that nothing but its own budget stops.
    pub(crate) fn uninterrupted<T>(work: impl FnOnce(&Context<'_>) -> T) -> T {
        work(&Context::new(&Arena::default(), &|| false))
    }

    /// Runs work that is interrupted once it has used up its `polls`.
    pub(crate) fn within_polls<T>(
        arena: &Arena,
        polls: &Cell<u32>,
        work: impl FnOnce(&Context<'_>) -> T,
    ) -> T {
        let interrupt = || polls.replace(polls.get().saturating_sub(1)) == 0;
        work(&Context::new(arena, &interrupt))
    }

    /// Accounts for `units` of work. Call it before a step that cannot pause.
    #[inline]
    pub(crate) fn charge(&self, units: usize) -> Result<(), Interrupted> {
        let work = self.work_since_poll.get().saturating_add(units);
        self.work_since_poll.set(work % WORK_PER_POLL);
        let is_interrupted = (0..work / WORK_PER_POLL).any(|_| (self.interrupt)());
        if is_interrupted { Err(Interrupted) } else { Ok(()) }
    }
}
