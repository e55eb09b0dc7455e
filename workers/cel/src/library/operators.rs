//! CEL's operators, and `size`.

use std::cmp::Ordering;

use usher_eval::value::{Val, map};

use super::{Function, function, special_form};
use crate::runtime::{Cause, Context, Fault, NO_OVERLOAD, ValResult, compare};

pub(super) const OVERFLOW: Fault<'static> = &Cause::Text("integer overflow");
const UNSIGNED_OVERFLOW: Fault<'static> = &Cause::Text("unsigned integer overflow");

const ORDERED: &[&str] = &[
    "(#, #) -> bool for bool int uint double string bytes timestamp duration",
    "(int, #) -> bool for uint double",
    "(uint, #) -> bool for int double",
    "(double, #) -> bool for int uint",
];

pub(super) static FUNCTIONS: &[Function] = &[
    special_form("_&&_", &["(bool, bool) -> bool"]),
    special_form("_||_", &["(bool, bool) -> bool"]),
    special_form("!_", &["(bool) -> bool"]),
    special_form("_?_:_", &["(bool, A, A) -> A"]),
    special_form("_==_", &["(A, A) -> bool"]),
    special_form("_!=_", &["(A, A) -> bool"]),
    special_form("_[_]", &["(list<A>, int) -> A", "(map<A, B>, A) -> B"]),
    function("_<_", ORDERED, |cx, args| ordered(cx, args, Ordering::is_lt)),
    function("_<=_", ORDERED, |cx, args| ordered(cx, args, Ordering::is_le)),
    function("_>_", ORDERED, |cx, args| ordered(cx, args, Ordering::is_gt)),
    function("_>=_", ORDERED, |cx, args| ordered(cx, args, Ordering::is_ge)),
    function("_+_", &["(#, #) -> # for int uint double string bytes duration list<A>"], add),
    function("_-_", &["(#, #) -> # for int uint double duration"], subtract),
    function("_*_", &["(#, #) -> # for int uint double"], multiply),
    function("_/_", &["(#, #) -> # for int uint double"], divide),
    function("_%_", &["(#, #) -> # for int uint"], remainder),
    function("-_", &["(#) -> # for int double"], negate),
    function("@in", &["(A, list<A>) -> bool", "(A, map<A, B>) -> bool"], is_in),
    function(
        "size",
        &[
            "(#) -> int for string bytes list<A> map<A,B>",
            "#.() -> int for string bytes list<A> map<A,B>",
        ],
        size,
    ),
];

fn ordered<'a>(
    cx: &mut Context<'a>,
    args: &[Val<'a>],
    holds: fn(Ordering) -> bool,
) -> ValResult<'a> {
    let [a, b] = args else { return Err(NO_OVERLOAD) };
    cx.meter.work(a.text_len().min(b.text_len()) / 64)?;
    Ok(Val::Bool(holds(compare::order(a, b)?)))
}

pub(super) fn add<'a>(cx: &mut Context<'a>, args: &[Val<'a>]) -> ValResult<'a> {
    match *args {
        [Val::Int(a), Val::Int(b)] => a.checked_add(b).map(Val::Int).ok_or(OVERFLOW),
        [Val::Uint(a), Val::Uint(b)] => a.checked_add(b).map(Val::Uint).ok_or(UNSIGNED_OVERFLOW),
        [Val::Double(a), Val::Double(b)] => Ok(Val::Double(a + b)),
        [Val::Duration(a), Val::Duration(b)] => a.checked_add(b).map(Val::Duration).ok_or(OVERFLOW),
        [Val::Str(a), Val::Str(b)] => {
            let length = cx.length(a)? + cx.length(b)?;
            cx.meter.traverse(length)?;
            let mut text = cx.text(a.len() + b.len())?;
            text.push_str(a);
            text.push_str(b);
            Ok(Val::Str(text.into_bump_str()))
        }
        [Val::Bytes(a), Val::Bytes(b)] => {
            cx.meter.traverse(a.len() + b.len())?;
            concatenate(cx, a, b).map(Val::Bytes)
        }
        [Val::List(a), Val::List(b)] => concatenate(cx, a, b).map(Val::List),
        _ => Err(NO_OVERLOAD),
    }
}

fn concatenate<'a, T: Copy>(
    cx: &mut Context<'a>,
    a: &'a [T],
    b: &'a [T],
) -> Result<&'a [T], Fault<'a>> {
    if a.is_empty() || b.is_empty() {
        return Ok(if a.is_empty() { b } else { a });
    }
    let mut both = cx.vec(a.len() + b.len())?;
    both.extend_from_slice_copy(a);
    both.extend_from_slice_copy(b);
    Ok(both.into_bump_slice())
}

fn subtract<'a>(_: &mut Context<'a>, args: &[Val<'a>]) -> ValResult<'a> {
    match *args {
        [Val::Int(a), Val::Int(b)] => a.checked_sub(b).map(Val::Int).ok_or(OVERFLOW),
        [Val::Uint(a), Val::Uint(b)] => a.checked_sub(b).map(Val::Uint).ok_or(UNSIGNED_OVERFLOW),
        [Val::Double(a), Val::Double(b)] => Ok(Val::Double(a - b)),
        [Val::Duration(a), Val::Duration(b)] => a.checked_sub(b).map(Val::Duration).ok_or(OVERFLOW),
        _ => Err(NO_OVERLOAD),
    }
}

fn multiply<'a>(_: &mut Context<'a>, args: &[Val<'a>]) -> ValResult<'a> {
    match *args {
        [Val::Int(a), Val::Int(b)] => a.checked_mul(b).map(Val::Int).ok_or(OVERFLOW),
        [Val::Uint(a), Val::Uint(b)] => a.checked_mul(b).map(Val::Uint).ok_or(UNSIGNED_OVERFLOW),
        [Val::Double(a), Val::Double(b)] => Ok(Val::Double(a * b)),
        _ => Err(NO_OVERLOAD),
    }
}

fn divide<'a>(_: &mut Context<'a>, args: &[Val<'a>]) -> ValResult<'a> {
    match *args {
        [Val::Int(_), Val::Int(0)] | [Val::Uint(_), Val::Uint(0)] => {
            Err(&Cause::Text("division by zero"))
        }
        [Val::Int(a), Val::Int(b)] => a.checked_div(b).map(Val::Int).ok_or(OVERFLOW),
        [Val::Uint(a), Val::Uint(b)] => Ok(Val::Uint(a / b)),
        [Val::Double(a), Val::Double(b)] => Ok(Val::Double(a / b)),
        _ => Err(NO_OVERLOAD),
    }
}

fn remainder<'a>(_: &mut Context<'a>, args: &[Val<'a>]) -> ValResult<'a> {
    match *args {
        [Val::Int(_), Val::Int(0)] | [Val::Uint(_), Val::Uint(0)] => {
            Err(&Cause::Text("modulus by zero"))
        }
        [Val::Int(a), Val::Int(b)] => a.checked_rem(b).map(Val::Int).ok_or(OVERFLOW),
        [Val::Uint(a), Val::Uint(b)] => Ok(Val::Uint(a % b)),
        _ => Err(NO_OVERLOAD),
    }
}

fn negate<'a>(_: &mut Context<'a>, args: &[Val<'a>]) -> ValResult<'a> {
    match *args {
        [Val::Int(value)] => value.checked_neg().map(Val::Int).ok_or(OVERFLOW),
        [Val::Double(value)] => Ok(Val::Double(-value)),
        [Val::Duration(nanos)] => nanos.checked_neg().map(Val::Duration).ok_or(OVERFLOW),
        _ => Err(NO_OVERLOAD),
    }
}

fn is_in<'a>(cx: &mut Context<'a>, args: &[Val<'a>]) -> ValResult<'a> {
    match args {
        // Only work is charged: in cel-go a list that is constant or `dyn` costs nothing to search.
        [wanted, Val::List(items)] => list_contains(cx, items, wanted).map(Val::Bool),
        [key, Val::Map(entries)] => {
            cx.meter.work(map::lookup_work(key))?;
            Ok(Val::Bool(map::get(entries, key).is_some()))
        }
        _ => Err(NO_OVERLOAD),
    }
}

pub(super) fn list_contains<'a>(
    cx: &mut Context<'a>,
    items: &[Val<'a>],
    wanted: &Val<'a>,
) -> Result<bool, Fault<'a>> {
    for item in items {
        if compare::equal(&mut cx.meter, wanted, item)? {
            return Ok(true);
        }
    }
    Ok(false)
}

fn size<'a>(cx: &mut Context<'a>, args: &[Val<'a>]) -> ValResult<'a> {
    Ok(Val::Int(match *args {
        [Val::Str(text)] => cx.length(text)?,
        [Val::Bytes(bytes)] => bytes.len(),
        [Val::List(items)] => items.len(),
        [Val::Map(entries)] => entries.len(),
        _ => return Err(NO_OVERLOAD),
    } as i64))
}
