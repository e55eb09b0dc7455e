//! Base64 and hexadecimal.

use base64::{
    Engine, alphabet,
    engine::{GeneralPurpose, GeneralPurposeConfig},
    prelude::BASE64_URL_SAFE_NO_PAD,
};

use crate::{
    builtins::{
        operands::is_valid,
        table::{Builtin, unary},
    },
    runtime::{Context, Fault, ValueResult},
    value::Value,
};

pub(crate) static FUNCTIONS: &[Builtin] = &[
    unary("base64.encode", |cx, text| encode(cx, text, |text| STANDARD.encode(text))),
    unary("base64url.encode", |cx, text| encode(cx, text, |text| URL_SAFE.encode(text))),
    unary("base64url.encode_no_pad", |cx, text| {
        encode(cx, text, |text| BASE64_URL_SAFE_NO_PAD.encode(text))
    }),
    unary("hex.encode", |cx, text| encode(cx, text, |text| hex::encode(text))),
    unary("base64.decode", |cx, text| decode(cx, text, standard)),
    unary("base64.is_valid", |cx, text| is_valid(decode(cx, text, standard))),
    unary("base64url.decode", |cx, text| decode(cx, text, url_safe)),
    unary("hex.decode", |cx, text| decode(cx, text, |text| hex::decode(text).ok())),
];

/// Go does not check that the bits left over at the end are zeros.
const LENIENT: GeneralPurposeConfig =
    GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true);
static STANDARD: GeneralPurpose = GeneralPurpose::new(&alphabet::STANDARD, LENIENT);
static URL_SAFE: GeneralPurpose = GeneralPurpose::new(&alphabet::URL_SAFE, LENIENT);

fn encode<'a>(
    cx: &mut Context<'a>,
    text: Value<'a>,
    encode: fn(&str) -> String,
) -> ValueResult<'a> {
    let text = text.copied_operand(cx, 1)?;
    Ok(cx.string(&encode(text))?)
}

pub(super) fn decode<'a>(
    cx: &mut Context<'a>,
    text: Value<'a>,
    decode: fn(&str) -> Option<Vec<u8>>,
) -> ValueResult<'a> {
    let bytes = decode(text.copied_operand(cx, 1)?).ok_or(Fault::Failed("illegal encoded data"))?;
    let mut decoded = cx.text();
    for chunk in bytes.utf8_chunks() {
        decoded.push(chunk.valid())?;
        // Go keeps such bytes, and counts and prints each as this character.
        decoded.repeat("\u{fffd}", chunk.invalid().len())?;
    }
    Ok(decoded.into_value())
}

fn standard(text: &str) -> Option<Vec<u8>> {
    STANDARD.decode(text.replace(['\r', '\n'], "")).ok()
}

/// Decodes a text whose padding may be left out.
fn url_safe(text: &str) -> Option<Vec<u8>> {
    let padding = match text.len() % 4 {
        _ if text.ends_with('=') => "",
        0 => "",
        2 => "==",
        3 => "=",
        _ => return None,
    };
    URL_SAFE.decode(text.replace(['\r', '\n'], "") + padding).ok()
}
