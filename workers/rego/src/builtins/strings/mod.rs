//! Functions on strings. Indexes and lengths count code points.

mod replace;
mod sprintf;

use self::{
    replace::{replace, replace_n},
    sprintf::sprintf,
};
use super::table::{Builtin, binary, ternary, unary};
use crate::{
    runtime::{Context, Fault, ValueResult},
    value::Value,
};

pub(super) static FUNCTIONS: &[Builtin] = &[
    binary("startswith", |cx, a, b| affixed(cx, a, b, |a, b| Value::Bool(a.starts_with(b)))),
    binary("endswith", |cx, a, b| affixed(cx, a, b, |a, b| Value::Bool(a.ends_with(b)))),
    binary("trim_prefix", |cx, a, b| {
        affixed(cx, a, b, |a, b| Value::String(a.strip_prefix(b).unwrap_or(a)))
    }),
    binary("trim_suffix", |cx, a, b| {
        affixed(cx, a, b, |a, b| Value::String(a.strip_suffix(b).unwrap_or(a)))
    }),
    binary("strings.any_prefix_match", |cx, a, b| any_pair(cx, a, b, |a, b| a.starts_with(b))),
    binary("strings.any_suffix_match", |cx, a, b| any_pair(cx, a, b, |a, b| a.ends_with(b))),
    binary("trim", |cx, a, b| trim(cx, a, b, |text, cut| text.trim_matches(cut))),
    binary("trim_left", |cx, a, b| trim(cx, a, b, |text, cut| text.trim_start_matches(cut))),
    binary("trim_right", |cx, a, b| trim(cx, a, b, |text, cut| text.trim_end_matches(cut))),
    unary("trim_space", |cx, text| Ok(Value::String(text.scanned_operand(cx, 1)?.trim()))),
    binary("contains", |cx, text, part| {
        Ok(Value::Bool(text.scanned_operand(cx, 1)?.contains(part.scanned_operand(cx, 2)?)))
    }),
    binary("strings.count", |cx, text, part| {
        let text = text.parsed_operand(cx, 1)?;
        Ok(Value::count(text.matches(part.scanned_operand(cx, 2)?).count()))
    }),
    binary("indexof", index_of),
    binary("indexof_n", indexes_of),
    ternary("substring", substring),
    binary("split", split),
    binary("concat", concat),
    ternary("replace", replace),
    binary("strings.replace_n", replace_n),
    unary("lower", |cx, text| map_case(cx, text, lower)),
    unary("upper", |cx, text| map_case(cx, text, upper)),
    unary("strings.reverse", |cx, text| of_chars(cx, text.string_operand(1)?.chars().rev())),
    binary("sprintf", sprintf),
    unary("internal.template_string", interpolate),
];

/// The fault of an expression in a template string that has several values. It is OPA's
/// `eval_conflict_error`.
pub(crate) const MULTIPLE_OUTPUTS: Fault =
    Fault::Failed("template-strings must not produce multiple outputs");

#[inline]
fn affixed<'a>(
    cx: &mut Context<'a>,
    text: Value<'a>,
    affix: Value<'a>,
    apply: impl Fn(&'a str, &'a str) -> Value<'a>,
) -> ValueResult<'a> {
    Ok(apply(text.string_operand(1)?, affix.scanned_operand(cx, 2)?))
}

fn any_pair<'a>(
    cx: &mut Context<'a>,
    texts: Value<'a>,
    affixes: Value<'a>,
    has_affix: fn(&str, &str) -> bool,
) -> ValueResult<'a> {
    let mut one_or_many = |operand: Value<'a>, position| {
        let many = if operand.as_str().is_some() { cx.array([operand])? } else { operand };
        many.strings_operand(cx, position)
    };
    let texts = one_or_many(texts, 1)?;
    let affixes = one_or_many(affixes, 2)?;
    for text in texts {
        for affix in affixes.clone() {
            cx.meter.work(1 + affix.len() / 32)?;
            if has_affix(text, affix) {
                return Ok(Value::Bool(true));
            }
        }
    }
    Ok(Value::Bool(false))
}

fn trim<'a>(
    cx: &mut Context<'a>,
    text: Value<'a>,
    cutset: Value<'a>,
    trim: fn(&'a str, &dyn Fn(char) -> bool) -> &'a str,
) -> ValueResult<'a> {
    let text = text.string_operand(1)?;
    let cutset = cutset.string_operand(2)?;
    cx.meter.work(text.len().saturating_mul(1 + cutset.len() / 8))?;
    Ok(Value::String(trim(text, &|c| cutset.contains(c))))
}

fn sought<'a>(cx: &mut Context<'a>, part: Value<'a>) -> Result<&'a str, Fault> {
    let part = part.scanned_operand(cx, 2)?;
    if part.is_empty() { Err(Fault::Failed("empty search character")) } else { Ok(part) }
}

fn index_of<'a>(cx: &mut Context<'a>, text: Value<'a>, part: Value<'a>) -> ValueResult<'a> {
    let found = text.scanned_operand(cx, 1)?.split_once(sought(cx, part)?);
    Ok(found.map_or(Value::Int(-1), |(before, _)| Value::count(before.chars().count())))
}

fn indexes_of<'a>(cx: &mut Context<'a>, text: Value<'a>, part: Value<'a>) -> ValueResult<'a> {
    let text = text.string_operand(1)?;
    let part = sought(cx, part)?;
    cx.meter.work(text.len().saturating_mul(1 + part.len() / 64))?;
    let starts_here = |at: usize| text.get(at..).is_some_and(|rest| rest.starts_with(part));
    let found = text.char_indices().enumerate().filter(|(_, (at, _))| starts_here(*at));
    Ok(cx.array(found.map(|(index, _)| Value::count(index)))?)
}

fn substring<'a>(
    cx: &mut Context<'a>,
    text: Value<'a>,
    offset: Value<'a>,
    length: Value<'a>,
) -> ValueResult<'a> {
    let text = text.scanned_operand(cx, 1)?;
    let offset = usize::try_from(offset.int_operand(2)?);
    let length = usize::try_from(length.int_operand(3)?).unwrap_or(usize::MAX);
    let offset = offset.map_err(|_| Fault::Failed("negative offset"))?;
    Ok(Value::String(split_after(split_after(text, offset).1, length).0))
}

/// The first `count` code points of `text`, and the rest.
fn split_after(text: &str, count: usize) -> (&str, &str) {
    let at = if count < text.len() { text.char_indices().nth(count) } else { None };
    at.and_then(|(at, _)| text.split_at_checked(at)).unwrap_or((text, ""))
}

fn split<'a>(cx: &mut Context<'a>, text: Value<'a>, separator: Value<'a>) -> ValueResult<'a> {
    let text = text.scanned_operand(cx, 1)?;
    Ok(match separator.scanned_operand(cx, 2)?.as_bytes() {
        [] => cx.array(text.split_inclusive(|_| true).map(Value::String))?,
        [byte] => cx.array(text.split(char::from(*byte)).map(Value::String))?,
        _ => cx.array(text.split(separator.string_operand(2)?).map(Value::String))?,
    })
}

fn concat<'a>(cx: &mut Context<'a>, separator: Value<'a>, parts: Value<'a>) -> ValueResult<'a> {
    let separator = separator.string_operand(1)?;
    let parts = parts.strings_operand(cx, 2)?;
    let mut joined = cx.text();
    joined.reserve(parts.clone().map(|part| part.len() + separator.len()).sum())?;
    for (at, part) in parts.enumerate() {
        if at > 0 {
            joined.push(separator)?;
        }
        joined.push(part)?;
    }
    Ok(joined.into_value())
}

fn map_case<'a>(cx: &mut Context<'a>, text: Value<'a>, map: fn(char) -> char) -> ValueResult<'a> {
    let chars = text.parsed_operand(cx, 1)?.chars();
    if chars.clone().all(|c| map(c) == c) { Ok(text) } else { of_chars(cx, chars.map(map)) }
}

fn of_chars<'a>(cx: &mut Context<'a>, mut chars: impl Iterator<Item = char>) -> ValueResult<'a> {
    let mut text = cx.text();
    chars.try_for_each(|c| text.push_char(c))?;
    Ok(text.into_value())
}

/// Go maps one code point to one, so `İ` loses its dot.
fn lower(c: char) -> char {
    c.to_lowercase().next().unwrap_or(c)
}

/// Go maps one code point to one, so `ß` stays, and a Greek letter keeps the iota below it.
fn upper(c: char) -> char {
    let mut full = c.to_uppercase();
    let code = match u32::from(c) {
        _ if full.len() == 1 => return full.next().unwrap_or(c),
        code @ 0x1f80..=0x1faf => code | 8,
        code @ (0x1fb3 | 0x1fc3 | 0x1ff3) => code + 9,
        code => code,
    };
    char::from_u32(code).unwrap_or(c)
}

fn interpolate<'a>(cx: &mut Context<'a>, parts: Value<'a>) -> ValueResult<'a> {
    let mut text = cx.text();
    for part in parts.array_operand(1)?.iter() {
        match part {
            Value::Set([]) => text.push("<undefined>")?,
            Value::String(part) | Value::Set(&[Value::String(part)]) => text.push(part)?,
            Value::Set([value]) => text.source(*value)?,
            Value::Set(_) => return Err(MULTIPLE_OUTPUTS),
            value => text.source(value)?,
        }
    }
    Ok(text.into_value())
}
