//! Semantic versions.

use std::cmp::Ordering;

use ::semver::{Prerelease, Version};

use super::{Function, conversions::text_operand, function};
use crate::{
    eval::{Context, Fault, NO_OVERLOAD, Outcome},
    value::Val,
};

const PART: &[&str] = &["Semver.() -> int"];
const TEST: &[&str] = &["Semver.(Semver) -> bool"];

pub(super) static FUNCTIONS: &[Function] = &[
    function("semver", &["(string) -> Semver", "(string, bool) -> Semver"], to_semver),
    function("isSemver", &["(string) -> bool", "(string, bool) -> bool"], |cx, args| {
        Ok(Val::Bool(parse(cx, args)?.is_some()))
    }),
    function("major", PART, |_, args| part(args, |[major, _, _]| major)),
    function("minor", PART, |_, args| part(args, |[_, minor, _]| minor)),
    function("patch", PART, |_, args| part(args, |[_, _, patch]| patch)),
    function("isLessThan", TEST, |cx, args| Ok(Val::Bool(order(cx, args)?.is_lt()))),
    function("isGreaterThan", TEST, |cx, args| Ok(Val::Bool(order(cx, args)?.is_gt()))),
    function("compareTo", &["Semver.(Semver) -> int"], |cx, args| {
        Ok(Val::Int(order(cx, args)? as i64))
    }),
];

/// Without the build metadata, which no function reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Semver<'a> {
    release: [u64; 3],
    pub(crate) prerelease: &'a str,
}

fn parse<'a>(cx: &mut Context<'a>, args: &[Val<'a>]) -> Result<Option<Version>, Fault<'a>> {
    let (text, normalize) = match *args {
        [text] => (text, false),
        [text, Val::Bool(normalize)] => (text, normalize),
        _ => return Err(NO_OVERLOAD),
    };
    let text = text_operand(cx, &[text])?;
    let version = if normalize { normalized(text) } else { Version::parse(text).ok() };
    let fits = |id: &str| {
        id.is_empty() || id.contains(|c: char| !c.is_ascii_digit()) || id.parse::<u64>().is_ok()
    };
    Ok(version.filter(|version| version.pre.split('.').all(fits)))
}

/// Drops a `v` and leading zeros, and fills in a missing minor or patch.
fn normalized(text: &str) -> Option<Version> {
    let mut parts: Vec<_> =
        text.strip_prefix('v').unwrap_or(text).splitn(3, '.').map(without_zeros).collect();
    parts.resize(3, "0".to_owned());
    Version::parse(&parts.join(".")).ok()
}

fn without_zeros(part: &str) -> String {
    match part.trim_start_matches('0') {
        _ if part.len() <= 1 => part.to_owned(),
        rest if rest.starts_with(|c: char| c.is_ascii_digit()) => rest.to_owned(),
        rest => format!("0{rest}"),
    }
}

fn to_semver<'a>(cx: &mut Context<'a>, args: &[Val<'a>]) -> Outcome<'a> {
    let version =
        parse(cx, args)?.ok_or_else(|| cx.error("{q} is not a semantic version", args))?;
    let prerelease = cx.copy(&version.pre)?;
    let release = [version.major, version.minor, version.patch];
    cx.keep(Semver { release, prerelease }).map(Val::Semver)
}

fn part<'a>(args: &[Val<'a>], pick: fn([u64; 3]) -> u64) -> Outcome<'a> {
    let [Val::Semver(version)] = args else { return Err(NO_OVERLOAD) };
    Ok(Val::Int(pick(version.release) as i64))
}

fn order<'a>(cx: &mut Context<'a>, args: &[Val<'a>]) -> Result<Ordering, Fault<'a>> {
    let [Val::Semver(a), Val::Semver(b)] = args else { return Err(NO_OVERLOAD) };
    cx.meter.work(a.prerelease.len() + b.prerelease.len())?;
    let key = |version: &Semver| (version.release, Prerelease::new(version.prerelease).ok());
    Ok(key(a).cmp(&key(b)))
}
