//! Sorting values, and so making sets and objects of them.

use usher_eval::CostMeter;

use super::{ArenaVec, Context};
use crate::value::{Entry, Halt, Value, compare, equal};

/// The most items that are sorted by insertion, which needs no memory.
const SMALL: usize = 12;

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

    /// Sorts `items` by their keys. Items with equal keys keep their order.
    pub(crate) fn sort<T: Copy>(
        &mut self,
        items: &mut [T],
        key: impl Fn(&T) -> Value<'a> + Copy,
    ) -> Result<(), Halt> {
        if items.len() > SMALL {
            self.meter.allocate(size_of_val(items) / 2)?;
        }
        merge_sort(&mut self.meter, items, &mut Vec::new(), key)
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

/// The standard library's sorts cannot stop when a comparison runs out of budget.
fn merge_sort<'a, T: Copy>(
    meter: &mut CostMeter,
    items: &mut [T],
    scratch: &mut Vec<T>,
    key: impl Fn(&T) -> Value<'a> + Copy,
) -> Result<(), Halt> {
    let is_after = |meter: &mut CostMeter, a: Option<&T>, b: Option<&T>| match a.zip(b) {
        Some((a, b)) => compare(meter, key(a), key(b)).map(|order| order.is_gt()),
        None => Ok(false),
    };
    if items.len() <= SMALL {
        for mut at in 1..items.len() {
            while at > 0 && is_after(meter, items.get(at - 1), items.get(at))? {
                items.swap(at - 1, at);
                at -= 1;
            }
        }
        return Ok(());
    }
    let (left, right) = items.split_at_mut(items.len() / 2);
    merge_sort(meter, left, scratch, key)?;
    merge_sort(meter, right, scratch, key)?;
    if !is_after(meter, left.last(), right.first())? {
        return Ok(());
    }
    scratch.clear();
    scratch.extend_from_slice(left);
    let mut next_right = left.len();
    let mut next_free = 0;
    for item in scratch.iter() {
        while is_after(meter, Some(item), items.get(next_right))? {
            items.swap(next_free, next_right);
            next_right += 1;
            next_free += 1;
        }
        if let Some(free) = items.get_mut(next_free) {
            *free = *item;
        }
        next_free += 1;
    }
    Ok(())
}
