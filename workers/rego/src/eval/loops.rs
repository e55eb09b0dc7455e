//! Loops over collections.

use super::machine::{Frame, Machine, Run};
use crate::{
    program::{Order, Slot, Step},
    value::Value,
};

/// Runs `body` with each key and value of a collection.
pub(super) struct Loop<'a> {
    /// The slot of the key. If it is also that of the value, it holds the key.
    pub(super) key: Slot,
    pub(super) value: Slot,
    pub(super) order: Order,
    pub(super) body: &'a [Step<'a>],
    pub(super) until: Until,
}

/// What ends a loop.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Until {
    Solution,
    /// An element for which the body has no solution, or that there is no collection.
    Failure,
}

impl<'a> Machine<'a> {
    /// Runs a loop over `of`, and tells whether it ended early.
    #[inline(never)]
    pub(super) fn each(&mut self, frame: Frame, of: Value<'a>, each: &Loop<'a>) -> Run<bool> {
        match of {
            Value::JsonArray(items) => self.each_item(frame, items.iter().map(Value::from), each),
            Value::Array(items) => self.each_item(frame, items.iter().copied(), each),
            Value::Set(elements) => {
                self.each_entry(frame, elements.iter().map(|it| (*it, *it)), each)
            }
            _ => match of.as_object() {
                Some(object) if each.order == Order::Any => {
                    self.each_entry(frame, object.unsorted(), each)
                }
                Some(object) => {
                    let entries = object.sorted(&mut self.cx.meter)?;
                    self.each_entry(frame, entries, each)
                }
                None => Ok(each.until == Until::Failure),
            },
        }
    }

    #[inline]
    fn each_item(
        &mut self,
        frame: Frame,
        items: impl Iterator<Item = Value<'a>>,
        each: &Loop<'a>,
    ) -> Run<bool> {
        self.each_entry(frame, items.enumerate().map(|(at, item)| (Value::count(at), item)), each)
    }

    #[inline]
    pub(super) fn each_entry(
        &mut self,
        frame: Frame,
        entries: impl Iterator<Item = (Value<'a>, Value<'a>)>,
        each: &Loop<'a>,
    ) -> Run<bool> {
        for (key, value) in entries {
            self.set(frame, each.value, value);
            self.set(frame, each.key, key);
            if self.run(frame, each.body)? == (each.until == Until::Solution) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
