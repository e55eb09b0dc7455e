//! Globs in the syntax of Go's `gobwas/glob`, matched as regular expressions.

use std::{str::Chars, sync::Arc};

use usher_eval::regex::Pattern;

use super::{cache::compile, regex::push_literal};
use crate::{
    builtins::table::{ARITY, Builtin, Search, searching, unary},
    runtime::{Context, Fault, ValueResult},
    value::{Text, Value},
};

pub(crate) static FUNCTIONS: &[Builtin] = &[
    searching(
        "glob.match",
        Search { arity: 3, pattern_operands: &[0, 1], compile: translate, run },
    ),
    unary("glob.quote_meta", |cx, text| {
        let mut quoted = cx.text();
        for c in text.string_operand(1)?.chars() {
            quoted.push(if "*?\\[]{}".contains(c) { "\\" } else { "" })?;
            quoted.push_char(c)?;
        }
        Ok(quoted.into_value())
    }),
];

const BAD_CLASS: Fault = Fault::Failed("could not parse range");

fn run<'a>(cx: &mut Context<'a>, pattern: &Pattern, operands: &[Value<'a>]) -> ValueResult<'a> {
    let [_, _, text] = *operands else { return Err(ARITY) };
    Ok(Value::Bool(pattern.is_match(&mut cx.meter, text.string_operand(3)?)?))
}

fn translate<'a>(cx: &mut Context<'a>, operands: &[Value<'a>]) -> Result<Arc<Pattern>, Fault> {
    let [glob, delimiters, _] = *operands else { return Err(ARITY) };
    let mut chars = glob.string_operand(1)?.chars();
    let undelimited = any_but(cx, delimiters)?;
    let mut source = cx.text();
    source.push("(?s)^")?;
    let mut open_braces = 0;
    while let Some(c) = chars.next() {
        match c {
            '*' if eat(&mut chars, '*') => source.push(".*")?,
            '*' => write!(source, "{undelimited}*")?,
            '?' => source.push(undelimited)?,
            '[' => class(&mut source, &mut chars)?,
            '{' => {
                open_braces += 1;
                source.push("(?:")?;
            }
            ',' if open_braces > 0 => source.push("|")?,
            '}' if open_braces > 0 => {
                open_braces -= 1;
                source.push(")")?;
            }
            '\\' => chars.next().map_or(Ok(()), |c| push_literal(&mut source, c))?,
            _ => push_literal(&mut source, c)?,
        }
    }
    source.repeat(")", open_braces)?;
    source.push("$")?;
    let source = source.finish();
    compile(cx, source)
}

/// A pattern for one character that is no delimiter. Null gives none, and an empty array gives `.`.
fn any_but<'a>(cx: &mut Context<'a>, delimiters: Value<'a>) -> Result<&'a str, Fault> {
    if let Value::Null = delimiters {
        return Ok(".");
    }
    let delimiters = delimiters.array_operand(2)?;
    if delimiters.is_empty() {
        return Ok("[^.]");
    }
    let mut class = cx.text();
    class.push("[^")?;
    for delimiter in delimiters.iter() {
        let c = delimiter.as_str().and_then(|text| text.parse().ok());
        push_literal(&mut class, c.ok_or(Fault::Operand(2, "must hold only single characters"))?)?;
    }
    class.push("]")?;
    Ok(class.finish())
}

fn eat(chars: &mut Chars, c: char) -> bool {
    chars.as_str().starts_with(c) && chars.next().is_some()
}

/// Translates what follows a `[`, which is one range or one list of characters, and never both.
fn class(source: &mut Text, chars: &mut Chars) -> Result<(), Fault> {
    source.push(if eat(chars, '!') { "[^" } else { "[" })?;
    if chars.clone().nth(1) == Some('-') {
        let (low, high) = chars.next().zip(chars.nth(1)).ok_or(BAD_CLASS)?;
        if low > high || !eat(chars, ']') {
            return Err(BAD_CLASS);
        }
        push_literal(source, low)?;
        source.push("-")?;
        push_literal(source, high)?;
        return Ok(source.push("]")?);
    }
    if eat(chars, ']') {
        return Err(BAD_CLASS);
    }
    while !eat(chars, ']') {
        eat(chars, '\\');
        push_literal(source, chars.next().ok_or(BAD_CLASS)?)?;
    }
    Ok(source.push("]")?)
}
