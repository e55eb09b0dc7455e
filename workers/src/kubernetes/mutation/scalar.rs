//! How Kubernetes' own types decode a plain value.

use base64::{
    Engine, alphabet,
    engine::{GeneralPurpose, general_purpose::PAD},
};
use serde_json::{Value, json};
use usher_cel::{canonical_quantity, json::Json};

use crate::kubernetes::schema::{INT_OR_STRING, QUANTITY, Schema, Segment};

const TIME: &str = "meta.v1.Time";
const MICRO_TIME: &str = "meta.v1.MicroTime";
/// Base64 as Go reads it.
const BASE64: GeneralPurpose =
    GeneralPurpose::new(&alphabet::STANDARD, PAD.with_decode_allow_trailing_bits(true));

/// The API server cannot decode the value.
pub(super) struct Undecodable;

/// Whether a type takes more than one kind of JSON value, and so has none in its schema.
pub(super) fn is_special(go_type: Option<&str>) -> bool {
    matches!(go_type, Some(QUANTITY | INT_OR_STRING))
}

/// The value as the API server writes it again, if that may differ. It is at `path`, in a field of
/// the type `owner`.
pub(super) fn decode(
    value: Json<'_>,
    schema: &Schema,
    owner: &str,
    path: &[Segment<'_>],
) -> Result<Option<Value>, Undecodable> {
    let text = value.as_str();
    let rewritten = match (schema.go_type.as_deref(), schema.format.as_deref()) {
        _ if value.is_null() => return Ok(None),
        (Some(QUANTITY), _) => {
            let number = value.as_f64().map(|_| value.to_value().to_string());
            let is_single = matches!(path, [.., Segment::Key("sizeLimit" | "divisor")]);
            let is_in_resource_list = owner.starts_with("core.") && !is_single;
            text.or(number.as_deref()).and_then(|it| canonical_quantity(it, is_in_resource_list))
        }
        (Some(INT_OR_STRING), _) if text.is_some() => return Ok(None),
        (Some(INT_OR_STRING), _) | (_, Some("int32")) => return integer::<i32>(value),
        _ if schema.json_type.as_deref() == Some("integer") => return integer::<i64>(value),
        (Some(TIME), _) => timestamp(text).map(|time| format!("{time:.0}")),
        (Some(MICRO_TIME), _) => timestamp(text).map(|time| format!("{time:.6}")),
        (_, Some("byte")) => {
            let bytes = text.and_then(|text| BASE64.decode(text.replace(['\r', '\n'], "")).ok());
            bytes.map(|bytes| BASE64.encode(bytes))
        }
        _ if schema.admits(value) => return Ok(None),
        _ => None,
    };
    let rewritten = rewritten.ok_or(Undecodable)?;
    Ok((text != Some(&rewritten)).then(|| rewritten.into()))
}

/// kubectl sends `2.0` as `2`.
fn integer<T: TryFrom<i64>>(value: Json<'_>) -> Result<Option<Value>, Undecodable> {
    let from_double = value.as_f64().filter(|number| number.fract() == 0.0).map(|it| it as i64);
    let number = value.as_i64().or(from_double).filter(|it| T::try_from(*it).is_ok());
    Ok(Some(number.ok_or(Undecodable)?.into()).filter(|_| value.as_i64().is_none()))
}

fn timestamp(text: Option<&str>) -> Option<jiff::Timestamp> {
    text?.parse().ok()
}

/// Whether a value is the one that Go has for its type when nothing is set.
pub(super) fn is_zero(value: Json<'_>, schema: &Schema) -> bool {
    let is_empty = (value.is_object() || value.is_array()) && value.is_empty();
    let is_nothing =
        value.as_str() == Some("") || value.as_bool() == Some(false) || value.as_i64() == Some(0);
    (is_empty || is_nothing) && schema.admits(value)
}

/// What Go makes of a null in a list or a map.
pub(super) fn zero(schema: &Schema) -> Value {
    match schema.json_type.as_deref() {
        _ if schema.go_type.as_deref() == Some(QUANTITY) => json!("0"),
        Some("string") if schema.format.is_none() => json!(""),
        Some("integer" | "number") => json!(0),
        Some("boolean") => json!(false),
        Some("object") if schema.each.is_none() => json!({}),
        _ => Value::Null,
    }
}
