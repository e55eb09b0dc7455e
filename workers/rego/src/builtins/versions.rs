//! Semantic versions. OPA takes more than the standard and the `semver` crate do: a leading `v`,
//! leading zeros, and a `-` or a `+` that nothing follows.

use super::{
    operands::is_valid,
    table::{Builtin, binary, unary},
};
use crate::{
    runtime::{Context, Fault},
    value::Value,
};

pub(super) static FUNCTIONS: &[Builtin] = &[
    unary("semver.is_valid", |cx, text| is_valid(version(cx, text, 1))),
    binary("semver.compare", |cx, a, b| {
        b.string_operand(2).and(a.string_operand(1))?;
        Ok(Value::Int(version(cx, a, 1)?.cmp(&version(cx, b, 2)?) as i64))
    }),
];

/// A version's parts, in the order of their precedence.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Version<'a> {
    numbers: [i64; 3],
    is_release: bool,
    prerelease: &'a [Identifier<'a>],
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Identifier<'a> {
    Number(i64),
    Text(&'a str),
}

fn version<'a>(
    cx: &mut Context<'a>,
    operand: Value<'a>,
    position: u8,
) -> Result<Version<'a>, Fault> {
    const INVALID: Fault = Fault::Failed("the string is not a valid SemVer");
    let text = operand.parsed_operand(cx, position)?;
    let text = text.strip_prefix('v').unwrap_or(text);
    let (text, build) = text.split_once('+').unwrap_or((text, ""));
    let (core, prerelease) = text.split_once('-').unwrap_or((text, ""));
    let mut numbers = core.splitn(3, '.').map(|number| number.parse().ok());
    let mut number = || numbers.next().flatten().ok_or(INVALID);
    let numbers = [number()?, number()?, number()?];
    if !are_identifiers(build) || !are_identifiers(prerelease) {
        return Err(INVALID);
    }
    let identifiers = prerelease.split('.').map(|text| {
        let is_number = text.bytes().all(|byte| byte.is_ascii_digit());
        if is_number {
            Identifier::Number(text.parse().unwrap_or(i64::MAX))
        } else {
            Identifier::Text(text)
        }
    });
    let identifiers = cx.collect(identifiers)?.into_bump_slice();
    Ok(Version { numbers, is_release: prerelease.is_empty(), prerelease: identifiers })
}

fn are_identifiers(text: &str) -> bool {
    let is_allowed = |byte: u8| byte == b'-' || byte.is_ascii_alphanumeric();
    text.is_empty() || text.split('.').all(|part| !part.is_empty() && part.bytes().all(is_allowed))
}
