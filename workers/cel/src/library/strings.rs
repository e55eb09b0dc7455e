//! CEL's string functions, and version 2 of cel-go's extension. Positions count characters.

use usher_eval::value::Val;

use super::{Function, function};
use crate::runtime::{Context, Fault, NO_OVERLOAD, ValResult};

const TEST: &[&str] = &["string.(string) -> bool"];
const CHANGE: &[&str] = &["string.() -> string"];
const SEARCH: &[&str] = &["string.(string) -> int", "string.(string, int) -> int"];

pub(super) static FUNCTIONS: &[Function] = &[
    function("contains", TEST, contains),
    function("startsWith", TEST, |cx, args| affix(cx, args, |text, end| text.starts_with(end))),
    function("endsWith", TEST, |cx, args| affix(cx, args, |text, end| text.ends_with(end))),
    function("charAt", &["string.(int) -> string"], char_at),
    function("indexOf", SEARCH, |cx, args| search(cx, args, false)),
    function("lastIndexOf", SEARCH, |cx, args| search(cx, args, true)),
    function("lowerAscii", CHANGE, |cx, args| recase(cx, args, str::make_ascii_lowercase)),
    function("upperAscii", CHANGE, |cx, args| recase(cx, args, str::make_ascii_uppercase)),
    function("trim", CHANGE, trim),
    function("substring", &["string.(int) -> string", "string.(int, int) -> string"], substring),
    function(
        "replace",
        &["string.(string, string) -> string", "string.(string, string, int) -> string"],
        replace,
    ),
    function(
        "split",
        &["string.(string) -> list<string>", "string.(string, int) -> list<string>"],
        split,
    ),
    function("join", &["list<string>.() -> string", "list<string>.(string) -> string"], join),
    function("strings.quote", &["(string) -> string"], quote),
];

pub(super) static JSON_PATCH: &[Function] =
    &[function("jsonpatch.escapeKey", &["(string) -> string"], |cx, args| {
        let [key] = *args else { return Err(NO_OVERLOAD) };
        let key = replace(cx, &[key, Val::Str("~"), Val::Str("~0")])?;
        replace(cx, &[key, Val::Str("/"), Val::Str("~1")])
    })];

fn contains<'a>(cx: &mut Context<'a>, args: &[Val<'a>]) -> ValResult<'a> {
    let [Val::Str(text), Val::Str(part)] = *args else { return Err(NO_OVERLOAD) };
    let cost = cx.length(text)?.div_ceil(10).saturating_mul(cx.length(part)?.div_ceil(10));
    cx.meter.charge(cost.saturating_sub(1))?;
    Ok(Val::Bool(text.contains(part)))
}

fn affix<'a>(
    cx: &mut Context<'a>,
    args: &[Val<'a>],
    test: fn(&str, &str) -> bool,
) -> ValResult<'a> {
    let [Val::Str(text), Val::Str(end)] = *args else { return Err(NO_OVERLOAD) };
    cx.scan(if end.len() < text.len() { end } else { text }, 1)?;
    Ok(Val::Bool(test(text, end)))
}

/// The byte at which character `index` starts. One past the last character is the end.
fn byte_of<'a>(cx: &mut Context<'a>, text: &str, index: i64) -> Result<usize, Fault<'a>> {
    cx.meter.work(text.len().min(index.unsigned_abs() as usize) / 4)?;
    let mut starts = text.char_indices().map(|(at, _)| at).chain([text.len()]);
    let found = usize::try_from(index).ok().and_then(|index| starts.nth(index));
    found.ok_or_else(|| cx.error("index out of range: {}", &[Val::Int(index)]))
}

fn char_at<'a>(cx: &mut Context<'a>, args: &[Val<'a>]) -> ValResult<'a> {
    let [Val::Str(text), Val::Int(index)] = *args else { return Err(NO_OVERLOAD) };
    let start = byte_of(cx, text, index)?;
    Ok(Val::Str(text.get(start..text.ceil_char_boundary(start + 1)).unwrap_or_default()))
}

fn search<'a>(cx: &mut Context<'a>, args: &[Val<'a>], backwards: bool) -> ValResult<'a> {
    let (text, part, from) = match *args {
        [Val::Str(text), Val::Str(part)] => (text, part, None),
        [Val::Str(text), Val::Str(part), Val::Int(from)] => (text, part, Some(from)),
        _ => return Err(NO_OVERLOAD),
    };
    cx.scan(text, 1)?;
    cx.meter.work(part.len() / 4)?;
    let length = cx.length(text)? as i64;
    let start = match from {
        Some(from) if part.is_empty() => return Ok(Val::Int(from)),
        Some(from) if from >= length => return Ok(Val::Int(-1)),
        Some(from) => byte_of(cx, text, from)?,
        None if backwards => text.len(),
        None => 0,
    };
    let found = if backwards {
        text.get(..text.floor_char_boundary(start + part.len())).and_then(|head| head.rfind(part))
    } else {
        text.get(start..).and_then(|tail| tail.find(part)).map(|at| start + at)
    };
    let before = found.and_then(|at| text.get(..at));
    Ok(Val::Int(before.map_or(-1, |before| before.chars().count() as i64)))
}

fn recase<'a>(cx: &mut Context<'a>, args: &[Val<'a>], change: fn(&mut str)) -> ValResult<'a> {
    let [Val::Str(text)] = *args else { return Err(NO_OVERLOAD) };
    cx.scan(text, 1)?;
    let mut copy = cx.text(text.len())?;
    copy.push_str(text);
    change(&mut copy);
    Ok(Val::Str(copy.into_bump_str()))
}

fn trim<'a>(cx: &mut Context<'a>, args: &[Val<'a>]) -> ValResult<'a> {
    let [Val::Str(text)] = *args else { return Err(NO_OVERLOAD) };
    cx.scan(text, 1)?;
    Ok(Val::Str(text.trim()))
}

fn substring<'a>(cx: &mut Context<'a>, args: &[Val<'a>]) -> ValResult<'a> {
    let (text, start, end) = match *args {
        [Val::Str(text), Val::Int(start)] => (text, start, None),
        [Val::Str(text), Val::Int(start), Val::Int(end)] => (text, start, Some(end)),
        _ => return Err(NO_OVERLOAD),
    };
    cx.scan(text, 1)?;
    if let Some(end) = end.filter(|end| start > *end) {
        let template = "invalid substring range. start: {}, end: {}";
        return Err(cx.error(template, &[Val::Int(start), Val::Int(end)]));
    }
    let start = byte_of(cx, text, start)?;
    let end = end.map_or(Ok(text.len()), |end| byte_of(cx, text, end))?;
    Ok(Val::Str(text.get(start..end).unwrap_or_default()))
}

/// The limit on a count that an optional last argument gives. A negative argument means no limit.
pub(super) fn limit(rest: &[Val]) -> Result<usize, Fault<'static>> {
    match *rest {
        [] => Ok(usize::MAX),
        [Val::Int(limit)] => Ok(usize::try_from(limit).unwrap_or(usize::MAX)),
        _ => Err(NO_OVERLOAD),
    }
}

fn replace<'a>(cx: &mut Context<'a>, args: &[Val<'a>]) -> ValResult<'a> {
    let [Val::Str(text), Val::Str(old), Val::Str(new), ref rest @ ..] = *args else {
        return Err(NO_OVERLOAD);
    };
    cx.scan(text, 2)?;
    cx.meter.work(old.len() / 4)?;
    let count = text.matches(old).take(limit(rest)?).count();
    cx.meter.work(4 * count)?;
    let kept = text.len() - count * old.len();
    let mut result = cx.text(count.saturating_mul(new.len()).saturating_add(kept))?;
    for (at, piece) in text.splitn(count + 1, old).enumerate() {
        result.push_str(if at == 0 { "" } else { new });
        result.push_str(piece);
    }
    Ok(Val::Str(result.into_bump_str()))
}

fn split<'a>(cx: &mut Context<'a>, args: &[Val<'a>]) -> ValResult<'a> {
    let [Val::Str(text), Val::Str(separator), ref rest @ ..] = *args else {
        return Err(NO_OVERLOAD);
    };
    let limit = limit(rest)?;
    cx.scan(text, 2)?;
    cx.meter.work(separator.len() / 4)?;
    if !separator.is_empty() {
        return cx.list(text.splitn(limit, separator).map(Val::Str));
    }
    // Go gives the characters, with no empty string at either end.
    let pieces = text.char_indices().take(limit).enumerate().map(|(index, (at, c))| {
        let end = if index + 1 == limit { text.len() } else { at + c.len_utf8() };
        Val::Str(text.get(at..end).unwrap_or_default())
    });
    cx.list(pieces)
}

fn join<'a>(cx: &mut Context<'a>, args: &[Val<'a>]) -> ValResult<'a> {
    let (items, separator) = match *args {
        [Val::List(items)] => (items, ""),
        [Val::List(items), Val::Str(separator)] => (items, separator),
        _ => return Err(NO_OVERLOAD),
    };
    cx.meter.work(items.len())?;
    let mut bytes = 0_usize;
    for item in items {
        let Val::Str(text) = item else {
            return Err(cx.error("join: invalid input: {}", &[*item]));
        };
        bytes = bytes.saturating_add(text.len() + separator.len());
    }
    let mut joined = cx.text(bytes)?;
    for (at, item) in items.iter().enumerate() {
        joined.push_str(if at == 0 { "" } else { separator });
        joined.push_str(if let Val::Str(text) = item { text } else { "" });
    }
    cx.scan(&joined, 2)?;
    Ok(Val::Str(joined.into_bump_str()))
}

fn quote<'a>(cx: &mut Context<'a>, args: &[Val<'a>]) -> ValResult<'a> {
    let [Val::Str(text)] = *args else { return Err(NO_OVERLOAD) };
    cx.scan(text, 1)?;
    let mut quoted = cx.text(2 * text.len() + 2)?;
    quoted.push('"');
    for c in text.chars() {
        match escape_letter(c) {
            Some(letter) => quoted.extend(['\\', letter]),
            None => quoted.push(c),
        }
    }
    quoted.push('"');
    Ok(Val::Str(quoted.into_bump_str()))
}

/// What follows the backslash when Go quotes `c`.
pub(super) fn escape_letter(c: char) -> Option<char> {
    Some(match c {
        '\x07' => 'a',
        '\x08' => 'b',
        '\x0c' => 'f',
        '\n' => 'n',
        '\r' => 'r',
        '\t' => 't',
        '\x0b' => 'v',
        '\\' | '"' => c,
        _ => return None,
    })
}
