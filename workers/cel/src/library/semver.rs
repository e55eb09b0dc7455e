//! Kubernetes' functions on semantic versions.

use std::cmp::Ordering;

use ::semver::{Prerelease, Version};

use usher_eval::value::{
    Val,
    semver::{Semver, parse_version},
};

use super::{Function, conversions::text_operand, function};
use crate::runtime::{Context, Fault, NO_OVERLOAD, ValResult};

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

fn parse<'a>(cx: &mut Context<'a>, args: &[Val<'a>]) -> Result<Option<Version>, Fault<'a>> {
    let (text, normalize) = match *args {
        [text] => (text, false),
        [text, Val::Bool(normalize)] => (text, normalize),
        _ => return Err(NO_OVERLOAD),
    };
    let text = text_operand(cx, &[text])?;
    Ok(parse_version(text, normalize))
}

fn to_semver<'a>(cx: &mut Context<'a>, args: &[Val<'a>]) -> ValResult<'a> {
    let version =
        parse(cx, args)?.ok_or_else(|| cx.error("{q} is not a semantic version", args))?;
    let prerelease = cx.copy(&version.pre)?;
    let release = [version.major, version.minor, version.patch];
    cx.keep(Semver { release, prerelease }).map(Val::Semver)
}

fn part<'a>(args: &[Val<'a>], pick: fn([u64; 3]) -> u64) -> ValResult<'a> {
    let [Val::Semver(version)] = args else { return Err(NO_OVERLOAD) };
    Ok(Val::Int(pick(version.release) as i64))
}

fn order<'a>(cx: &mut Context<'a>, args: &[Val<'a>]) -> Result<Ordering, Fault<'a>> {
    let [Val::Semver(a), Val::Semver(b)] = args else { return Err(NO_OVERLOAD) };
    cx.meter.work(a.prerelease.len() + b.prerelease.len())?;
    let key = |version: &Semver| (version.release, Prerelease::new(version.prerelease).ok());
    Ok(key(a).cmp(&key(b)))
}
