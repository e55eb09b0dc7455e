//! The libraries of Kyverno's dialect: Kyverno's own, and those of cel-go that Kubernetes lacks.

pub(super) mod documents; // JSON and YAML.
pub(super) mod encodings; // Base64, gzip and hashes.
pub(super) mod image;
pub(super) mod math;
pub(crate) mod random;
pub(super) mod regex;
pub(crate) mod resource;
pub(super) mod time;
pub(super) mod transform;
pub(super) mod user;
pub(super) mod x509;

use usher_eval::value::{Struct, Val, map::Entry};

use crate::runtime::{Context, Fault, ValResult};

/// A value of one of Kyverno's own types, which has these few fields.
fn struct_of<'a>(
    cx: &mut Context<'a>,
    name: &'static str,
    fields: &[(&'static str, Val<'a>)],
) -> ValResult<'a> {
    let fields = entries_of(cx, fields)?;
    cx.keep(Struct { name, fields }).map(Val::Struct)
}

fn entries_of<'a>(
    cx: &mut Context<'a>,
    fields: &[(&'static str, Val<'a>)],
) -> Result<&'a [Entry<'a>], Fault<'a>> {
    let mut entries = cx.vec(fields.len())?;
    entries.extend(fields.iter().map(|(key, value)| (Val::Str(key), *value)));
    cx.map(entries)
}

/// An error whose message is `template`, filled with a reason that came from elsewhere.
fn failure<'a>(cx: &mut Context<'a>, template: &'static str, reason: &str) -> Fault<'a> {
    match cx.string(reason) {
        Ok(reason) => cx.error(template, &[reason]),
        Err(exhausted) => exhausted,
    }
}
