//! Sorting, for `sort` and `sortBy`.

use std::{cmp::Ordering, mem::discriminant};

use usher_eval::value::Val;

use super::{Cause, Context, ValResult, compare};

/// Sorts `items` by the key at the same index. Items with equal keys keep their order.
pub(crate) fn sort_by_keys<'a>(
    cx: &mut Context<'a>,
    items: &[Val<'a>],
    keys: &[Val<'a>],
) -> ValResult<'a> {
    let Some(first) = keys.first() else { return Ok(Val::List(&[])) };
    let rounds = keys.len().ilog2() as usize + 1;
    cx.meter.work(keys.iter().map(|key| (4 + key.text_len() / 64) * rounds).sum())?;
    if !compare::is_ordered_type(first) {
        return Err(&Cause::Text("list elements must be comparable"));
    }
    if keys.iter().any(|key| discriminant(key) != discriminant(first)) {
        return Err(&Cause::Text("list elements must have the same type"));
    }
    let mut pairs = cx.vec(keys.len())?;
    pairs.extend(keys.iter().zip(items));
    pairs.sort_by(|a, b| total_order(a.0, b.0));
    cx.list(pairs.iter().map(|pair| *pair.1))
}

/// The order of two keys, with NaN last, since `sort_by` may panic on an order that is not total.
fn total_order(a: &Val, b: &Val) -> Ordering {
    let is_nan = |key: &Val| matches!(key, Val::Double(value) if value.is_nan());
    compare::order(a, b).unwrap_or_else(|_| is_nan(a).cmp(&is_nan(b)))
}
