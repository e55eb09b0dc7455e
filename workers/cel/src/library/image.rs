//! `image()`, which reads an image's name as `images` policies do.

use usher_eval::value::{
    Image, Val,
    image::{Reference, Version},
};

use super::{Function, conversions::text_operand, function};
use crate::runtime::{Context, Fault, NO_OVERLOAD, ValResult};

pub(super) const PART: &[&str] = &["Image.() -> string"];

pub(super) static FUNCTIONS: &[Function] = &[
    function("image", &["(string) -> Image"], to_image),
    function("isImage", &["(string) -> bool"], |cx, args| {
        Ok(Val::Bool(parse(cx, args)?.is_some()))
    }),
    function("registry", PART, |_, args| Ok(Val::Str(receiver(args)?.registry))),
    function("repository", PART, |_, args| Ok(Val::Str(receiver(args)?.repository))),
    function("tag", PART, |_, args| Ok(Val::Str(receiver(args)?.tag))),
    function("digest", PART, |_, args| Ok(Val::Str(receiver(args)?.digest))),
];

pub(super) fn receiver<'a>(args: &[Val<'a>]) -> Result<&'a Image<'a>, Fault<'a>> {
    if let [Val::Image(image)] = *args { Ok(image) } else { Err(NO_OVERLOAD) }
}

fn parse<'a>(cx: &mut Context<'a>, args: &[Val<'a>]) -> Result<Option<Reference>, Fault<'a>> {
    let text = text_operand(cx, args)?;
    cx.meter.work(60 + text.len())?;
    Ok(Reference::parse(text))
}

fn to_image<'a>(cx: &mut Context<'a>, args: &[Val<'a>]) -> ValResult<'a> {
    let parsed = parse(cx, args)?.ok_or_else(|| cx.error("{q} is not an image's name", args))?;
    let name = parsed.usual_repository().unwrap_or(parsed.repository);
    let (registry, repository) = cx.copy(&name)?.split_once('/').unwrap_or_default();
    let (tag, digest) = match &parsed.version {
        Version::Tag(tag) => (cx.copy(tag)?, ""),
        Version::Digest(digest) => ("", cx.copy(digest)?),
    };
    cx.keep(Image { registry, repository, tag, digest }).map(Val::Image)
}
