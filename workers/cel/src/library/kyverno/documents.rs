//! `json.unmarshal`, `json.marshal` and `yaml.parse`.

use std::{cell::RefCell, io};

use serde::Serialize;
use serde_json::ser::{Formatter, Serializer};
use usher_eval::{
    Stop,
    json::{Document, ExportError, NullFrom},
    value::{Val, Value},
    yaml::{self, ReadError},
};

use super::failure;
use crate::{
    library::{Function, conversions::text_operand, function},
    runtime::{Context, NO_OVERLOAD, ValResult},
};

pub(in crate::library) static FUNCTIONS: &[Function] = &[
    function("json.unmarshal", &["(string) -> dyn"], unmarshal),
    function("json.marshal", &["(dyn) -> string"], marshal),
    function("yaml.parse", &["(string) -> dyn"], parse_yaml),
];

/// The most memory that parsing holds for a byte of JSON, as in `[0,0,0]`.
const PARSING_BYTES: usize = 40;
/// The most memory that writing JSON takes for a byte of a value: a copy, and an escape of six.
const WRITING_BYTES: usize = 7;
/// How deep a YAML document may nest. It is the limit on JSON too.
const MAX_DEPTH: usize = 256;

fn unmarshal<'a>(cx: &mut Context<'a>, args: &[Val<'a>]) -> ValResult<'a> {
    let text = text_operand(cx, args)?;
    cx.meter.work(200 + 2 * text.len())?;
    cx.meter.check_room(text.len() * PARSING_BYTES)?;
    match Document::parse(text.as_bytes()) {
        Ok(document) => import(cx, document.root().0),
        Err(error) => Err(failure(cx, "invalid JSON: {}", &error.to_string())),
    }
}

fn parse_yaml<'a>(cx: &mut Context<'a>, args: &[Val<'a>]) -> ValResult<'a> {
    let text = text_operand(cx, args)?;
    match yaml::read(cx.arena, &mut cx.meter, text, MAX_DEPTH) {
        Ok(document) => import(cx, &document),
        Err(ReadError::Stopped(stop)) => Err(stop.into()),
        Err(error) => Err(failure(cx, "error converting YAML to JSON: {}", &error.to_string())),
    }
}

/// A copy of a document's value in which every number is a double, as Go reads JSON.
pub(super) fn import<'a>(cx: &mut Context<'a>, value: &Val<'_>) -> ValResult<'a> {
    cx.meter.work(2)?;
    Ok(match *value {
        Val::Bool(value) => Val::Bool(value),
        Val::Int(number) => Val::Double(number as f64),
        Val::Uint(number) => Val::Double(number as f64),
        Val::Double(number) => Val::Double(number),
        Val::Str(text) => cx.string(text)?,
        Val::List(items) => {
            let mut copies = cx.vec(items.len())?;
            for item in items {
                copies.push(import(cx, item)?);
            }
            Val::List(copies.into_bump_slice())
        }
        Val::Map(entries) => {
            let mut copies = cx.vec(entries.len())?;
            for (key, value) in entries {
                copies.push((import(cx, key)?, import(cx, value)?));
            }
            // The keys are strings and keep their order, so the entries are already arranged.
            Val::Map(copies.into_bump_slice())
        }
        _ => Val::Null,
    })
}

/// Why a value was not written as JSON.
#[derive(Debug, thiserror::Error)]
enum MarshalError {
    #[error(transparent)]
    Export(#[from] ExportError),
    #[error(transparent)]
    Write(#[from] serde_json::Error),
    #[error(transparent)]
    Stopped(#[from] Stop),
}

fn marshal<'a>(cx: &mut Context<'a>, args: &[Val<'a>]) -> ValResult<'a> {
    let [value] = *args else { return Err(NO_OVERLOAD) };
    match json_of(cx, value) {
        Ok(json) => {
            cx.meter.traverse(json.len())?;
            cx.string(&String::from_utf8_lossy(&json))
        }
        Err(MarshalError::Stopped(stop)) => Err(stop.into()),
        Err(error) => Err(failure(cx, "json.marshal: {}", &error.to_string())),
    }
}

fn json_of(cx: &mut Context<'_>, value: Val<'_>) -> Result<Vec<u8>, MarshalError> {
    cx.meter.work(100)?;
    let meter = RefCell::new(&mut cx.meter);
    let charge = |bytes: usize| -> Result<(), MarshalError> {
        Ok(meter.borrow_mut().allocate(bytes * WRITING_BYTES)?)
    };
    let document = Document::build(|builder| builder.copy(Value(value), NullFrom::Null, &charge))?;
    let mut json = Vec::new();
    document.root().serialize(&mut Serializer::with_formatter(&mut json, GoFormatter))?;
    Ok(json)
}

/// Writes JSON as Go does, so that a hash or a comparison of the text comes out as in Kyverno.
struct GoFormatter;

impl Formatter for GoFormatter {
    fn write_f64<W: ?Sized + io::Write>(&mut self, writer: &mut W, value: f64) -> io::Result<()> {
        match value.abs() {
            ..1e-6 => write!(writer, "{value:e}"),
            ..1e21 => write!(writer, "{value}"),
            _ => writer.write_all(format!("{value:e}").replace('e', "e+").as_bytes()),
        }
    }

    fn write_string_fragment<W: ?Sized + io::Write>(
        &mut self,
        writer: &mut W,
        fragment: &str,
    ) -> io::Result<()> {
        fragment.chars().try_for_each(|c| match c {
            '<' | '>' | '&' | '\u{2028}' | '\u{2029}' => write!(writer, "\\u{:04x}", u32::from(c)),
            _ => writer.write_all(c.encode_utf8(&mut [0; 4]).as_bytes()),
        })
    }
}
