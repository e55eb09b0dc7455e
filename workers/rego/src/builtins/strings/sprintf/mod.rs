//! `sprintf`, which is Go's, down to what it prints for a mistake such as `%!v(MISSING)`.

mod directive; // Reading `%-8.2f`.
mod float;
mod verbs; // Writing one argument.

use self::{directive::Reader, verbs::Spec};
use crate::{
    runtime::{Context, ValueResult},
    value::Value,
};

/// What a message's arguments usually add to its format.
const ARGUMENT_BYTES: usize = 128;

pub(super) fn sprintf<'a>(
    cx: &mut Context<'a>,
    format: Value<'a>,
    arguments: Value<'a>,
) -> ValueResult<'a> {
    let mut reader = Reader::new(format.scanned_operand(cx, 1)?, arguments.array_operand(2)?);
    let mut out = cx.text();
    // Room for most messages, which then need not be moved as they grow.
    out.reserve(reader.rest.len() + ARGUMENT_BYTES)?;
    while let Some((literal, rest)) = split_at_percent(reader.rest) {
        out.meter.work(4)?;
        out.push(literal)?;
        reader.rest = rest;
        let Some(spec) = reader.directive(&mut out)? else {
            out.push("%!(NOVERB)")?;
            break;
        };
        if spec.verb == '%' {
            out.push("%")?;
        } else if reader.has_bad_index {
            write!(out, "%!{}(BADINDEX)", spec.verb)?;
        } else if let Some(argument) = reader.take_argument() {
            spec.write(&mut out, argument)?;
        } else {
            write!(out, "%!{}(MISSING)", spec.verb)?;
        }
    }
    out.push(reader.rest)?;
    if !reader.is_reordered && reader.has_arguments() {
        out.push("%!(EXTRA ")?;
        while let Some(argument) = reader.take_argument() {
            Spec::of('v').write_typed(&mut out, argument)?;
            out.push(if reader.has_arguments() { ", " } else { ")" })?;
        }
    }
    Ok(out.into_value())
}

/// `split_once('%')`, which is slow to start for texts as short as those between verbs.
fn split_at_percent(format: &str) -> Option<(&str, &str)> {
    let at = format.bytes().position(|byte| byte == b'%')?;
    format.get(..at).zip(format.get(at + 1..))
}
