//! Kubernetes' list functions, and cel-go's sets.

use std::cmp::Ordering;

use usher_eval::value::Val;

use super::{
    Function, function,
    operators::{add, list_contains},
};
use crate::runtime::{Context, Fault, NO_OVERLOAD, ValResult, compare};

const EXTREME: &[&str] =
    &["list<#>.() -> # for int uint double bool duration timestamp string bytes"];
const POSITION: &[&str] = &["list<A>.(A) -> int"];
const OF_SETS: &[&str] = &["(list<A>, list<A>) -> bool"];

pub(super) static FUNCTIONS: &[Function] = &[
    function(
        "isSorted",
        &["list<#>.() -> bool for int uint double bool duration timestamp string bytes"],
        is_sorted,
    ),
    function("sum", &["list<int>.() -> int"], |cx, args| sum(cx, args, Val::Int(0))),
    function("sum", &["list<uint>.() -> uint"], |cx, args| sum(cx, args, Val::Uint(0))),
    function("sum", &["list<double>.() -> double"], |cx, args| sum(cx, args, Val::Double(0.0))),
    function("sum", &["list<duration>.() -> duration"], |cx, args| sum(cx, args, Val::Duration(0))),
    function("min", EXTREME, |cx, args| extreme(cx, args, "min", Ordering::Greater)),
    function("max", EXTREME, |cx, args| extreme(cx, args, "max", Ordering::Less)),
    function("indexOf", POSITION, |cx, args| position(cx, args, false)),
    function("lastIndexOf", POSITION, |cx, args| position(cx, args, true)),
    function("sets.contains", OF_SETS, |cx, args| {
        let (all, some) = sets(cx, args)?;
        Ok(Val::Bool(!any(cx, some, all, false)?))
    }),
    function("sets.intersects", OF_SETS, |cx, args| {
        let (a, b) = sets(cx, args)?;
        any(cx, a, b, true).map(Val::Bool)
    }),
    function("sets.equivalent", OF_SETS, |cx, args| {
        let (a, b) = sets(cx, args)?;
        Ok(Val::Bool(!any(cx, a, b, false)? && !any(cx, b, a, false)?))
    }),
];

/// What Kubernetes has added since 1.34.
pub(super) static NEWER: &[Function] = &[function("includes", &["dyn.(dyn) -> bool"], includes)];

type Items<'a> = &'a [Val<'a>];

fn comparable<'a>(cx: &mut Context<'a>, args: &[Val<'a>]) -> Result<Items<'a>, Fault<'a>> {
    let [Val::List(items)] = *args else { return Err(NO_OVERLOAD) };
    cx.meter.work(items.iter().map(|item| 2 + item.text_len() / 64).sum())?;
    if items.iter().all(compare::is_ordered_type) { Ok(items) } else { Err(NO_OVERLOAD) }
}

/// Whether `a` compares to `b` as `order`. It is false for items that cannot be compared, which
/// Kubernetes passes over.
fn compares_as(a: &Val, order: Ordering, b: &Val) -> bool {
    compare::order(a, b).is_ok_and(|found| found == order)
}

fn is_sorted<'a>(cx: &mut Context<'a>, args: &[Val<'a>]) -> ValResult<'a> {
    Ok(Val::Bool(comparable(cx, args)?.is_sorted_by(|a, b| !compares_as(a, Ordering::Greater, b))))
}

fn extreme<'a>(
    cx: &mut Context<'a>,
    args: &[Val<'a>],
    name: &'static str,
    worse: Ordering,
) -> ValResult<'a> {
    let items = comparable(cx, args)?.iter();
    let best = items.reduce(|best, next| if compares_as(best, worse, next) { next } else { best });
    best.copied().ok_or_else(|| cx.error("{} called on empty list", &[Val::Str(name)]))
}

fn sum<'a>(cx: &mut Context<'a>, args: &[Val<'a>], zero: Val<'a>) -> ValResult<'a> {
    let [Val::List(items)] = *args else { return Err(NO_OVERLOAD) };
    items.iter().try_fold(zero, |total, item| {
        cx.meter.charge(1)?;
        add(cx, &[total, *item])
    })
}

fn position<'a>(cx: &mut Context<'a>, args: &[Val<'a>], last: bool) -> ValResult<'a> {
    let [Val::List(items), wanted] = *args else { return Err(NO_OVERLOAD) };
    let mut candidates = items.iter().enumerate();
    while let Some((at, item)) = if last { candidates.next_back() } else { candidates.next() } {
        if compare::equal(&mut cx.meter, item, &wanted)? {
            return Ok(Val::Int(at as i64));
        }
    }
    Ok(Val::Int(-1))
}

/// Whether a list has the value as an item, or any other target equals it.
fn includes<'a>(cx: &mut Context<'a>, args: &[Val<'a>]) -> ValResult<'a> {
    match *args {
        [Val::List(items), wanted] => {
            cx.meter.charge(items.len())?;
            list_contains(cx, items, &wanted).map(Val::Bool)
        }
        [target, wanted] => compare::equal(&mut cx.meter, &target, &wanted).map(Val::Bool),
        _ => Err(NO_OVERLOAD),
    }
}

fn sets<'a>(cx: &mut Context<'a>, args: &[Val<'a>]) -> Result<(Items<'a>, Items<'a>), Fault<'a>> {
    let [Val::List(a), Val::List(b)] = *args else { return Err(NO_OVERLOAD) };
    cx.meter.charge(a.len().saturating_mul(b.len()))?;
    Ok((a, b))
}

/// Whether any of `items` is in `set` or, if `inside` is false, is not in `set`.
fn any<'a>(
    cx: &mut Context<'a>,
    items: Items<'a>,
    set: Items<'a>,
    inside: bool,
) -> Result<bool, Fault<'a>> {
    for item in items {
        cx.meter.work(1)?;
        if list_contains(cx, set, item)? == inside {
            return Ok(true);
        }
    }
    Ok(false)
}
