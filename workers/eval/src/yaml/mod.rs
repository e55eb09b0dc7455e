//! What YAML means to kubectl, OPA and Kyverno, which read YAML 1.1. This file has its scalars.

mod read;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Number, Value};

pub use read::{ReadError, read};

/// Why a YAML scalar has no value.
#[derive(Debug, thiserror::Error)]
pub enum ScalarError {
    #[error("{0} has no JSON form; quote it if it is text")]
    NoJsonForm(String),
    #[error("a !!binary value is not base64")]
    Binary,
    #[error("a key is empty or null")]
    NullKey,
    #[error("a key is a list or a map; is this an unrendered template?")]
    ComplexKey,
}

/// What the full name of each of YAML's own tags starts with.
pub const CORE_TAGS: &str = "tag:yaml.org,2002:";

/// A scalar's value. `tag` is the full name of its tag.
pub fn typed(text: &str, is_plain: bool, tag: Option<&str>) -> Result<Value, ScalarError> {
    let Some(tag) = tag else {
        return if is_plain { resolve(text) } else { Ok(text.into()) };
    };
    match tag.strip_prefix(CORE_TAGS) {
        Some("binary") => {
            let bytes = BASE64_STANDARD.decode(text.split_whitespace().collect::<String>());
            let bytes = bytes.map_err(|_| ScalarError::Binary)?;
            Ok(String::from_utf8_lossy(&bytes).into())
        }
        Some("int" | "float" | "bool" | "null") => resolve(text),
        _ => Ok(text.into()),
    }
}

/// The text that a plain key has in JSON, if it is a number with a point or an exponent. kubectl
/// writes it with 32 bits' precision.
pub fn float_key(text: &str) -> Option<String> {
    let is_float = integer(&text.replace('_', "")).is_none();
    let value = number(text).filter(|_| is_float)?.as_f64()? as f32;
    let scientific = format!("{value:e}");
    let (digits, exponent) = scientific.split_once('e')?;
    Some(match exponent.parse::<i32>().ok()? {
        -4..6 => value.to_string(),
        exponent => format!("{digits}e{exponent:+03}"),
    })
}

/// The text that any other key has in JSON.
pub fn key_text(key: Value) -> Result<String, ScalarError> {
    match key {
        Value::String(text) => Ok(text),
        Value::Bool(_) | Value::Number(_) => Ok(key.to_string()),
        Value::Null => Err(ScalarError::NullKey),
        Value::Array(_) | Value::Object(_) => Err(ScalarError::ComplexKey),
    }
}

fn resolve(text: &str) -> Result<Value, ScalarError> {
    Ok(match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => {
            Value::Bool(true)
        }
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => {
            Value::Bool(false)
        }
        ".nan" | ".NaN" | ".NAN" | ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF"
        | "-.inf" | "-.Inf" | "-.INF" => {
            return Err(ScalarError::NoJsonForm(text.to_owned()));
        }
        _ => number(text).map_or_else(|| Value::from(text), Value::Number),
    })
}

fn number(text: &str) -> Option<Number> {
    if !text.starts_with(|first: char| first.is_ascii_digit() || "+-.".contains(first)) {
        return None;
    }
    let digits = text.replace('_', "");
    integer(&digits).or_else(|| float(&digits))
}

fn integer(text: &str) -> Option<Number> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.split_at_checked(2) {
        Some(("0x" | "0X", digits)) => (16, digits),
        Some(("0o" | "0O", digits)) => (8, digits),
        Some(("0b" | "0B", digits)) => (2, digits),
        _ if unsigned.starts_with('0') => (8, unsigned),
        _ => (10, unsigned),
    };
    if digits.starts_with(['+', '-']) {
        return None;
    }
    let size = i128::from_str_radix(digits, radix).ok()?;
    Number::from_i128(if text.starts_with('-') { -size } else { size })
}

fn float(text: &str) -> Option<Number> {
    // Rust would also read `+inf` and `-nan`, which are text in YAML.
    if !text.chars().all(|c| c.is_ascii_digit() || "+-.eE".contains(c)) {
        return None;
    }
    let value: f64 = text.parse().ok()?;
    // kubectl sends JSON, in which Go writes 2.0 as 2.
    if value.fract() == 0.0 && value.abs() < i64::MAX as f64 {
        return Some(Number::from(value as i64));
    }
    Number::from_f64(value)
}
