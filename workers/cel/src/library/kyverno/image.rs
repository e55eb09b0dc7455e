//! Images' names as Kyverno reads them, and `image.GetMetadata`.
//!
//! Kyverno uses go-containerregistry, whose rules are not the container runtime's: Docker Hub is
//! `index.docker.io`, `localhost/web` is on Docker Hub, and a host is kept as it is written.

use usher_eval::value::{Image, Val, image::is_digest};

use super::failure;
use crate::{
    library::{
        Function,
        conversions::text_operand,
        function,
        image::{PART, receiver},
        lookups::ask,
    },
    runtime::{Context, ValResult},
};

const DOCKER_HUB: &str = "index.docker.io";

pub(in crate::library) static FUNCTIONS: &[Function] = &[
    function("image", &["(string) -> Image"], to_image),
    function("parseImageReference", &["(string) -> Image"], to_image),
    function("isImage", &["(string) -> bool"], |cx, args| {
        let text = text_operand(cx, args)?;
        cx.meter.work(text.len())?;
        Ok(Val::Bool(parse(text).is_some()))
    }),
    function("registry", PART, |_, args| Ok(Val::Str(receiver(args)?.registry))),
    function("repository", PART, |_, args| Ok(Val::Str(receiver(args)?.repository))),
    function("tag", PART, |_, args| Ok(Val::Str(receiver(args)?.tag))),
    function("digest", PART, |_, args| Ok(Val::Str(receiver(args)?.digest))),
    function("identifier", PART, |_, args| {
        let image = receiver(args)?;
        Ok(Val::Str(if image.digest.is_empty() { image.tag } else { image.digest }))
    }),
    function("containsDigest", &["Image.() -> bool"], |_, args| {
        Ok(Val::Bool(!receiver(args)?.digest.is_empty()))
    }),
];

pub(in crate::library) static METADATA: &[Function] =
    &[function("image.GetMetadata", &["(string) -> dyn"], metadata).never_folded()];

fn metadata<'a>(cx: &mut Context<'a>, args: &[Val<'a>]) -> ValResult<'a> {
    let image = text_operand(cx, args)?;
    match ask(cx, |cluster, _| cluster.image_metadata(image))? {
        Ok(metadata) => Ok(*metadata.0),
        Err(reason) => Err(failure(cx, "failed to get image data: {}", &reason)),
    }
}

fn to_image<'a>(cx: &mut Context<'a>, args: &[Val<'a>]) -> ValResult<'a> {
    let text = text_operand(cx, args)?;
    cx.meter.work(text.len())?;
    let mut image = parse(text).ok_or_else(|| cx.error("could not parse reference: {}", args))?;
    if image.registry == DOCKER_HUB && !image.repository.contains('/') {
        image.repository = cx.copy(&format!("library/{}", image.repository))?;
    }
    cx.keep(image).map(Val::Image)
}

/// The parts of an image's name, without the `library/` that Docker Hub implies.
fn parse(text: &str) -> Option<Image<'_>> {
    let (name, digest) = match text.split_once('@') {
        Some((name, digest)) if digest.starts_with("sha256:") && is_digest(digest) => {
            (name, digest)
        }
        Some(_) => return None,
        None => (text, ""),
    };
    let tagged = name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/'));
    let (name, tag) = tagged.unwrap_or((name, "latest"));
    let hosted = name.split_once('/').filter(|(first, _)| first.contains(['.', ':']));
    let (host, repository) = hosted.unwrap_or((DOCKER_HUB, name));

    let is_valid = is_host(host) && is_repository(repository) && is_tag(tag);
    let registry = if host == "docker.io" { DOCKER_HUB } else { host };
    let tag = if digest.is_empty() { tag } else { "" };
    is_valid.then_some(Image { registry, repository, tag, digest })
}

/// Whether Go reads all of `host` as a URL's host and port.
fn is_host(host: &str) -> bool {
    let with_port = host.rsplit_once(':').filter(|_| !host.ends_with(']'));
    let (name, port) = with_port.unwrap_or((host, ""));
    let is_allowed = |c: char| {
        !c.is_ascii() || c.is_ascii_alphanumeric() || "-._~!$&'()*+,;=:[]<>\"".contains(c)
    };
    name.chars().all(is_allowed)
        && (!name.starts_with('[') || name.ends_with(']'))
        && port.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_repository(repository: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "_-./".contains(c);
    (2..=255).contains(&repository.len()) && repository.chars().all(is_allowed)
}

fn is_tag(tag: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "_-.".contains(c);
    (1..=128).contains(&tag.len()) && tag.chars().all(is_allowed)
}
