//! Resource quantities, such as `500m` and `1.5Gi`.

use std::cmp::Ordering;

use usher_eval::value::{Quantity, Val};

use super::{Function, conversions::text_operand, function};
use crate::runtime::{Cause, Context, Fault, NO_OVERLOAD, ValResult};

const ARITHMETIC: &[&str] = &["Quantity.(#) -> Quantity for Quantity int"];
const TEST: &[&str] = &["Quantity.(Quantity) -> bool"];

pub(super) static FUNCTIONS: &[Function] = &[
    function("quantity", &["(string) -> Quantity"], |cx, args| {
        let parsed = Quantity::parse(text_operand(cx, args)?);
        let quantity = parsed.map_err(|why| cx.fault(Cause::Text(why)))?;
        cx.keep(quantity).map(Val::Quantity)
    }),
    function("isQuantity", &["(string) -> bool"], |cx, args| {
        Ok(Val::Bool(Quantity::parse(text_operand(cx, args)?).is_ok()))
    }),
    function("sign", &["(Quantity) -> int"], |_, args| Ok(Val::Int(only(args)?.sign()))),
    function("isInteger", &["Quantity.() -> bool"], |_, args| {
        Ok(Val::Bool(only(args)?.as_integer().is_some()))
    }),
    function("asInteger", &["Quantity.() -> int"], |_, args| {
        only(args)?
            .as_integer()
            .map(Val::Int)
            .ok_or(&Cause::Text("cannot convert value to integer"))
    }),
    function("asApproximateFloat", &["Quantity.() -> double"], |_, args| {
        Ok(Val::Double(only(args)?.as_double()))
    }),
    function("add", ARITHMETIC, |cx, args| add(cx, args, |term| term)),
    function("sub", ARITHMETIC, |cx, args| add(cx, args, Quantity::negated)),
    function("isLessThan", TEST, |_, args| Ok(Val::Bool(order(args)?.is_lt()))),
    function("isGreaterThan", TEST, |_, args| Ok(Val::Bool(order(args)?.is_gt()))),
    function("compareTo", &["Quantity.(Quantity) -> int"], |_, args| {
        Ok(Val::Int(order(args)? as i64))
    }),
];

fn only<'a>(args: &[Val<'a>]) -> Result<&'a Quantity, Fault<'a>> {
    if let [Val::Quantity(quantity)] = *args { Ok(quantity) } else { Err(NO_OVERLOAD) }
}

fn order(args: &[Val]) -> Result<Ordering, Fault<'static>> {
    if let [Val::Quantity(a), Val::Quantity(b)] = args {
        Ok(a.compare(b))
    } else {
        Err(NO_OVERLOAD)
    }
}

fn add<'a>(
    cx: &mut Context<'a>,
    args: &[Val<'a>],
    signed: fn(Quantity) -> Quantity,
) -> ValResult<'a> {
    let (a, b) = match *args {
        [Val::Quantity(a), Val::Quantity(b)] => (*a, *b),
        [Val::Quantity(a), Val::Int(b)] => (*a, Quantity::from(b)),
        _ => return Err(NO_OVERLOAD),
    };
    let sum = a.plus(signed(b)).ok_or(&Cause::Text("quantity has more than 38 digits"))?;
    cx.keep(sum).map(Val::Quantity)
}
