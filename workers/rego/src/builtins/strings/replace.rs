//! Replacing parts of a string.

use crate::{
    runtime::{Context, Fault, ValueResult},
    value::Value,
};

pub(super) fn replace<'a>(
    cx: &mut Context<'a>,
    text: Value<'a>,
    old: Value<'a>,
    new: Value<'a>,
) -> ValueResult<'a> {
    let mut pieces = text.scanned_operand(cx, 1)?.split(old.scanned_operand(cx, 2)?).peekable();
    let new = new.string_operand(3)?;
    let first = pieces.next().unwrap_or_default();
    if pieces.peek().is_none() {
        return Ok(text);
    }
    let mut replaced = cx.text();
    replaced.push(first)?;
    for piece in pieces {
        replaced.push(new)?;
        replaced.push(piece)?;
    }
    Ok(replaced.into_value())
}

/// Replaces in one pass. Where several keys match, the one that sorts first wins.
pub(super) fn replace_n<'a>(
    cx: &mut Context<'a>,
    patterns: Value<'a>,
    text: Value<'a>,
) -> ValueResult<'a> {
    let entries = patterns.object_operand(1)?.sorted(&mut cx.meter)?;
    let mut rest = text.string_operand(2)?;
    let mut pairs = cx.vec(entries.len())?;
    for (old, new) in entries {
        let pair = old.as_str().zip(new.as_str());
        pairs.push(pair.ok_or(Fault::Operand(1, "must map strings to strings"))?);
    }
    let work_per_step: usize = pairs.iter().map(|(old, _)| 1 + old.len() / 32).sum();
    let mut replaced = cx.text();
    let mut matched_nothing = false;
    loop {
        replaced.meter.work(work_per_step)?;
        // An empty key matches once at each place.
        let mut candidates = pairs.iter().filter(|(old, _)| !(matched_nothing && old.is_empty()));
        let found = candidates.find_map(|(old, new)| Some((rest.strip_prefix(old)?, *new)));
        matched_nothing = found.is_some_and(|(after, _)| after.len() == rest.len());
        let (after, piece) = match found {
            Some(found) => found,
            None if rest.is_empty() => return Ok(replaced.into_value()),
            None => {
                let (first, after) = super::split_after(rest, 1);
                (after, first)
            }
        };
        replaced.push(piece)?;
        rest = after;
    }
}
