//! Functions that tell a value's type or change it, and the two that do nothing.

use super::table::{Builtin, general, unary};
use crate::{
    runtime::{Context, Fault, ValueResult},
    value::{Type, Value},
};

pub(super) static FUNCTIONS: &[Builtin] = &[
    unary("type_name", |_, value| Ok(Value::String(value.type_of().name()))),
    unary("is_null", |_, value| is(value, Type::Null)),
    unary("is_boolean", |_, value| is(value, Type::Boolean)),
    unary("is_number", |_, value| is(value, Type::Number)),
    unary("is_string", |_, value| is(value, Type::String)),
    unary("is_array", |_, value| is(value, Type::Array)),
    unary("is_object", |_, value| is(value, Type::Object)),
    unary("is_set", |_, value| is(value, Type::Set)),
    unary("to_number", to_number),
    unary("cast_null", |_, value| only(value, Type::Null)).v0_only(),
    unary("cast_boolean", |_, value| only(value, Type::Boolean)).v0_only(),
    unary("cast_string", |_, value| only(value, Type::String)).v0_only(),
    unary("cast_object", |_, value| only(value, Type::Object)).v0_only(),
    unary("cast_array", |_, value| Ok(value.sequence_operand(1)?.into())).v0_only(),
    unary("cast_set", |cx, value| Ok(cx.set_of(value.sequence_operand(1)?.iter())?)).v0_only(),
    general("print", None, |_, _| Ok(Value::Bool(true))),
    unary("trace", |_, note| note.string_operand(1).map(|_| Value::Bool(true))),
];

const NOT_A_NUMBER: Fault = Fault::Failed("the string is not a number");

fn is(value: Value, wanted: Type) -> ValueResult {
    Ok(Value::Bool(value.type_of() == wanted))
}

fn only(value: Value, wanted: Type) -> ValueResult {
    if value.type_of() == wanted { Ok(value) } else { Err(value.mistyped(1, wanted.name())) }
}

fn to_number<'a>(cx: &mut Context<'a>, value: Value<'a>) -> ValueResult<'a> {
    match value {
        Value::Null => Ok(Value::Int(0)),
        Value::Bool(value) => Ok(Value::Int(value.into())),
        Value::String(_) => {
            let text = value.parsed_operand(cx, 1)?;
            text.parse().map(Value::Int).or_else(|_| parse_float(cx, text))
        }
        _ if value.as_number().is_some() => Ok(value),
        _ => Err(value.mistyped(1, "one of {null, boolean, number, string}")),
    }
}

/// Reads what Go's `ParseFloat` takes, and writes it in JSON's syntax.
fn parse_float<'a>(cx: &mut Context<'a>, text: &str) -> ValueResult<'a> {
    cx.meter.work(40 + text.len())?;
    let sign = if text.starts_with('-') { "-" } else { "" };
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let bare = text.trim_start_matches(['+', '-']);
    if ["inf", "infinity", "nan"].iter().any(|word| bare.eq_ignore_ascii_case(word)) {
        return Err(Fault::Operand(1, "must be valid number string"));
    }
    let is_digit = |c: char| c.is_ascii_digit();
    let mut sides = unsigned.split('_').zip(unsigned.split('_').skip(1));
    if bare != unsigned || !sides.all(|(a, b)| a.ends_with(is_digit) && b.starts_with(is_digit)) {
        return Err(NOT_A_NUMBER);
    }
    let plain = unsigned.replace('_', "");
    if let Some(size) = hexadecimal_float(&plain.to_ascii_lowercase()) {
        return Ok(Value::Double(if sign.is_empty() { size } else { -size }));
    }
    plain.parse::<f64>().ok().filter(|size| size.is_finite()).ok_or(NOT_A_NUMBER)?;
    let end = plain.find(|c| !is_digit(c)).unwrap_or(plain.len());
    let (whole, rest) = plain.split_at_checked(end).unwrap_or_default();
    let whole = Some(whole.trim_start_matches('0')).filter(|it| !it.is_empty()).unwrap_or("0");
    let (point, rest) = match rest.strip_prefix('.') {
        Some(after) if !after.starts_with(is_digit) => (".0", after),
        _ => ("", rest),
    };
    Ok(cx.number(&format!("{sign}{whole}{point}{rest}"))?)
}

/// The value of a text such as `0x1.8p3`.
fn hexadecimal_float(text: &str) -> Option<f64> {
    let (mantissa, exponent) = text.strip_prefix("0x")?.split_once('p')?;
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = u128::from_str_radix(&[whole, fraction].concat(), 16).ok();
    let digits = digits.filter(|_| !mantissa.contains('+'))?;
    let exponent = exponent.parse::<f64>().ok().filter(|_| exponent.parse::<i32>().is_ok())?;
    Some(digits as f64 * (exponent - 4.0 * fraction.len() as f64).exp2())
        .filter(|it| it.is_finite())
}
