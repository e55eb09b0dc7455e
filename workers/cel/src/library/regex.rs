//! `matches`, `find` and `findAll`.

use std::{cell::RefCell, collections::VecDeque, rc::Rc};

use usher_eval::{
    regex::{self, Pattern},
    value::Val,
};

use super::{Function, function, strings::limit};
use crate::{
    program::RegexNative,
    runtime::{Context, Fault, NO_OVERLOAD, ValResult},
};

pub(super) static FUNCTIONS: &[Function] = &[
    function("matches", &["(string, string) -> bool", "string.(string) -> bool"], |cx, args| {
        compile_then(cx, args, matches)
    })
    .or_compiled(matches),
    function("find", &["string.(string) -> string"], |cx, args| compile_then(cx, args, find))
        .or_compiled(find),
    function(
        "findAll",
        &["string.(string) -> list<string>", "string.(string, int) -> list<string>"],
        |cx, args| compile_then(cx, args, find_all),
    )
    .or_compiled(find_all),
];

/// How many compiled patterns each thread keeps, and how large each may be. Patterns that come from
/// parameters recur.
const KEPT_PATTERNS: usize = 32;
const KEPT_PATTERN_BYTES: usize = 64 * 1024;

thread_local! {
    static RECENT: RefCell<VecDeque<(String, Rc<Pattern>)>> = const { RefCell::new(VecDeque::new()) };
}

/// Compiles the pattern in `args`, and calls `search` with it.
pub(super) fn compile_then<'a>(
    cx: &mut Context<'a>,
    args: &[Val<'a>],
    search: RegexNative,
) -> ValResult<'a> {
    let [Val::Str(_), Val::Str(source), ..] = *args else { return Err(NO_OVERLOAD) };
    let pattern = compiled(cx, source)?;
    search(cx, &pattern, args)
}

/// Compiles a pattern, unless this thread has kept it.
pub(super) fn compiled<'a>(
    cx: &mut Context<'a>,
    source: &'a str,
) -> Result<Rc<Pattern>, Fault<'a>> {
    cx.meter.work(KEPT_PATTERNS + source.len())?;
    let kept = RECENT.with_borrow(|recent| {
        recent.iter().find(|(known, _)| known == source).map(|(_, pattern)| Rc::clone(pattern))
    });
    kept.map_or_else(|| compile(cx, source), Ok)
}

fn compile<'a>(cx: &mut Context<'a>, source: &'a str) -> Result<Rc<Pattern>, Fault<'a>> {
    let invalid = |cx: &mut Context<'a>, why| {
        cx.error("error parsing regexp: {}: `{}`", &[Val::Str(why), Val::Str(source)])
    };
    let translated = regex::translate(source).map_err(|why| invalid(cx, why))?;
    cx.meter.work(translated.work)?;
    let built = Pattern::build(source, &translated);
    cx.meter.work(built.as_ref().map_or(regex::MAX_BYTES, Pattern::bytes))?;
    let pattern = Rc::new(built.map_err(|why| invalid(cx, why))?);
    if pattern.bytes() + source.len() <= KEPT_PATTERN_BYTES {
        RECENT.with_borrow_mut(|recent| {
            recent.truncate(KEPT_PATTERNS - 1);
            recent.push_front((source.to_owned(), Rc::clone(&pattern)));
        });
    }
    Ok(pattern)
}

/// The text to search, with Kubernetes' cost of the search charged.
pub(super) fn text_to_search<'a>(
    cx: &mut Context<'a>,
    pattern: &Pattern,
    args: &[Val<'a>],
) -> Result<&'a str, Fault<'a>> {
    let [Val::Str(text), ..] = *args else { return Err(NO_OVERLOAD) };
    let cost = (cx.length(text)? + 1).div_ceil(10).saturating_mul(pattern.length().div_ceil(4));
    cx.meter.charge(cost.saturating_sub(1))?;
    Ok(text)
}

fn matches<'a>(cx: &mut Context<'a>, pattern: &Pattern, args: &[Val<'a>]) -> ValResult<'a> {
    let text = text_to_search(cx, pattern, args)?;
    Ok(Val::Bool(pattern.is_match(&mut cx.meter, text)?))
}

fn find<'a>(cx: &mut Context<'a>, pattern: &Pattern, args: &[Val<'a>]) -> ValResult<'a> {
    let text = text_to_search(cx, pattern, args)?;
    let found = pattern.find(&mut cx.meter, text, 0)?;
    Ok(Val::Str(found.and_then(|span| text.get(span)).unwrap_or_default()))
}

fn find_all<'a>(cx: &mut Context<'a>, pattern: &Pattern, args: &[Val<'a>]) -> ValResult<'a> {
    let text = text_to_search(cx, pattern, args)?;
    let limit = limit(args.get(2..).unwrap_or_default())?;
    let mut found = cx.vec(0)?;
    let mut matches = pattern.matches(text);
    while found.len() < limit
        && let Some(span) = matches.next(&mut cx.meter)?
    {
        cx.push(&mut found, Val::Str(text.get(span).unwrap_or_default()))?;
    }
    Ok(Val::List(found.into_bump_slice()))
}
