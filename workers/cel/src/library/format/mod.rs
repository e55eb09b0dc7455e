//! `format`, as version 2 of cel-go's strings extension has it. Later versions print differently.

mod number;
mod text;

use usher_eval::value::Val;

use super::{Function, function};
use crate::{
    runtime::{Cause, Context, Fault, NO_OVERLOAD, ValResult},
    types::Type,
};
use text::Output;

pub(super) static FUNCTIONS: &[Function] =
    &[function("format", &["string.(list<dyn>) -> string"], format)];

const DEFAULT_PRECISION: usize = 6;
const TOO_FEW: &str = "index out of range: too few arguments supplied to string.format";

/// A part of a template: plain text, or a clause such as `%.2f`.
#[derive(Clone, Copy)]
enum Piece<'t> {
    Text(&'t str),
    Clause { verb: char, precision: usize },
}

fn pieces(mut rest: &str) -> impl Iterator<Item = Result<Piece<'_>, &'static str>> {
    std::iter::from_fn(move || {
        let next = (!rest.is_empty()).then(|| first_piece(rest))?;
        rest = next.map_or("", |(_, rest)| rest);
        Some(next.map(|(piece, _)| piece))
    })
}

fn first_piece(template: &str) -> Result<(Piece<'_>, &str), &'static str> {
    let Some(clause) = template.strip_prefix('%') else {
        let (text, rest) = template.split_at(template.find('%').unwrap_or(template.len()));
        return Ok((Piece::Text(text), rest));
    };
    if let Some(rest) = clause.strip_prefix('%') {
        return Ok((Piece::Text("%"), rest));
    }
    let (precision, clause) = match clause.strip_prefix('.') {
        Some(clause) => {
            let (digits, rest) =
                clause.split_at(clause.bytes().take_while(u8::is_ascii_digit).count());
            (digits.parse().map_err(|_| "could not parse formatting clause: bad precision")?, rest)
        }
        None => (DEFAULT_PRECISION, clause),
    };
    let mut chars = clause.chars();
    match chars.next().ok_or("unexpected end of string")? {
        verb if "sdfebxXo".contains(verb) => {
            Ok((Piece::Clause { verb, precision }, chars.as_str()))
        }
        _ => Err("could not parse formatting clause: unrecognized formatting clause"),
    }
}

/// The message for an argument that the clause `verb` does not take.
fn mismatch(verb: char) -> &'static str {
    match verb {
        'd' => "error during formatting: decimal clause can only be used on integers",
        'f' => "error during formatting: fixed-point clause can only be used on doubles",
        'e' => "error during formatting: scientific clause can only be used on doubles",
        'b' => "error during formatting: only integers and bools can be formatted as binary",
        'o' => "error during formatting: octal clause can only be used on integers",
        'x' | 'X' => {
            "error during formatting: only integers, byte buffers, and strings can be formatted as hex"
        }
        _ => {
            "error during formatting: string clause can only be used on strings, bools, bytes, \
             ints, doubles, maps, lists, types, durations, and timestamps"
        }
    }
}

/// Checks a template against its arguments' types, as Kubernetes does at compile time when both are
/// written out.
pub(crate) fn check_template(template: &str, args: &[Type]) -> Result<(), &'static str> {
    let mut args = args.iter();
    for piece in pieces(template) {
        let Piece::Clause { verb, .. } = piece? else { continue };
        match (verb, args.next().ok_or(TOO_FEW)?) {
            ('s', Type::Named(_) | Type::Optional(_)) => return Err(mismatch(verb)),
            ('s', _)
            | (_, Type::Dyn | Type::Param(_))
            | ('d' | 'b' | 'o' | 'x' | 'X', Type::Int | Type::Uint)
            | ('f' | 'e', Type::Double | Type::String)
            | ('x' | 'X', Type::String | Type::Bytes)
            | ('b', Type::Bool) => {}
            _ => return Err(mismatch(verb)),
        }
    }
    args.next().map_or(Ok(()), |_| Err("too many arguments supplied to string.format"))
}

fn format<'a>(cx: &mut Context<'a>, args: &[Val<'a>]) -> ValResult<'a> {
    let [Val::Str(template), Val::List(args)] = *args else { return Err(NO_OVERLOAD) };
    cx.scan(template, 1)?;
    let mut out = Output::new(cx);
    let mut args = args.iter();
    for piece in pieces(template) {
        match piece.map_err(|why| out.fail(why))? {
            Piece::Text(text) => out.write(text)?,
            Piece::Clause { verb, precision } => {
                let value = args.next().ok_or(&Cause::Text(TOO_FEW))?;
                clause(&mut out, verb, precision, *value)?;
            }
        }
    }
    out.finish()
}

fn clause<'a>(
    out: &mut Output<'_, 'a>,
    verb: char,
    precision: usize,
    value: Val<'a>,
) -> Result<(), Fault<'a>> {
    let text = match (verb, value) {
        ('s', _) => return out.plain(value),
        ('x' | 'X', Val::Str(text)) => return out.hexadecimal(text.as_bytes(), verb),
        ('x' | 'X', Val::Bytes(bytes)) => return out.hexadecimal(bytes, verb),
        ('b', Val::Bool(value)) => number::integer(value.into(), verb),
        (_, Val::Int(value)) => number::integer(value.into(), verb),
        (_, Val::Uint(value)) => number::integer(value.into(), verb),
        (_, Val::Double(value)) => number::double(value, verb, precision),
        (_, Val::Str(name @ ("NaN" | "Infinity" | "-Infinity"))) => {
            name.parse().ok().and_then(|value| number::double(value, verb, precision))
        }
        _ => None,
    };
    let text = text.ok_or_else(|| out.fail(mismatch(verb)))?;
    out.number(&text)
}
