//! Visiting what a collection holds, as `collection[key]` does with an unbound key.

use std::{iter::Enumerate, slice};

use usher_eval::CostMeter;

use super::{Entries, Entry, Halt, Items, Value};

/// An iterator over a collection's keys and values, in order. A set's element is its own key.
pub(crate) enum Children<'a> {
    Array(Enumerate<Items<'a>>),
    Object(Entries<'a>),
    Set(slice::Iter<'a, Value<'a>>),
}

impl<'a> Value<'a> {
    /// What this value holds, or `None` if it is a scalar.
    #[inline]
    pub(crate) fn children(self, meter: &mut CostMeter) -> Result<Option<Children<'a>>, Halt> {
        Ok(match (self, self.as_object()) {
            (Value::Set(elements), _) => Some(Children::Set(elements.iter())),
            (_, Some(object)) => Some(Children::Object(object.sorted(meter)?)),
            _ => self.as_array().map(|array| Children::Array(array.iter().enumerate())),
        })
    }
}

impl<'a> Iterator for Children<'a> {
    type Item = Entry<'a>;

    #[inline]
    fn next(&mut self) -> Option<Entry<'a>> {
        match self {
            Children::Array(items) => items.next().map(|(at, item)| (Value::count(at), item)),
            Children::Object(entries) => entries.next(),
            Children::Set(elements) => elements.next().map(|element| (*element, *element)),
        }
    }
}
