//! cel-go's regex extension: `regex.extract`, `regex.extractAll` and `regex.replace`.

use usher_eval::{
    regex::{Groups, Pattern},
    value::Val,
};

use crate::{
    library::{
        Function, function,
        regex::{compile_then, text_to_search},
        strings::limit,
    },
    runtime::{Context, Fault, NO_OVERLOAD, ValResult},
};

pub(in crate::library) static FUNCTIONS: &[Function] = &[
    function("regex.extract", &["(string, string) -> optional<string>"], |cx, args| {
        compile_then(cx, args, extract)
    })
    .or_compiled(extract),
    function("regex.extractAll", &["(string, string) -> list<string>"], |cx, args| {
        compile_then(cx, args, extract_all)
    })
    .or_compiled(extract_all),
    function(
        "regex.replace",
        &["(string, string, string) -> string", "(string, string, string, int) -> string"],
        |cx, args| compile_then(cx, args, replace),
    )
    .or_compiled(replace),
];

fn extract<'a>(cx: &mut Context<'a>, pattern: &Pattern, args: &[Val<'a>]) -> ValResult<'a> {
    Ok(Val::Optional(extracts(cx, pattern, args, 1)?.first()))
}

fn extract_all<'a>(cx: &mut Context<'a>, pattern: &Pattern, args: &[Val<'a>]) -> ValResult<'a> {
    extracts(cx, pattern, args, usize::MAX).map(Val::List)
}

/// The first `limit` matches or, if the pattern has a group, what the group takes in each of them.
/// A group that takes nothing is left out.
fn extracts<'a>(
    cx: &mut Context<'a>,
    pattern: &Pattern,
    args: &[Val<'a>],
    limit: usize,
) -> Result<&'a [Val<'a>], Fault<'a>> {
    let text = text_to_search(cx, pattern, args)?;
    let mut groups = pattern.groups(&mut cx.meter)?;
    let group = groups.names().len().saturating_sub(1);
    if group > 1 {
        let template = "regular expression has more than one capturing group: {q}";
        return Err(cx.error(template, args.get(1..).unwrap_or_default()));
    }
    let mut found = cx.vec(0)?;
    let mut matches = pattern.matches(text);
    for _ in 0..limit {
        let Some(span) = matches.next(&mut cx.meter)? else { break };
        groups.read(&mut cx.meter, text, span)?;
        if let Some(part) = groups.get(text, group).filter(|part| group == 0 || !part.is_empty()) {
            cx.push(&mut found, Val::Str(part))?;
        }
    }
    Ok(found.into_bump_slice())
}

fn replace<'a>(cx: &mut Context<'a>, pattern: &Pattern, args: &[Val<'a>]) -> ValResult<'a> {
    let [_, _, Val::Str(replacement), ref rest @ ..] = *args else { return Err(NO_OVERLOAD) };
    let text = text_to_search(cx, pattern, args)?;
    let mut groups = pattern.groups(&mut cx.meter)?;
    let mut matches = pattern.matches(text);
    let mut replaced = String::new();
    let mut copied_to = 0;
    for _ in 0..limit(rest)? {
        let Some(span) = matches.next(&mut cx.meter)? else { break };
        append(cx, &mut replaced, text.get(copied_to..span.start))?;
        copied_to = span.end;
        groups.read(&mut cx.meter, text, span)?;
        expand(cx, &mut replaced, replacement, text, &groups)?;
    }
    append(cx, &mut replaced, text.get(copied_to..))?;
    cx.string(&replaced)
}

/// Appends `replacement`, in which `\0` to `\9` stand for the groups of a match in `text`.
fn expand<'a>(
    cx: &mut Context<'a>,
    replaced: &mut String,
    replacement: &'a str,
    text: &str,
    groups: &Groups<'_>,
) -> Result<(), Fault<'a>> {
    let invalid = |cx: &mut Context<'a>, why| {
        cx.error("invalid replacement string: '{}' \\ {}", &[replacement, why].map(Val::Str))
    };
    let mut rest = replacement;
    while let Some((plain, escaped)) = rest.split_once('\\') {
        append(cx, replaced, Some(plain))?;
        let part = match escaped.as_bytes().first() {
            Some(b'\\') => Some("\\"),
            Some(digit @ b'0'..=b'9') => {
                let group = usize::from(digit - b'0');
                let last_group = groups.names().len().saturating_sub(1);
                if group > last_group {
                    let template =
                        "replacement string references group {} but regex has only {} group(s)";
                    return Err(
                        cx.error(template, &[group, last_group].map(|n| Val::Int(n as i64)))
                    );
                }
                groups.get(text, group)
            }
            Some(_) => return Err(invalid(cx, "must be followed by a digit or \\")),
            None => return Err(invalid(cx, "not allowed at end")),
        };
        append(cx, replaced, part)?;
        rest = escaped.get(1..).unwrap_or_default();
    }
    append(cx, replaced, Some(rest))
}

fn append<'a>(cx: &mut Context<'a>, to: &mut String, part: Option<&str>) -> Result<(), Fault<'a>> {
    let part = part.unwrap_or_default();
    cx.meter.work(4)?;
    cx.meter.allocate(part.len())?;
    to.push_str(part);
    Ok(())
}
