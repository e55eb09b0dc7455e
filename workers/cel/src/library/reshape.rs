//! Version 3 of cel-go's lists extension.

use bumpalo::collections::Vec as ArenaVec;
use usher_eval::value::{MAX_NESTING, Val};

use super::{Function, function, operators::list_contains};
use crate::runtime::{Cause, Context, Fault, NO_OVERLOAD, TOO_DEEP, ValResult, sort_by_keys};

pub(super) static FUNCTIONS: &[Function] = &[
    function("slice", &["list<A>.(int, int) -> list<A>"], slice),
    function("flatten", &["list<list<A>>.() -> list<A>", "list<dyn>.(int) -> list<dyn>"], flatten),
    function("distinct", &["list<A>.() -> list<A>"], distinct),
    function("reverse", &["list<A>.() -> list<A>"], |cx, args| {
        let [Val::List(items)] = *args else { return Err(NO_OVERLOAD) };
        cx.meter.charge(items.len())?;
        cx.list(items.iter().rev().copied())
    }),
    function("lists.range", &["(int) -> list<int>"], |cx, args| {
        let [Val::Int(end)] = *args else { return Err(NO_OVERLOAD) };
        cx.meter.charge(usize::try_from(end).unwrap_or(0))?;
        cx.list((0..end).map(Val::Int))
    }),
    function(
        "sort",
        &["list<#>.() -> list<#> for int uint double bool duration timestamp string bytes"],
        |cx, args| {
            let [Val::List(items)] = *args else { return Err(NO_OVERLOAD) };
            sort_by_keys(cx, items, items)
        },
    ),
];

fn slice<'a>(cx: &mut Context<'a>, args: &[Val<'a>]) -> ValResult<'a> {
    let [Val::List(items), from @ Val::Int(start), to @ Val::Int(end)] = *args else {
        return Err(NO_OVERLOAD);
    };
    let template = match (usize::try_from(start), usize::try_from(end)) {
        (Ok(start), Ok(end)) => match items.get(start..end) {
            Some(part) => return Ok(Val::List(part)),
            None if start <= end => "cannot slice({}, {}), list is length {}",
            None => "cannot slice({}, {}), start index must be less than or equal to end index",
        },
        _ => "cannot slice({}, {}), negative indexes not supported",
    };
    Err(cx.error(template, &[from, to, Val::Int(items.len() as i64)]))
}

fn flatten<'a>(cx: &mut Context<'a>, args: &[Val<'a>]) -> ValResult<'a> {
    let (items, levels) = match *args {
        [Val::List(items)] => (items, 1),
        [Val::List(items), Val::Int(levels)] => (items, levels),
        _ => return Err(NO_OVERLOAD),
    };
    let levels = usize::try_from(levels).map_err(|_| &Cause::Text("level must be non-negative"))?;
    let mut flat = cx.vec(items.len())?;
    gather(cx, &mut flat, items, 0, levels)?;
    Ok(Val::List(flat.into_bump_slice()))
}

fn gather<'a>(
    cx: &mut Context<'a>,
    flat: &mut ArenaVec<'a, Val<'a>>,
    items: &[Val<'a>],
    depth: usize,
    levels: usize,
) -> Result<(), Fault<'a>> {
    cx.meter.work(1 + items.len())?;
    items.iter().try_for_each(|item| match item {
        _ if depth > MAX_NESTING => Err(TOO_DEEP),
        Val::List(inner) if depth < levels => gather(cx, flat, inner, depth + 1, levels),
        _ => cx.push(flat, *item),
    })
}

fn distinct<'a>(cx: &mut Context<'a>, args: &[Val<'a>]) -> ValResult<'a> {
    let [Val::List(items)] = *args else { return Err(NO_OVERLOAD) };
    cx.meter.charge(items.len())?;
    let mut kept = cx.vec(items.len())?;
    for item in items {
        if !list_contains(cx, &kept, item)? {
            kept.push(*item);
        }
    }
    Ok(Val::List(kept.into_bump_slice()))
}
