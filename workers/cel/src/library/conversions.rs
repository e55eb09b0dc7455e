//! Conversions between CEL's basic types, in Go's formats.

use usher_eval::value::{Val, double_text, duration_text};

use super::{Function, function, operators::OVERFLOW, special_form};
use crate::runtime::{Cause, Context, Fault, NO_OVERLOAD, ValResult};

pub(super) static FUNCTIONS: &[Function] = &[
    special_form("dyn", &["(A) -> dyn"]),
    function("type", &["(A) -> type"], |_, args| {
        Ok(Val::Type(args.first().ok_or(NO_OVERLOAD)?.type_name()))
    }),
    function("bool", &["(#) -> bool for bool string"], to_bool),
    function("bytes", &["(#) -> bytes for bytes string"], to_bytes),
    function("int", &["(#) -> int for int uint double string timestamp duration"], to_int),
    function("uint", &["(#) -> uint for int uint double string"], to_uint),
    function("double", &["(#) -> double for int uint double string"], to_double),
    function(
        "string",
        &["(#) -> string for string bool int uint double bytes timestamp duration"],
        to_string,
    ),
];

const TWO_TO_63: f64 = i64::MAX as f64;

pub(super) fn unconvertible<'a>(cx: &mut Context<'a>, to: &'static str) -> Fault<'a> {
    cx.error("type conversion error from 'string' to '{}'", &[Val::Str(to)])
}

/// The only argument, with the work of parsing it paid for.
pub(super) fn operand<'a>(cx: &mut Context<'a>, args: &[Val<'a>]) -> ValResult<'a> {
    let [value] = args else { return Err(NO_OVERLOAD) };
    cx.meter.work(value.text_len() / 2)?;
    Ok(*value)
}

/// The only argument, if it is a string, with the cost of reading it paid.
pub(super) fn text_operand<'a>(
    cx: &mut Context<'a>,
    args: &[Val<'a>],
) -> Result<&'a str, Fault<'a>> {
    let Val::Str(text) = operand(cx, args)? else { return Err(NO_OVERLOAD) };
    cx.meter.work(8)?;
    cx.scan(text, 1).map(|()| text)
}

fn to_bool<'a>(cx: &mut Context<'a>, args: &[Val<'a>]) -> ValResult<'a> {
    match *args {
        [value @ Val::Bool(_)] => Ok(value),
        [Val::Str("1" | "t" | "T" | "true" | "True" | "TRUE")] => Ok(Val::Bool(true)),
        [Val::Str("0" | "f" | "F" | "false" | "False" | "FALSE")] => Ok(Val::Bool(false)),
        [Val::Str(_)] => Err(unconvertible(cx, "bool")),
        _ => Err(NO_OVERLOAD),
    }
}

fn to_bytes<'a>(cx: &mut Context<'a>, args: &[Val<'a>]) -> ValResult<'a> {
    match *args {
        [value @ Val::Bytes(_)] => Ok(value),
        [Val::Str(text)] => cx.scan(text, 1).map(|()| Val::Bytes(text.as_bytes())),
        _ => Err(NO_OVERLOAD),
    }
}

fn to_int<'a>(cx: &mut Context<'a>, args: &[Val<'a>]) -> ValResult<'a> {
    Ok(Val::Int(match operand(cx, args)? {
        Val::Int(value) | Val::Duration(value) => value,
        Val::Uint(value) => i64::try_from(value).map_err(|_| OVERFLOW)?,
        Val::Double(value) if value.abs() < TWO_TO_63 => value as i64,
        Val::Double(_) => return Err(OVERFLOW),
        Val::Str(text) => text.parse().map_err(|_| unconvertible(cx, "int"))?,
        Val::Timestamp(time) => time.seconds(),
        _ => return Err(NO_OVERLOAD),
    }))
}

fn to_uint<'a>(cx: &mut Context<'a>, args: &[Val<'a>]) -> ValResult<'a> {
    Ok(Val::Uint(match operand(cx, args)? {
        Val::Uint(value) => value,
        Val::Int(value) if value >= 0 => value.unsigned_abs(),
        Val::Double(value) if (0.0..2.0 * TWO_TO_63).contains(&value) => value as u64,
        Val::Int(_) | Val::Double(_) => return Err(&Cause::Text("unsigned integer overflow")),
        Val::Str(text) => {
            let parsed = text.parse().ok().filter(|_| !text.starts_with('+'));
            parsed.ok_or_else(|| unconvertible(cx, "uint"))?
        }
        _ => return Err(NO_OVERLOAD),
    }))
}

fn to_double<'a>(cx: &mut Context<'a>, args: &[Val<'a>]) -> ValResult<'a> {
    Ok(Val::Double(match operand(cx, args)? {
        Val::Double(value) => value,
        Val::Int(value) => value as f64,
        Val::Uint(value) => value as f64,
        Val::Str(text) => parse_double(text).ok_or_else(|| unconvertible(cx, "double"))?,
        _ => return Err(NO_OVERLOAD),
    }))
}

/// Parses a double as Go does. Unlike Rust, Go reads hexadecimal and `1_000`, and refuses a signed
/// NaN and an overflow.
fn parse_double(text: &str) -> Option<f64> {
    let is_hex = text.contains(['x', 'X']);
    let is_digit = |c: char| c.is_ascii_digit() || is_hex && "abcdefxABCDEFX".contains(c);
    let joins_digits = |(at, _)| {
        let (before, after) = text.split_at(at);
        before.ends_with(is_digit) && after.chars().nth(1).is_some_and(is_digit)
    };
    let text = &text.match_indices('_').all(joins_digits).then(|| text.replace('_', ""))?;
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let value = match unsigned.strip_prefix("0x").or(unsigned.strip_prefix("0X")) {
        Some(hex) => parse_hex(hex)? * if text.starts_with('-') { -1.0 } else { 1.0 },
        None => text.parse().ok()?,
    };
    let is_spelled_out = unsigned.starts_with(['i', 'I']) || text.starts_with(['n', 'N']);
    (value.is_finite() || is_spelled_out).then_some(value)
}

fn parse_hex(text: &str) -> Option<f64> {
    let (mantissa, exponent) = text.split_once(['p', 'P'])?;
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let mut digits = whole.chars().chain(fraction.chars()).map(|c| c.to_digit(16).map(f64::from));
    let first = digits.next()??;
    let value = digits.try_fold(first, |value, digit| Some(value * 16.0 + digit?))?;
    let exponent = f64::from(exponent.parse::<i32>().ok()?) - 4.0 * fraction.len() as f64;
    Some(value * exponent.exp2())
}

fn to_string<'a>(cx: &mut Context<'a>, args: &[Val<'a>]) -> ValResult<'a> {
    let text = match *args {
        [value @ Val::Str(_)] => return Ok(value),
        [Val::Bytes(bytes)] => {
            cx.meter.traverse(bytes.len())?;
            let invalid = &Cause::Text("invalid UTF-8 in bytes, cannot convert to string");
            return str::from_utf8(bytes).map(Val::Str).map_err(|_| invalid);
        }
        [Val::Bool(value)] => value.to_string(),
        [Val::Int(value)] => value.to_string(),
        [Val::Uint(value)] => value.to_string(),
        [Val::Double(value)] => double_text(value),
        [Val::Timestamp(time)] => time.to_string(),
        [Val::Duration(nanos)] => duration_text(nanos),
        _ => return Err(NO_OVERLOAD),
    };
    cx.meter.work(if let [Val::Double(_)] = args { 80 } else { 16 })?;
    cx.string(&text)
}
