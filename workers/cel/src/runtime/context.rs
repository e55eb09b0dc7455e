//! Metered ways to build values. Each charges before it allocates.

use std::{cell::Cell, iter};

use bumpalo::{
    Bump,
    collections::{String as ArenaString, Vec as ArenaVec},
};
use usher_eval::value::{Val, map};

use super::{Cause, CostMeter, Fault, Inputs, ValResult};

/// What a function may use: the arena, the meter and the inputs.
pub(crate) struct Context<'a> {
    pub(crate) arena: &'a Bump,
    pub(crate) meter: CostMeter<'a>,
    pub(crate) inputs: &'a Inputs<'a>,
    call_counts: Option<&'a CallCount<'a>>,
}

/// How often an evaluation has made one call of `random`. They form a list in the arena.
struct CallCount<'a> {
    call: u64,
    count: Cell<u64>,
    next: Option<&'a CallCount<'a>>,
}

impl<'a> Context<'a> {
    #[inline]
    pub(crate) fn new(arena: &'a Bump, meter: CostMeter<'a>, inputs: &'a Inputs<'a>) -> Self {
        Context { arena, meter, inputs, call_counts: None }
    }

    /// Counts the call that has this number, and says how often it was made before.
    pub(crate) fn count_call(&mut self, call: u64) -> Result<u64, Fault<'a>> {
        for known in iter::successors(self.call_counts, |known| known.next) {
            self.meter.work(1)?;
            if known.call == call {
                return Ok(known.count.replace(known.count.get() + 1));
            }
        }
        self.meter.allocate(size_of::<CallCount>())?;
        let first = CallCount { call, count: Cell::new(1), next: self.call_counts };
        self.call_counts = Some(self.arena.alloc(first));
        Ok(0)
    }

    /// Moves `value` into the arena.
    pub(crate) fn keep<T: Copy>(&mut self, value: T) -> Result<&'a T, Fault<'a>> {
        self.meter.allocate(size_of::<T>())?;
        Ok(self.arena.alloc(value))
    }

    pub(crate) fn some(&mut self, value: Val<'a>) -> ValResult<'a> {
        Ok(Val::Optional(Some(self.keep(value)?)))
    }

    pub(crate) fn copy(&mut self, text: &str) -> Result<&'a str, Fault<'a>> {
        self.meter.allocate(text.len())?;
        Ok(self.arena.alloc_str(text))
    }

    pub(crate) fn string(&mut self, text: &str) -> ValResult<'a> {
        self.copy(text).map(Val::Str)
    }

    /// An empty string, which the caller must not grow past `capacity`.
    pub(crate) fn text(&mut self, capacity: usize) -> Result<ArenaString<'a>, Fault<'a>> {
        self.meter.allocate(capacity)?;
        Ok(ArenaString::with_capacity_in(capacity, self.arena))
    }

    /// An empty vector, which only [`Context::push`] may grow past `capacity`.
    pub(crate) fn vec<T>(&mut self, capacity: usize) -> Result<ArenaVec<'a, T>, Fault<'a>> {
        self.meter.allocate(capacity.saturating_mul(size_of::<T>()))?;
        Ok(ArenaVec::with_capacity_in(capacity, self.arena))
    }

    #[inline]
    pub(crate) fn push<T>(
        &mut self,
        items: &mut ArenaVec<'a, T>,
        item: T,
    ) -> Result<(), Fault<'a>> {
        if items.len() == items.capacity() {
            let more = items.len().max(4);
            self.meter.allocate((items.len() + more) * size_of::<T>())?;
            items.reserve_exact(more);
        }
        items.push(item);
        Ok(())
    }

    pub(crate) fn list(&mut self, values: impl IntoIterator<Item = Val<'a>>) -> ValResult<'a> {
        let values = values.into_iter();
        let mut items = self.vec(values.size_hint().0)?;
        for value in values {
            self.push(&mut items, value)?;
        }
        Ok(Val::List(items.into_bump_slice()))
    }

    /// Makes `entries` into a map. Of entries with equal keys, the last wins.
    pub(crate) fn map(
        &mut self,
        entries: ArenaVec<'a, map::Entry<'a>>,
    ) -> Result<&'a [map::Entry<'a>], Fault<'a>> {
        let rounds = entries.len().max(2).ilog2() as usize;
        self.meter.work(entries.iter().map(|entry| map::lookup_work(&entry.0) * rounds).sum())?;
        Ok(map::arrange(entries.into_bump_slice_mut()))
    }

    /// The number of characters in `text`, which is what Kubernetes charges a string by.
    #[inline]
    pub(crate) fn length(&mut self, text: &str) -> Result<usize, Fault<'a>> {
        self.meter.work(text.len() / 32)?;
        Ok(if text.is_ascii() { text.len() } else { text.chars().count() })
    }

    /// Charges for `passes` over `text`.
    #[inline]
    pub(crate) fn scan(&mut self, text: &str, passes: usize) -> Result<(), Fault<'a>> {
        let length = self.length(text)?;
        Ok(self.meter.traverse(length * passes)?)
    }

    /// An error with this cause, or the meter's error if the budget has no room for it.
    pub(crate) fn fault(&mut self, cause: Cause<'a>) -> Fault<'a> {
        self.keep(cause).unwrap_or_else(|exhausted| exhausted)
    }

    /// An error whose message is `template` filled with `values`. See [`Cause::Template`].
    pub(crate) fn error(&mut self, template: &'static str, values: &[Val<'a>]) -> Fault<'a> {
        self.fault_about(values, |values| Cause::Template(template, values))
    }

    /// An error whose cause refers to a copy of `values`.
    pub(crate) fn fault_about(
        &mut self,
        values: &[Val<'a>],
        cause: impl FnOnce(&'a [Val<'a>]) -> Cause<'a>,
    ) -> Fault<'a> {
        match self.meter.allocate(size_of_val(values)) {
            Ok(()) => self.fault(cause(self.arena.alloc_slice_copy(values))),
            Err(exhausted) => exhausted.into(),
        }
    }
}
