//! `regex.globs_match`: whether two simple patterns can match one text.
//!
//! OPA lets a repeated element absorb whole elements of the other pattern, and so misses some
//! intersections, such as that of `a` and `ab*`. This gives the same answers.

use std::str::Chars;

use regex_syntax::hir::{ClassUnicode, ClassUnicodeRange};
use usher_eval::CostMeter;

use crate::{
    runtime::{Context, Fault, ValueResult},
    value::{Halt, MAX_DEPTH, Value, deeper},
};

const INVALID: Fault = Fault::Failed("the input provided is invalid");

#[derive(PartialEq)]
enum Atom {
    Any,
    One(char),
    Set(ClassUnicode),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Repeat {
    Once,
    Star,
    Plus,
}

struct Element {
    atom: Atom,
    repeat: Repeat,
}

pub(super) fn globs_match<'a>(cx: &mut Context<'a>, a: Value<'a>, b: Value<'a>) -> ValueResult<'a> {
    let sources = [a.string_operand(1)?, b.string_operand(2)?];
    cx.meter.allocate(sources.iter().map(|it| 4 * it.len() * size_of::<Element>()).sum())?;
    let [a, b] = sources.map(parse);
    Ok(Value::Bool(intersect(&mut cx.meter, &a?, &b?, MAX_DEPTH)?))
}

fn parse(source: &str) -> Result<Vec<Element>, Fault> {
    let mut elements: Vec<Element> = Vec::new();
    let mut chars = source.chars();
    while let Some(c) = chars.next() {
        let atom = match c {
            '.' => Atom::Any,
            '[' => Atom::Set(set(&mut chars).ok_or(INVALID)?),
            ']' | '*' | '+' => return Err(INVALID),
            '\\' => Atom::One(chars.next().ok_or(INVALID)?),
            _ => Atom::One(c),
        };
        let repeat = match chars.clone().next() {
            Some('*') => Repeat::Star,
            Some('+') => Repeat::Plus,
            _ => Repeat::Once,
        };
        if repeat != Repeat::Once {
            chars.next();
        }
        match elements.last_mut() {
            Some(last) if last.repeat.min(repeat) > Repeat::Once && last.atom == atom => {
                last.repeat = last.repeat.max(repeat);
            }
            _ => elements.push(Element { atom, repeat }),
        }
    }
    Ok(elements)
}

fn set(chars: &mut Chars) -> Option<ClassUnicode> {
    let literal = |c: char, chars: &mut Chars| match c {
        '\\' => chars.next(),
        ']' | '-' => None,
        _ => Some(c),
    };
    let mut ranges = Vec::new();
    loop {
        let low = match chars.next()? {
            ']' => return Some(ClassUnicode::new(ranges)),
            c => literal(c, chars)?,
        };
        let high =
            if chars.as_str().starts_with('-') { literal(chars.nth(1)?, chars)? } else { low };
        ranges.push((low <= high).then(|| ClassUnicodeRange::new(low, high))?);
    }
}

fn overlap(meter: &mut CostMeter, a: &Element, b: &Element) -> Result<bool, Halt> {
    let size = |it: &Element| if let Atom::Set(set) = &it.atom { set.ranges().len() } else { 0 };
    meter.work((1 + size(a)) * (1 + size(b)))?;
    let has = |set: &ClassUnicode, low: char, high: char| {
        set.iter().any(|range| range.start() <= high && low <= range.end())
    };
    Ok(match (&a.atom, &b.atom) {
        (Atom::Any, _) | (_, Atom::Any) => true,
        (Atom::One(a), Atom::One(b)) => a == b,
        (Atom::One(c), Atom::Set(set)) | (Atom::Set(set), Atom::One(c)) => has(set, *c, *c),
        (Atom::Set(a), Atom::Set(b)) => a.iter().any(|range| has(b, range.start(), range.end())),
    })
}

fn intersect<'e>(
    meter: &mut CostMeter,
    mut a: &'e [Element],
    mut b: &'e [Element],
    depth: usize,
) -> Result<bool, Halt> {
    while let ([left, after_left @ ..], [right, after_right @ ..]) = (a, b) {
        match (left.repeat, right.repeat) {
            (Repeat::Once, Repeat::Once) if overlap(meter, left, right)? => {
                (a, b) = (after_left, after_right)
            }
            (Repeat::Once, Repeat::Once) => return Ok(false),
            (Repeat::Once, _) => return absorb(meter, right, after_right, a, deeper(depth)?),
            _ => return absorb(meter, left, after_left, b, deeper(depth)?),
        }
    }
    Ok(a.is_empty() && b.is_empty())
}

/// Whether `repeated` can absorb so much of `other` that what is left intersects `after`.
fn absorb(
    meter: &mut CostMeter,
    repeated: &Element,
    after: &[Element],
    mut other: &[Element],
    depth: usize,
) -> Result<bool, Halt> {
    let mut may_stop = repeated.repeat == Repeat::Star;
    // A repeated element of `other` may absorb the one text that a `+` needs, and go on.
    if let Some(first) = other.first().filter(|first| !may_stop && first.repeat != Repeat::Once)
        && overlap(meter, first, repeated)?
        && intersect(meter, after, other, depth)?
    {
        return Ok(true);
    }
    while let [element, rest @ ..] = other {
        if let Some(next) = after.first().filter(|_| may_stop)
            && overlap(meter, element, next)?
            && intersect(meter, after, other, depth)?
        {
            return Ok(true);
        }
        if !overlap(meter, element, repeated)? {
            return Ok(false);
        }
        may_stop = true;
        other = rest;
    }
    Ok(after.is_empty())
}
