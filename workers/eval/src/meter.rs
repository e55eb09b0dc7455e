//! The limits on an evaluation's cost, work and memory.
//!
//! *Cost* is Kubernetes' own measure, so what passes there passes here. It misses some time and
//! memory (comparing two nested lists costs only their length), which *work* and *bytes* cover.

use crate::error::Stop;

/// Kubernetes' cost limit for one expression, or one variable.
const EXPRESSION_LIMIT: u64 = 1_000_000;

/// The cost, and the work, between two polls of the interrupt. A unit of cost takes about 10 ns,
/// and a unit of work about 5 ns.
const COST_PER_POLL: u64 = 8192;
const WORK_PER_POLL: u64 = 16_384;

/// The work that a stage may do for each unit of its cost budget, and whatever its budget.
const WORK_PER_COST: u64 = 10;
const BASE_WORK: u64 = 100_000;

/// The memory that a stage may allocate: enough for the longest strings that the cost limit lets an
/// expression build.
const MAX_BYTES: usize = 64 << 20;

type MeterResult = Result<(), Stop>;

/// Counts a stage's cost, work and memory against their limits, and polls for an interrupt.
pub struct CostMeter<'a> {
    cost: u64,
    /// The cost up to which no limit is passed and no poll is due.
    cost_checkpoint: u64,
    /// The cost at which the running expression passes its own limit.
    cost_limit: u64,
    /// What one expression may cost.
    expression_limit: u64,
    budget: u64,
    /// The part of the cost that has taken no time here.
    idle_cost: u64,
    work: u64,
    work_checkpoint: u64,
    bytes: usize,
    polls: u64,
    /// The error that ended the stage. Every later expression fails with it too.
    ended: Option<Stop>,
    interrupt: &'a dyn Fn() -> bool,
}

/// The cost that the enclosing expression may still spend.
pub struct RemainingCost(u64);

impl<'a> CostMeter<'a> {
    #[inline]
    pub fn new(budget: u64, interrupt: &'a dyn Fn() -> bool) -> Self {
        CostMeter {
            cost: 0,
            cost_checkpoint: budget.min(COST_PER_POLL),
            cost_limit: EXPRESSION_LIMIT,
            expression_limit: EXPRESSION_LIMIT,
            budget,
            idle_cost: 0,
            work: 0,
            work_checkpoint: WORK_PER_POLL,
            bytes: 0,
            polls: 0,
            ended: None,
            interrupt,
        }
    }

    /// A meter with no limit on a single expression.
    #[inline]
    pub fn without_expression_limit(budget: u64, interrupt: &'a dyn Fn() -> bool) -> Self {
        CostMeter {
            cost_limit: u64::MAX,
            expression_limit: u64::MAX,
            ..CostMeter::new(budget, interrupt)
        }
    }

    /// The cost so far.
    #[inline]
    pub fn spent(&self) -> u64 {
        self.cost
    }

    /// The work so far.
    #[inline]
    pub fn worked(&self) -> u64 {
        self.work
    }

    /// The cost and the work together, in units of work.
    #[inline]
    pub fn effort(&self) -> u64 {
        let busy_cost = self.cost - self.idle_cost;
        busy_cost.saturating_mul(WORK_PER_POLL / COST_PER_POLL).saturating_add(self.work)
    }

    /// Starts an expression with a limit of its own.
    #[inline]
    pub fn enter(&mut self) -> Result<RemainingCost, Stop> {
        let outer = RemainingCost(self.cost_limit.saturating_sub(self.cost));
        self.cost_limit = self.cost.saturating_add(self.expression_limit);
        self.ended.map_or(Ok(outer), Err)
    }

    /// Returns to the enclosing expression's limit.
    #[inline]
    pub fn leave(&mut self, outer: RemainingCost) {
        self.cost_limit = self.cost.saturating_add(outer.0);
        self.cost_checkpoint = self.cost_checkpoint.min(self.cost_limit);
    }

    /// Adds to the cost, in Kubernetes' units.
    #[inline]
    pub fn charge(&mut self, cost: usize) -> MeterResult {
        self.cost = self.cost.saturating_add(cost as u64);
        if self.cost > self.cost_checkpoint { self.checkpoint() } else { Ok(()) }
    }

    /// Adds a cost that stands for work done elsewhere, and so calls for no poll.
    pub fn charge_idle(&mut self, cost: u64) -> MeterResult {
        let before = self.cost;
        self.cost = before.saturating_add(cost);
        self.idle_cost += self.cost - before;
        self.polls += self.cost / COST_PER_POLL - before / COST_PER_POLL;
        self.checkpoint()
    }

    /// Ends the stage as an interrupt would.
    pub fn interrupt(&mut self) -> Stop {
        *self.ended.insert(Stop::Interrupted)
    }

    /// Charges for reading `length` characters, less the 1 that every call costs anyway.
    #[inline]
    pub fn traverse(&mut self, length: usize) -> MeterResult {
        self.charge(length.saturating_sub(1) / 10)
    }

    /// Adds to the work, which is time that Kubernetes' cost misses.
    #[inline]
    pub fn work(&mut self, units: usize) -> MeterResult {
        self.work = self.work.saturating_add(units as u64);
        if self.work > self.work_checkpoint { self.checkpoint() } else { Ok(()) }
    }

    /// Charges for memory. It must be called before the memory is taken.
    #[inline]
    pub fn allocate(&mut self, bytes: usize) -> MeterResult {
        self.bytes = self.bytes.saturating_add(bytes);
        if self.bytes > MAX_BYTES { self.end(Stop::OutOfBudget) } else { self.work(bytes / 16) }
    }

    /// Checks that there is room for `bytes` of memory that the caller frees before it returns.
    pub fn check_room(&mut self, bytes: usize) -> MeterResult {
        if self.bytes.saturating_add(bytes) > MAX_BYTES {
            self.end(Stop::OutOfBudget)
        } else {
            Ok(())
        }
    }

    /// Checks every limit, polls the interrupt if a poll is due, and sets the next checkpoints.
    #[cold]
    fn checkpoint(&mut self) -> MeterResult {
        let max_work = self.budget.saturating_mul(WORK_PER_COST).saturating_add(BASE_WORK);
        if self.cost > self.budget || self.work > max_work {
            return self.end(Stop::OutOfBudget);
        }
        if self.cost > self.cost_limit {
            return Err(Stop::ExpressionLimit);
        }
        while self.polls < self.cost / COST_PER_POLL + self.work / WORK_PER_POLL {
            self.polls += 1;
            if (self.interrupt)() {
                return self.end(Stop::Interrupted);
            }
        }
        let next_poll = (self.cost / COST_PER_POLL + 1) * COST_PER_POLL;
        self.cost_checkpoint = next_poll.min(self.budget).min(self.cost_limit);
        self.work_checkpoint = ((self.work / WORK_PER_POLL + 1) * WORK_PER_POLL).min(max_work);
        Ok(())
    }

    #[cold]
    fn end(&mut self, stop: Stop) -> MeterResult {
        self.ended = Some(stop);
        Err(stop)
    }
}
