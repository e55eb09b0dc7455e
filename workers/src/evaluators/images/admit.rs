//! One review's images. Mutation only resolves tags; validation verifies digests.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio::sync::OnceCell;
use usher_cel::json::Document;
use usher_proto::{images::Unmatched, policy::Reason};

use super::pod_secrets::PodSecrets;
use crate::{
    admission::{Finding, Origin, Review},
    kubernetes::{
        containers::{Use, count_places, new_uses},
        image::{Reference, Version},
        mutation::{Revision, json_patch, revise},
    },
    policy::{evaluator::Output, input::AsyncInput},
    registry::{DENIED, ImageAnswer, ImageQuery, ImageRules},
    runtime::{Context, Interrupted, TransientError},
};

/// The annotation that asks, on a dry run, for a warning about how each image fared. Another
/// policy's denial would otherwise hide that from `usher warm`.
pub const WARM_ANNOTATION: &str = "usher.dev/warm";
pub const WARM_PREFIX: &str = "image ";
/// How long before the deadline verifying stops, so that what is known is reported, and not lost
/// with the rest.
const EARLY: Duration = Duration::from_millis(10);
/// The most images in one object. Each can cost a registry several calls.
const MAX_IMAGES: usize = 100;
/// The work of looking at one container, in the units of [`Context::charge`].
const WORK_PER_CONTAINER: usize = 64;
const SEPARATOR: &str = ": ";

/// One policy's look at one review.
pub(super) struct Check<'a> {
    pub(super) rules: &'a Arc<ImageRules>,
    pub(super) input: &'a AsyncInput,
    /// Whether the request writes a Pod, and not a workload.
    pub(super) is_pod: bool,
    /// They are read when the first image needs them.
    pub(super) pod_secrets: OnceCell<PodSecrets>,
}

/// A tag's digest, or a digest that is verified.
struct Resolved {
    digest: String,
    /// Whether the registry has not answered, so that the tag may have moved since.
    is_stale: bool,
}

/// An image that is named by a tag, and where it stands in a Pod.
struct Tagged {
    name: String,
    image: Reference,
    pointer: String,
}

impl Check<'_> {
    /// Adds to each tag in a Pod the digest that it has now.
    pub(super) async fn pin(&self) -> Result<Output, TransientError> {
        let mut output = Output::default();
        if !self.is_pod || self.input.host.image_verifier().is_err() {
            return Ok(output);
        }
        let rules = self.rules.clone();
        let find = move |review: &Review, context: &Context<'_>| {
            let tagged =
                uses_of(review, context)?.into_iter().filter_map(|used| {
                    let image = Reference::parse(used.image)?;
                    (matches!(image.version, Version::Tag(_)) && rules.covers(&image))
                        .then(|| Tagged { name: used.image.into(), image, pointer: used.pointer() })
                });
            Ok(Vec::from_iter(tagged.take(MAX_IMAGES)))
        };
        let tagged = self.input.compute(find).await?;
        let queries = tagged.iter().filter_map(|it| Some((it, self.query(it.image.clone())?)));
        let resolving =
            queries.map(|(it, query)| async move { (it, self.ask(&it.name, query).await) });
        let resolving = Vec::from_iter(resolving);
        let mut operations = Vec::new();
        for (Tagged { name, pointer, .. }, resolved) in join_all(resolving).await {
            match resolved {
                Ok(Resolved { digest, is_stale }) => {
                    operations.push(json!({"op": "replace", "path": pointer, "value": format!("{name}@{digest}")}));
                    output.findings.extend(is_stale.then(|| Finding::Warning(format!(
                        "{name} is pinned to the digest that it last had, since its registry has not answered"
                    ))));
                }
                Err(finding) => self.report(Err(finding), &mut output),
            }
        }
        if !operations.is_empty() {
            output.changed = self.apply(operations.into()).await?;
        }
        Ok(output)
    }

    /// Verifies each image that the request adds.
    pub(super) async fn validate(&self) -> Result<Output, TransientError> {
        let is_pod = self.is_pod;
        let find = move |review: &Review, context: &Context<'_>| {
            let names = uses_of(review, context)?.into_iter().map(|used| used.image);
            // A template may leave its image blank for a controller to fill in. Its Pod is still checked.
            let names = BTreeSet::from_iter(names.filter(|name| is_pod || !name.trim().is_empty()));
            Ok(Vec::from_iter(names.into_iter().take(MAX_IMAGES + 1).map(String::from)))
        };
        let names = self.input.compute(find).await?;
        if names.len() > MAX_IMAGES {
            let cause = format!("has more than {MAX_IMAGES} different images");
            return Ok(violation("the object", &cause).into());
        }
        let mut output = Output::default();
        for result in join_all(Vec::from_iter(names.iter().map(|name| self.verify(name)))).await {
            self.report(result, &mut output);
        }
        Ok(output)
    }

    /// The word for an image that is admitted, or the finding that refuses it.
    async fn verify(&self, name: &str) -> Result<&'static str, Finding> {
        let image =
            Reference::parse(name).ok_or_else(|| violation(name, "is not a valid image name"))?;
        let query = match self.rules.rule_for(&image) {
            None if self.rules.unmatched == Unmatched::Deny => {
                return Err(violation(name, "is not from an allowed repository"));
            }
            Some(rule) if rule.needs_evidence() => {
                self.rules.query_under(rule, self.input.host.objects(), image)
            }
            _ => return Ok("unmatched"),
        };
        if matches!(query.image.version, Version::Digest(_)) {
            return self.ask(name, query).await.map(|_| "verified");
        }
        // A webhook after ours can add an image, or our own mutation may have failed open.
        let unpinned = "has no digest, so what runs might not be what was verified";
        let must_be_pinned = self.rules.pins
            && self.is_pod
            && matches!(self.input.options.origin, Origin::Webhook(_));
        if must_be_pinned && self.input.policy.enforcement.fails_closed() {
            return Err(violation(name, unpinned));
        }
        let Resolved { digest, .. } = self.ask(name, query.clone()).await?;
        self.ask(name, query.at(digest)).await?;
        if must_be_pinned {
            Err(Finding::RetryAfter { message: format!("{name} {unpinned}"), seconds: 1 })
        } else {
            Ok("verified")
        }
    }

    fn query(&self, image: Reference) -> Option<ImageQuery> {
        self.rules.query(self.input.host.objects(), image)
    }

    async fn ask(&self, name: &str, mut query: ImageQuery) -> Result<Resolved, Finding> {
        let host = &self.input.host;
        let verifier = host.image_verifier().map_err(|error| {
            error.finding(format!("the signature of {name} is in its registry"))
        })?;
        if self.rules.uses_pod_secrets {
            let secrets =
                Box::pin(self.pod_secrets.get_or_init(|| PodSecrets::read(self.input))).await;
            query.pod_logins = secrets.logins_for(&query);
        }
        let about_image = |cause| format!("{name}{SEPARATOR}{cause}");
        match verifier.ask(query, self.input.deadline() - EARLY).await {
            Ok(ImageAnswer::Digest(digest)) => Ok(Resolved { digest, is_stale: false }),
            Ok(ImageAnswer::LastDigest(digest)) => Ok(Resolved { digest, is_stale: true }),
            Ok(ImageAnswer::Metadata(_)) => Err(TransientError::Panicked.into()),
            Ok(ImageAnswer::Refused(cause)) => Err(self.refusal(name, &cause)),
            Err(TransientError::Pending { cause, seconds }) => {
                Err(TransientError::Pending { cause: about_image(cause), seconds }.into())
            }
            Err(error) => Err(TransientError::Unavailable(about_image(error.to_string())).into()),
        }
    }

    /// A registry's denial may be for want of a Secret that could not be read.
    fn refusal(&self, name: &str, cause: &str) -> Finding {
        match self.pod_secrets.get().filter(|_| cause.starts_with(DENIED)) {
            Some(PodSecrets { failure: Some(error), .. }) => {
                TransientError::Unavailable(format!("{name}{SEPARATOR}{error}")).into()
            }
            Some(PodSecrets { mistake: Some(mistake), .. }) => {
                violation(name, &format!("{DENIED}; {mistake}"))
            }
            _ => violation(name, cause),
        }
    }

    async fn apply(&self, patch: Value) -> Result<Option<Revision>, TransientError> {
        let patch = Document::from_value(&patch).map_err(TransientError::unavailable)?;
        let apply = move |review: &Review, context: &Context<'_>| {
            let revised = revise(&review.object_document(), context, |object, editor| {
                Ok(json_patch::apply(object, editor.copy(patch.root())?, editor)?.unwrap_or(object))
            });
            // A Pod that stays unpinned is refused in the validating phase.
            revised.or_else(|error| error.unless_interrupted().map(|_| None))
        };
        self.input.compute(apply).await
    }

    fn report(&self, result: Result<&str, Finding>, output: &mut Output) {
        let review = &self.input.review;
        let warm = review.object().at(&["metadata", "annotations", WARM_ANNOTATION]);
        if warm.as_str().is_some() && review.is_dry_run() {
            let state = match &result {
                Ok(state) => (*state).to_owned(),
                Err(Finding::Violation { message, .. }) => format!("refused: {message}"),
                Err(Finding::Transient(error)) => format!("pending: {error}"),
                Err(_) => "pending".to_owned(),
            };
            output.findings.push(Finding::Warning(format!("{WARM_PREFIX}{state}")));
        }
        output.findings.extend(result.err());
    }
}

/// The cause of a finding without the image's name, which is part of the object.
pub(super) fn summarize(finding: &Finding) -> Option<&str> {
    match finding {
        Finding::RetryAfter { .. } => Some("an image has no digest"),
        Finding::Transient(
            TransientError::Unavailable(cause) | TransientError::Pending { cause, .. },
        ) => cause.split_once(SEPARATOR).map(|(_image, cause)| cause),
        _ => None,
    }
}

/// The images that a request adds.
fn uses_of<'a>(review: &'a Review, context: &Context<'_>) -> Result<Vec<Use<'a>>, Interrupted> {
    let (object, old_object) = (review.object(), review.request().at(&["oldObject"]));
    context.charge((count_places(object) + count_places(old_object)) * WORK_PER_CONTAINER)?;
    Ok(new_uses(object, old_object))
}

fn violation(image: &str, cause: &str) -> Finding {
    let image = &image[..image.floor_char_boundary(512)];
    Finding::Violation {
        code: Reason::Forbidden.code(),
        message: format!("{image}{SEPARATOR}{cause}"),
        summary: format!("an image was refused: {cause}").into(),
        validation: None,
    }
}
