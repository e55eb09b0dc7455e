//! Functions on regular expressions.

use std::sync::Arc;

use usher_eval::regex::{Groups, Pattern};

use super::{cache::compile, intersection::globs_match};
use crate::{
    builtins::{
        operands::is_valid,
        table::{ARITY, Builtin, Search, binary, searching, unary},
    },
    runtime::{Context, Fault, ValueResult},
    value::{Halt, Text, Value},
};

pub(crate) static FUNCTIONS: &[Builtin] = &[
    searching("regex.match", of_first(2, is_match)),
    searching("re_match", of_first(2, is_match)).v0_only(),
    searching("regex.split", of_first(2, split)),
    searching(
        "regex.find_n",
        of_first(3, |cx, pattern, operands| find(cx, pattern, operands, false)),
    ),
    searching(
        "regex.find_all_string_submatch_n",
        of_first(3, |cx, pattern, operands| find(cx, pattern, operands, true)),
    ),
    searching(
        "regex.replace",
        Search { arity: 3, pattern_operands: &[1], compile: second, run: replace },
    ),
    searching(
        "regex.template_match",
        Search { arity: 4, pattern_operands: &[0, 2, 3], compile: template, run: is_match },
    ),
    unary("regex.is_valid", |cx, source| is_valid(first(cx, &[source]))),
    binary("regex.globs_match", globs_match),
];

type Run = for<'a> fn(&mut Context<'a>, &Pattern, &[Value<'a>]) -> ValueResult<'a>;

/// A function whose first operand is the pattern, and whose second is the text.
const fn of_first(arity: usize, run: Run) -> Search {
    Search { arity, pattern_operands: &[0], compile: first, run }
}

fn first<'a>(cx: &mut Context<'a>, operands: &[Value<'a>]) -> Result<Arc<Pattern>, Fault> {
    compile(cx, operands.first().ok_or(ARITY)?.string_operand(1)?)
}

fn second<'a>(cx: &mut Context<'a>, operands: &[Value<'a>]) -> Result<Arc<Pattern>, Fault> {
    compile(cx, operands.get(1).ok_or(ARITY)?.string_operand(2)?)
}

/// Compiles a text that is literal but for the patterns between two delimiters.
fn template<'a>(cx: &mut Context<'a>, operands: &[Value<'a>]) -> Result<Arc<Pattern>, Fault> {
    const UNBALANCED: Fault = Fault::Failed("unbalanced braces");
    let [template, _, open, close] = *operands else { return Err(ARITY) };
    let template = template.parsed_operand(cx, 1)?;
    let (&[open], &[close]) =
        (open.string_operand(3)?.as_bytes(), close.string_operand(4)?.as_bytes())
    else {
        return Err(Fault::Failed("a delimiter has to be exactly one character long"));
    };
    let mut source = cx.text();
    source.push("^")?;
    let mut level = 0_usize;
    for c in template.chars() {
        let before = level;
        if c == char::from(open) {
            level += 1;
        } else if c == char::from(close) {
            level = level.checked_sub(1).ok_or(UNBALANCED)?;
        }
        match (before, level) {
            (0, 0) => push_literal(&mut source, c),
            (0, _) => source.push("("),
            (_, 0) => source.push(")"),
            _ => source.push_char(c),
        }?;
    }
    source.push("$")?;
    let source = source.finish();
    if level == 0 { compile(cx, source) } else { Err(UNBALANCED) }
}

/// Writes a pattern that matches only `c`.
pub(super) fn push_literal(source: &mut Text, c: char) -> Result<(), Halt> {
    if c.is_ascii_punctuation() {
        source.push("\\")?;
    }
    source.push_char(c)
}

fn is_match<'a>(
    cx: &mut Context<'a>,
    pattern: &Pattern,
    operands: &[Value<'a>],
) -> ValueResult<'a> {
    let [_, text, ..] = *operands else { return Err(ARITY) };
    Ok(Value::Bool(pattern.is_match(&mut cx.meter, text.string_operand(2)?)?))
}

fn split<'a>(cx: &mut Context<'a>, pattern: &Pattern, operands: &[Value<'a>]) -> ValueResult<'a> {
    let [_, text] = *operands else { return Err(ARITY) };
    let text = text.string_operand(2)?;
    let mut pieces = cx.vec(0)?;
    let mut last = 0..0;
    let mut matches = pattern.matches(text);
    while let Some(found) = matches.next(&mut cx.meter)? {
        if found.end > 0 {
            cx.push(
                &mut pieces,
                Value::String(text.get(last.end..found.start).unwrap_or_default()),
            )?;
        }
        last = found;
    }
    if last.start < text.len() || text.is_empty() && pattern.length() > 0 {
        cx.push(&mut pieces, Value::String(text.get(last.end..).unwrap_or_default()))?;
    }
    Ok(Value::Array(pieces.into_bump_slice()))
}

/// The first matches, or all for a negative count. Each is a string, or an array of its groups.
fn find<'a>(
    cx: &mut Context<'a>,
    pattern: &Pattern,
    operands: &[Value<'a>],
    with_groups: bool,
) -> ValueResult<'a> {
    let [_, text, count] = *operands else { return Err(ARITY) };
    let text = text.string_operand(2)?;
    let count = usize::try_from(count.int_operand(3)?).unwrap_or(usize::MAX);
    let mut groups = with_groups.then(|| pattern.groups(&mut cx.meter)).transpose()?;
    let mut found = cx.vec(0)?;
    let mut matches = pattern.matches(text);
    while found.len() < count
        && let Some(span) = matches.next(&mut cx.meter)?
    {
        let mut value = Value::String(text.get(span.clone()).unwrap_or_default());
        if let Some(groups) = &mut groups {
            groups.read(&mut cx.meter, text, span)?;
            let group = |at| Value::String(groups.get(text, at).unwrap_or_default());
            value = cx.array((0..groups.names().len()).map(group))?;
        }
        cx.push(&mut found, value)?;
    }
    Ok(Value::Array(found.into_bump_slice()))
}

fn replace<'a>(cx: &mut Context<'a>, pattern: &Pattern, operands: &[Value<'a>]) -> ValueResult<'a> {
    let [text, _, replacement] = *operands else { return Err(ARITY) };
    let text = text.string_operand(1)?;
    let replacement = replacement.scanned_operand(cx, 3)?;
    let mut groups =
        replacement.contains('$').then(|| pattern.groups(&mut cx.meter)).transpose()?;
    let mut replaced = cx.text();
    let mut done = 0;
    let mut matches = pattern.matches(text);
    while let Some(span) = matches.next(replaced.meter)? {
        replaced.push(text.get(done..span.start).unwrap_or_default())?;
        done = span.end;
        if let Some(groups) = &mut groups {
            groups.read(replaced.meter, text, span)?;
            expand(&mut replaced, replacement, groups, text)?;
        } else {
            replaced.push(replacement)?;
        }
    }
    replaced.push(text.get(done..).unwrap_or_default())?;
    Ok(replaced.into_value())
}

/// Writes `template` with each `$1`, `$name` or `${name}` replaced by that group, and `$$` by `$`.
fn expand(out: &mut Text, mut template: &str, groups: &Groups, text: &str) -> Result<(), Halt> {
    out.meter.work(template.len())?;
    while let Some((literal, after)) = template.split_once('$') {
        out.push(literal)?;
        let Some((name, rest)) = group_name(after) else {
            out.push("$")?;
            template = after.strip_prefix('$').unwrap_or(after);
            continue;
        };
        out.meter.work(groups.names().len() * (1 + name.len() / 32))?;
        let group = match name.parse() {
            Ok(number) if name == "0" || !name.starts_with('0') => groups.get(text, number),
            _ => {
                let named =
                    groups.names().iter().enumerate().filter(|(_, known)| known.as_ref() == name);
                named.filter_map(|(at, _)| groups.get(text, at)).next()
            }
        };
        out.push(group.unwrap_or_default())?;
        template = rest;
    }
    out.push(template)
}

/// The name that `text` starts with, bare or in braces, and the rest.
fn group_name(text: &str) -> Option<(&str, &str)> {
    let inner = text.strip_prefix('{');
    let text = inner.unwrap_or(text);
    let end = text.find(|c: char| c != '_' && !c.is_alphanumeric()).unwrap_or(text.len());
    let (name, rest) = text.split_at_checked(end).filter(|_| end > 0)?;
    Some((name, if inner.is_some() { rest.strip_prefix('}')? } else { rest }))
}
