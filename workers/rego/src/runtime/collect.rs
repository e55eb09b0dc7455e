//! Making sets and objects, which are kept in order.

use usher_eval::CostMeter;

use super::{ArenaVec, Context};
use crate::value::{Entry, Halt, Value, compare, equal, sort};

impl<'a> Context<'a> {
    /// The set of `elements`. Of equal elements, such as `1` and `1.0`, the first stays.
    #[inline]
    pub(crate) fn set(&mut self, mut elements: ArenaVec<'a, Value<'a>>) -> Result<Value<'a>, Halt> {
        self.arrange(&mut elements, |element| *element, |_, _, _| Ok(()))?;
        Ok(Value::Set(elements.into_bump_slice()))
    }

    /// The object of `entries`. Of entries with equal keys, the last one's value wins.
    #[inline]
    pub(crate) fn object(
        &mut self,
        mut entries: ArenaVec<'a, Entry<'a>>,
    ) -> Result<Value<'a>, Halt> {
        let merge = |_: &mut CostMeter, kept: &mut Entry<'a>, later: Entry<'a>| {
            kept.1 = later.1;
            Ok(())
        };
        self.arrange(&mut entries, |entry| entry.0, merge)?;
        Ok(Value::Object(entries.into_bump_slice()))
    }

    /// The object of `entries`, or `None` if they give one key two different values.
    pub(crate) fn object_without_conflicts(
        &mut self,
        mut entries: ArenaVec<'a, Entry<'a>>,
    ) -> Result<Option<Value<'a>>, Halt> {
        let mut agree = true;
        let merge = |meter: &mut CostMeter, kept: &mut Entry<'a>, later: Entry<'a>| {
            agree &= equal(meter, kept.1, later.1)?;
            Ok(())
        };
        self.arrange(&mut entries, |entry| entry.0, merge)?;
        Ok(agree.then(|| Value::Object(entries.into_bump_slice())))
    }

    /// The set of `elements`.
    pub(crate) fn set_of(
        &mut self,
        elements: impl IntoIterator<Item = Value<'a>>,
    ) -> Result<Value<'a>, Halt> {
        let elements = self.collect(elements)?;
        self.set(elements)
    }

    /// An object with these fields.
    pub(crate) fn record(
        &mut self,
        fields: impl IntoIterator<Item = (&'a str, Value<'a>)>,
    ) -> Result<Value<'a>, Halt> {
        let entries =
            self.collect(fields.into_iter().map(|(name, value)| (Value::String(name), value)))?;
        self.object(entries)
    }

    /// Sorts `items` by their keys. Items with equal keys keep their order.
    pub(crate) fn sort<T: Copy>(
        &mut self,
        items: &mut [T],
        key: impl Fn(&T) -> Value<'a> + Copy,
    ) -> Result<(), Halt> {
        sort(&mut self.meter, items, |meter, a, b| compare(meter, key(a), key(b)))
    }

    /// Sorts `items`, and merges each into the first that has an equal key.
    #[inline]
    fn arrange<T: Copy>(
        &mut self,
        items: &mut ArenaVec<'a, T>,
        key: impl Fn(&T) -> Value<'a> + Copy,
        mut merge: impl FnMut(&mut CostMeter, &mut T, T) -> Result<(), Halt>,
    ) -> Result<(), Halt> {
        if items.len() < 2 {
            return Ok(());
        }
        self.sort(items, key)?;
        let mut last = 0;
        for at in 1..items.len() {
            let Some(item) = items.get(at).copied() else { break };
            let Some([kept, next, ..]) = items.get_mut(last..) else { break };
            if equal(&mut self.meter, key(kept), key(&item))? {
                merge(&mut self.meter, kept, item)?;
            } else {
                *next = item;
                last += 1;
            }
        }
        items.truncate(last + 1);
        Ok(())
    }
}
