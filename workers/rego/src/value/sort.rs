//! A stable sort that can stop when the budget runs out, which the standard library's cannot.

use std::cmp::Ordering;

use usher_eval::CostMeter;

use super::Halt;

/// The most items that are sorted by insertion, which needs no memory.
const SMALL: usize = 12;

/// Sorts `items` by `order`, which must charge for each comparison.
pub(crate) fn sort<T: Copy>(
    meter: &mut CostMeter,
    items: &mut [T],
    order: impl Fn(&mut CostMeter, &T, &T) -> Result<Ordering, Halt> + Copy,
) -> Result<(), Halt> {
    if items.len() > SMALL {
        meter.check_room(size_of_val(items))?;
    }
    merge_sort(meter, items, &mut Vec::new(), order)
}

fn merge_sort<T: Copy>(
    meter: &mut CostMeter,
    items: &mut [T],
    scratch: &mut Vec<T>,
    order: impl Fn(&mut CostMeter, &T, &T) -> Result<Ordering, Halt> + Copy,
) -> Result<(), Halt> {
    let is_after = |meter: &mut CostMeter, a: Option<&T>, b: Option<&T>| match a.zip(b) {
        Some((a, b)) => order(meter, a, b).map(Ordering::is_gt),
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
    merge_sort(meter, left, scratch, order)?;
    merge_sort(meter, right, scratch, order)?;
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
