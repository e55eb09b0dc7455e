//! Writing JSON as Go does: with sorted keys, and with HTML's characters escaped.

use crate::{
    runtime::Context,
    value::{Halt, MAX_DEPTH, Text, Value, deeper},
};

/// What starts each line: the prefix, and the indent once for each level.
#[derive(Clone, Copy)]
pub(super) struct Indentation<'a> {
    pub(super) prefix: &'a str,
    pub(super) indent: &'a str,
}

/// The JSON text of a value whose keys are all strings.
pub(super) fn marshal<'a>(
    cx: &mut Context<'a>,
    value: Value<'a>,
    indentation: Option<Indentation>,
) -> Result<Value<'a>, Halt> {
    let mut out = cx.text();
    out.push(indentation.map_or("", |it| it.prefix))?;
    write(&mut out, value, indentation, MAX_DEPTH)?;
    Ok(out.into_value())
}

fn write(
    out: &mut Text,
    value: Value,
    indentation: Option<Indentation>,
    depth: usize,
) -> Result<(), Halt> {
    let Some(children) = value.children(out.meter)? else {
        return if let Value::String(text) = value { string(out, text) } else { out.source(value) };
    };
    let is_object = value.as_object().is_some();
    out.push(if is_object { "{" } else { "[" })?;
    let mut is_empty = true;
    for (key, child) in children {
        let depth = deeper(depth)?;
        out.push(if is_empty { "" } else { "," })?;
        new_line(out, indentation, depth)?;
        if is_object {
            string(out, key.as_str().unwrap_or_default())?;
            out.push(if indentation.is_some() { ": " } else { ":" })?;
        }
        write(out, child, indentation, depth)?;
        is_empty = false;
    }
    new_line(out, indentation.filter(|_| !is_empty), depth)?;
    out.push(if is_object { "}" } else { "]" })
}

fn new_line(out: &mut Text, indentation: Option<Indentation>, depth: usize) -> Result<(), Halt> {
    let Some(Indentation { prefix, indent }) = indentation else { return Ok(()) };
    out.push("\n")?;
    out.push(prefix)?;
    out.repeat(indent, MAX_DEPTH - depth)
}

fn string(out: &mut Text, text: &str) -> Result<(), Halt> {
    out.meter.work(text.len() / 2)?;
    out.push("\"")?;
    let is_special =
        |c| matches!(c, ..' ' | '"' | '\\' | '<' | '>' | '&' | '\u{2028}' | '\u{2029}');
    for piece in text.split_inclusive(is_special) {
        let mut chars = piece.chars();
        let special = chars.next_back().filter(|c| is_special(*c));
        out.push(if special.is_some() { chars.as_str() } else { piece })?;
        match special {
            None => Ok(()),
            Some(c @ ('"' | '\\')) => write!(out, "\\{c}"),
            Some('\x08') => out.push(r"\b"),
            Some('\x0c') => out.push(r"\f"),
            Some('\n') => out.push(r"\n"),
            Some('\r') => out.push(r"\r"),
            Some('\t') => out.push(r"\t"),
            Some(c) => write!(out, "\\u{:04x}", u32::from(c)),
        }?;
    }
    out.push("\"")
}
