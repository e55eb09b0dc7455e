//! cel-go's math extension, and Kyverno's `math.round` to a number of places.

use std::cmp::Ordering;

use usher_eval::value::Val;

use crate::{
    library::{Function, function, operators::OVERFLOW},
    runtime::{Cause, Context, NO_OVERLOAD, ValResult, compare},
};

const ROUNDING: &[&str] = &["(double) -> double"];
const TEST: &[&str] = &["(double) -> bool"];
const OF_NUMBER: &[&str] = &["(#) -> # for int uint double"];
const BITWISE: &[&str] = &["(#, #) -> # for int uint"];
const SHIFT: &[&str] = &["(#, int) -> # for int uint"];
/// The compiler makes a list of three or more arguments.
const EXTREME: &[&str] = &[
    "(#) -> # for int uint double",
    "(list<#>) -> # for int uint double",
    "(#, #) -> # for int uint double",
    "(int, #) -> dyn for uint double",
    "(uint, #) -> dyn for int double",
    "(double, #) -> dyn for int uint",
];

pub(in crate::library) static FUNCTIONS: &[Function] = &[
    function("math.greatest", EXTREME, |cx, args| extreme(cx, args, Ordering::Greater)),
    function("math.least", EXTREME, |cx, args| extreme(cx, args, Ordering::Less)),
    function("math.ceil", ROUNDING, |_, args| of_double(args, |x| Val::Double(x.ceil()))),
    function("math.floor", ROUNDING, |_, args| of_double(args, |x| Val::Double(x.floor()))),
    function("math.trunc", ROUNDING, |_, args| of_double(args, |x| Val::Double(x.trunc()))),
    function("math.round", &["(double) -> double", "(double, int) -> double"], round),
    function("math.isInf", TEST, |_, args| of_double(args, |x| Val::Bool(x.is_infinite()))),
    function("math.isNaN", TEST, |_, args| of_double(args, |x| Val::Bool(x.is_nan()))),
    function("math.isFinite", TEST, |_, args| of_double(args, |x| Val::Bool(x.is_finite()))),
    function("math.abs", OF_NUMBER, |_, args| match *args {
        [Val::Int(x)] => x.checked_abs().map(Val::Int).ok_or(OVERFLOW),
        [Val::Uint(x)] => Ok(Val::Uint(x)),
        _ => of_double(args, |x| Val::Double(x.abs())),
    }),
    function("math.sign", OF_NUMBER, |_, args| match *args {
        [Val::Int(x)] => Ok(Val::Int(x.signum())),
        [Val::Uint(x)] => Ok(Val::Uint(x.min(1))),
        _ => of_double(args, |x| Val::Double(if x == 0.0 { 0.0 } else { x.signum() })),
    }),
    function("math.sqrt", &["(#) -> double for int uint double"], |_, args| match *args {
        [Val::Int(x)] => Ok(Val::Double((x as f64).sqrt())),
        [Val::Uint(x)] => Ok(Val::Double((x as f64).sqrt())),
        _ => of_double(args, |x| Val::Double(x.sqrt())),
    }),
    function("math.bitAnd", BITWISE, |_, args| bitwise(args, |a, b| a & b)),
    function("math.bitOr", BITWISE, |_, args| bitwise(args, |a, b| a | b)),
    function("math.bitXor", BITWISE, |_, args| bitwise(args, |a, b| a ^ b)),
    function("math.bitNot", &["(#) -> # for int uint"], |_, args| match *args {
        [Val::Int(x)] => Ok(Val::Int(!x)),
        [Val::Uint(x)] => Ok(Val::Uint(!x)),
        _ => Err(NO_OVERLOAD),
    }),
    function("math.bitShiftLeft", SHIFT, |cx, args| {
        shift(cx, args, u64::checked_shl, "math.bitShiftLeft() negative offset: {}")
    }),
    function("math.bitShiftRight", SHIFT, |cx, args| {
        shift(cx, args, u64::checked_shr, "math.bitShiftRight() negative offset: {}")
    }),
];

fn of_double<'a>(args: &[Val<'a>], compute: fn(f64) -> Val<'static>) -> ValResult<'a> {
    if let [Val::Double(x)] = *args { Ok(compute(x)) } else { Err(NO_OVERLOAD) }
}

/// Rounds halves away from zero.
fn round<'a>(_: &mut Context<'a>, args: &[Val<'a>]) -> ValResult<'a> {
    let [Val::Double(x), Val::Int(places)] = *args else {
        return of_double(args, |x| Val::Double(x.round()));
    };
    let scale = 10_f64.powf(places as f64);
    Ok(Val::Double((x * scale).round() / scale))
}

/// The first of the numbers that no other is `beyond`. They are the arguments, or a list's items.
fn extreme<'a>(cx: &mut Context<'a>, args: &[Val<'a>], beyond: Ordering) -> ValResult<'a> {
    let numbers = if let [Val::List(items)] = *args { items } else { args };
    cx.meter.charge(numbers.len())?;
    let mut best = numbers.first().ok_or(match beyond {
        Ordering::Greater => &Cause::Text("math.@max(list) argument must not be empty"),
        _ => &Cause::Text("math.@min(list) argument must not be empty"),
    })?;
    if !numbers.iter().all(|it| matches!(it, Val::Int(_) | Val::Uint(_) | Val::Double(_))) {
        return Err(NO_OVERLOAD);
    }
    for number in numbers.iter().skip(1) {
        if compare::order(number, best)? == beyond {
            best = number;
        }
    }
    Ok(*best)
}

fn bitwise<'a>(args: &[Val<'a>], combine: fn(u64, u64) -> u64) -> ValResult<'a> {
    match *args {
        [Val::Int(a), Val::Int(b)] => Ok(Val::Int(combine(a as u64, b as u64) as i64)),
        [Val::Uint(a), Val::Uint(b)] => Ok(Val::Uint(combine(a, b))),
        _ => Err(NO_OVERLOAD),
    }
}

/// Shifts in zeros, also from the left of a negative int.
fn shift<'a>(
    cx: &mut Context<'a>,
    args: &[Val<'a>],
    shift_by: fn(u64, u32) -> Option<u64>,
    negative_offset: &'static str,
) -> ValResult<'a> {
    let [number, Val::Int(offset)] = *args else { return Err(NO_OVERLOAD) };
    if offset < 0 {
        return Err(cx.error(negative_offset, &[Val::Int(offset)]));
    }
    let shifted = |bits| shift_by(bits, offset.min(64) as u32).unwrap_or(0);
    match number {
        Val::Int(x) => Ok(Val::Int(shifted(x as u64) as i64)),
        Val::Uint(x) => Ok(Val::Uint(shifted(x))),
        _ => Err(NO_OVERLOAD),
    }
}
