//! URIs and their queries.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use usher_eval::value::url::{self, Parts};

use super::{bytes::decode, json::with_string_keys};
use crate::{
    builtins::{
        operands::is_valid,
        table::{Builtin, unary},
    },
    runtime::{Context, Fault, ValueResult},
    value::{Halt, Text, Value},
};

pub(crate) static FUNCTIONS: &[Builtin] = &[
    unary("urlquery.encode", |cx, text| {
        let text = text.parsed_operand(cx, 1)?;
        let mut escaped = cx.text();
        escape(&mut escaped, text)?;
        Ok(escaped.into_value())
    }),
    unary("urlquery.decode", unescape),
    unary("urlquery.encode_object", encode_object),
    unary("urlquery.decode_object", decode_object),
    unary("uri.parse", parse),
    unary("uri.is_valid", |cx, text| match text {
        Value::String("") => Ok(Value::Bool(false)),
        _ => is_valid(parts(cx, text)),
    }),
];

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

fn escape(out: &mut Text, text: &str) -> Result<(), Halt> {
    let mut pieces = utf8_percent_encode(text, RESERVED);
    pieces.try_for_each(|piece| out.push(if piece == "%20" { "+" } else { piece }))
}

fn unescape<'a>(cx: &mut Context<'a>, text: Value<'a>) -> ValueResult<'a> {
    decode(cx, text, |text| url::unescape(&text.replace('+', " ")).ok())
}

fn encode_object<'a>(cx: &mut Context<'a>, object: Value<'a>) -> ValueResult<'a> {
    let entries = with_string_keys(cx, object)?.object_operand(1)?.sorted(&mut cx.meter)?;
    let mut pairs = cx.vec(0)?;
    for (key, values) in entries {
        let values = if values.as_str().is_some() { cx.array([values])? } else { values };
        for value in values.strings_operand(cx, 1)? {
            cx.push(&mut pairs, (key.as_str().unwrap_or_default(), value))?;
        }
    }
    let mut query = cx.text();
    for (at, (key, value)) in pairs.into_iter().enumerate() {
        query.meter.work(key.len() + value.len())?;
        query.push(if at == 0 { "" } else { "&" })?;
        escape(&mut query, key)?;
        query.push("=")?;
        escape(&mut query, value)?;
    }
    Ok(query.into_value())
}

fn decode_object<'a>(cx: &mut Context<'a>, query: Value<'a>) -> ValueResult<'a> {
    let query = query.parsed_operand(cx, 1)?;
    if query.contains(';') {
        return Err(Fault::Failed("invalid semicolon separator in query"));
    }
    let mut pairs = cx.vec(0)?;
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        let pair = (unescape(cx, Value::String(key))?, unescape(cx, Value::String(value))?);
        cx.push(&mut pairs, pair)?;
    }
    cx.sort(&mut pairs, |pair| pair.0)?;
    let mut entries = cx.vec(pairs.len())?;
    for group in pairs.chunk_by(|a, b| a.0.as_str() == b.0.as_str()) {
        let values = cx.array(group.iter().map(|pair| pair.1))?;
        entries.extend(group.first().map(|pair| (pair.0, values)));
    }
    Ok(Value::Object(entries.into_bump_slice()))
}

fn parts<'a>(cx: &mut Context<'a>, text: Value<'a>) -> Result<Parts<'a>, Fault> {
    let text = text.copied_operand(cx, 1)?;
    cx.meter.work(60 + 16 * text.len())?;
    url::parse(text).map_err(Fault::Failed)
}

fn parse<'a>(cx: &mut Context<'a>, text: Value<'a>) -> ValueResult<'a> {
    let parts = parts(cx, text)?;
    let (hostname, port) = parts.hostname_and_port();
    let path = url::unescape_text(&parts.path).map_err(Fault::Failed)?;
    let fragment = url::unescape_text(parts.fragment).map_err(Fault::Failed)?;
    let all = [
        ("scheme", parts.scheme.as_str()),
        ("hostname", hostname),
        ("port", port),
        ("path", &path),
        ("raw_path", parts.raw_path.unwrap_or(&path)),
        ("raw_query", parts.query.unwrap_or_default()),
        ("fragment", &fragment),
    ];
    let mut fields = Vec::new();
    for (name, text) in all.into_iter().filter(|(_, text)| !text.is_empty()) {
        fields.push((name, cx.string(text)?));
    }
    Ok(cx.record(fields)?)
}
