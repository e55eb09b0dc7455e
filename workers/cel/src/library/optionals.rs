//! Optional values.

use usher_eval::value::Val;

use super::{Function, function, special_form};
use crate::runtime::{Cause, Context, NO_OVERLOAD, ValResult};

pub(super) static FUNCTIONS: &[Function] = &[
    special_form(
        "_[_]",
        &["(optional<list<A>>, int) -> optional<A>", "(optional<map<A, B>>, A) -> optional<B>"],
    ),
    special_form(
        "_[?_]",
        &[
            "(#, int) -> optional<A> for list<A> optional<list<A>>",
            "(#, A) -> optional<B> for map<A,B> optional<map<A,B>>",
        ],
    ),
    special_form("or", &["optional<A>.(optional<A>) -> optional<A>"]),
    special_form("orValue", &["optional<A>.(A) -> A"]),
    function("optional.none", &["() -> optional<A>"], |_, _| Ok(Val::Optional(None))),
    function("optional.of", &["(A) -> optional<A>"], |cx, args| {
        cx.some(*args.first().ok_or(NO_OVERLOAD)?)
    }),
    function("optional.ofNonZeroValue", &["(A) -> optional<A>"], |cx, args| match args {
        [value] if !is_zero(value) => cx.some(*value),
        _ => Ok(Val::Optional(None)),
    }),
    function("hasValue", &["optional<A>.() -> bool"], |_, args| match args {
        [Val::Optional(value)] => Ok(Val::Bool(value.is_some())),
        _ => Err(NO_OVERLOAD),
    }),
    function("value", &["optional<A>.() -> A"], |_, args| match args {
        [Val::Optional(value)] => value.copied().ok_or(&Cause::Text("optional.none() dereference")),
        _ => Err(NO_OVERLOAD),
    }),
    function("first", &["list<A>.() -> optional<A>"], |_, args| match *args {
        [Val::List(items)] => Ok(Val::Optional(items.first())),
        _ => Err(NO_OVERLOAD),
    }),
    function("last", &["list<A>.() -> optional<A>"], |_, args| match *args {
        [Val::List(items)] => Ok(Val::Optional(items.last())),
        _ => Err(NO_OVERLOAD),
    }),
    function("optional.unwrap", &["(list<optional<A>>) -> list<A>"], present_values),
    function("unwrapOpt", &["list<optional<A>>.() -> list<A>"], present_values),
];

fn is_zero(value: &Val) -> bool {
    match *value {
        Val::Null | Val::Bool(false) | Val::Int(0) | Val::Uint(0) | Val::Duration(0) => true,
        Val::Str("") | Val::Bytes([]) | Val::List([]) | Val::Map([]) => true,
        Val::Double(value) => value == 0.0,
        Val::Struct(value) => value.fields.is_empty(),
        Val::Timestamp(time) => time.is_earliest(),
        _ => false,
    }
}

fn present_values<'a>(cx: &mut Context<'a>, args: &[Val<'a>]) -> ValResult<'a> {
    let [Val::List(items)] = *args else { return Err(NO_OVERLOAD) };
    let mut present = cx.vec(items.len())?;
    for item in items {
        let Val::Optional(value) = item else {
            return Err(cx.error("value {} is not optional", &[*item]));
        };
        present.extend(value.copied());
    }
    Ok(Val::List(present.into_bump_slice()))
}
