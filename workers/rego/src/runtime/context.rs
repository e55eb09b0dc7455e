//! Metered ways to build values. Each charges before it allocates.

use std::time::SystemTime;

use bumpalo::Bump;
pub(crate) use bumpalo::collections::Vec as ArenaVec;
use usher_eval::CostMeter;

use crate::value::{Halt, Text, Value};

/// What a built-in function may use.
pub(crate) struct Context<'a> {
    pub(crate) arena: &'a Bump,
    pub(crate) meter: CostMeter<'a>,
    /// The time that `time.now_ns` gives.
    pub(crate) now: SystemTime,
}

impl<'a> Context<'a> {
    #[inline]
    pub(crate) fn new(
        arena: &'a Bump,
        now: SystemTime,
        budget: u64,
        interrupt: &'a dyn Fn() -> bool,
    ) -> Self {
        Context { arena, meter: CostMeter::without_expression_limit(budget, interrupt), now }
    }

    /// Copies `text` into the arena.
    pub(crate) fn copy(&mut self, text: &str) -> Result<&'a str, Halt> {
        self.meter.allocate(text.len())?;
        Ok(self.arena.alloc_str(text))
    }

    /// A string that holds a copy of `text`.
    pub(crate) fn string(&mut self, text: &str) -> Result<Value<'a>, Halt> {
        self.copy(text).map(Value::String)
    }

    /// A string of formatted text.
    pub(crate) fn format(&mut self, arguments: std::fmt::Arguments) -> Result<Value<'a>, Halt> {
        let mut text = self.text();
        text.write_fmt(arguments)?;
        Ok(text.into_value())
    }

    /// A number that holds a copy of `text`, which must be in JSON's syntax.
    pub(crate) fn number(&mut self, text: &str) -> Result<Value<'a>, Halt> {
        match Value::number(text) {
            Value::Int(value) => Ok(Value::Int(value)),
            _ => self.copy(text).map(Value::Decimal),
        }
    }

    /// An empty string to write to.
    #[inline]
    pub(crate) fn text(&mut self) -> Text<'_, 'a, 'a> {
        Text::new(self.arena, &mut self.meter)
    }

    /// An empty vector, which only [`Context::push`] may grow past `capacity`.
    #[inline]
    pub(crate) fn vec<T>(&mut self, capacity: usize) -> Result<ArenaVec<'a, T>, Halt> {
        self.meter.allocate(capacity.saturating_mul(size_of::<T>()))?;
        Ok(ArenaVec::with_capacity_in(capacity, self.arena))
    }

    #[inline]
    pub(crate) fn push<T>(&mut self, items: &mut ArenaVec<'a, T>, item: T) -> Result<(), Halt> {
        if items.len() == items.capacity() {
            let more = items.len().max(4);
            self.meter.allocate((items.len() + more) * size_of::<T>())?;
            items.reserve_exact(more);
        }
        items.push(item);
        Ok(())
    }

    /// A vector of `items`. Only those that are kept are charged for.
    #[inline]
    pub(crate) fn collect<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
    ) -> Result<ArenaVec<'a, T>, Halt> {
        let items = items.into_iter();
        let mut collected = self.vec(items.size_hint().0)?;
        for item in items {
            self.push(&mut collected, item)?;
        }
        Ok(collected)
    }

    #[inline]
    pub(crate) fn array(
        &mut self,
        items: impl IntoIterator<Item = Value<'a>>,
    ) -> Result<Value<'a>, Halt> {
        Ok(Value::Array(self.collect(items)?.into_bump_slice()))
    }

    /// Charges for a quick pass over `text`, such as a search for a substring.
    #[inline]
    pub(crate) fn scan(&mut self, text: &str) -> Result<(), Halt> {
        Ok(self.meter.work(text.len() / 8)?)
    }
}
