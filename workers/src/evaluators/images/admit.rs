//! One review's images. Mutation only resolves tags; validation verifies digests.

use std::{sync::Arc, time::Duration};

use futures_util::future::join_all;
use tokio::time::Instant;
use usher_cel::json::{Document, Json};
use usher_proto::{images::Unmatched, policy::Reason};

use super::Images;
use crate::{
    admission::{Finding, Outcome, TransientError},
    engine::Admission,
    kubernetes::{
        containers::new_uses,
        image::{Reference, Version},
    },
    policy::Policy,
    registry::{ImageQuery, Verifier},
};

/// On a dry run, asks for a warning that says how each image fared: another policy's denial would
/// otherwise hide that from `usher warm`.
pub const WARM_ANNOTATION: &str = "usher.dev/warm";
pub const WARM_PREFIX: &str = "image ";
/// So that what is known by the deadline is reported, and not lost with the rest.
const EARLY: Duration = Duration::from_millis(10);
/// Each can cost a registry several calls.
const MAX_IMAGES: usize = 100;

pub(crate) struct Check<'a> {
    pub(crate) verifier: &'a Arc<Verifier>,
    pub(crate) admission: &'a Admission,
    pub(crate) policy: &'a Arc<Policy>,
    pub(crate) images: &'a Images,
    pub(crate) deadline: Instant,
}

pub(crate) async fn pin(check: Check<'_>, object: Json<'_>) -> Outcome {
    let request = check.admission.review.attributes();
    let mut outcome = Outcome::default();
    let uses = if check.is_pod() && !check.admission.options.offline {
        new_uses(object, request.old_object)
    } else {
        Vec::new()
    };
    let tagged = uses.iter().filter_map(|used| Some((used, Reference::parse(used.image)?)));
    let tagged = tagged
        .filter(|(_, image)| matches!(image.version, Version::Tag(_)) && check.images.covers(image))
        .take(MAX_IMAGES);
    let check = &check;
    let mut pinned = None;
    for (used, resolved) in join_all(
        tagged
            .map(|(used, image)| async move { (used, check.ask(used.image, image).await) })
            .collect::<Vec<_>>(),
    )
    .await
    {
        match resolved {
            Ok(digest) => {
                let place =
                    pinned.get_or_insert_with(|| object.to_value()).pointer_mut(&used.pointer());
                place
                    .into_iter()
                    .for_each(|image| *image = format!("{}@{digest}", used.image).into());
            }
            Err(finding) => check.report(Err(finding), &mut outcome),
        }
    }
    Outcome { changed: pinned.and_then(|pinned| Document::from_value(&pinned).ok()), ..outcome }
}

pub(crate) async fn validate(check: Check<'_>) -> Outcome {
    let request = check.admission.review.attributes();
    let mut names: Vec<&str> =
        new_uses(request.object, request.old_object).into_iter().map(|used| used.image).collect();
    // A template may leave its image blank for a controller to fill in. Its Pod is still checked.
    names.retain(|name| check.is_pod() || !name.trim().is_empty());
    names.sort_unstable();
    names.dedup();
    if names.len() > MAX_IMAGES {
        return violation("the object", &format!("has more than {MAX_IMAGES} different images"))
            .into();
    }
    let mut outcome = Outcome::default();
    for result in join_all(names.iter().map(|name| check.image(name)).collect::<Vec<_>>()).await {
        check.report(result, &mut outcome);
    }
    outcome
}

impl Check<'_> {
    fn is_pod(&self) -> bool {
        let resource = self.admission.review.attributes().resource;
        resource.group.is_empty() && resource.name == "pods"
    }

    async fn image(&self, name: &str) -> Result<&'static str, Finding> {
        let image =
            Reference::parse(name).ok_or_else(|| violation(name, "is not a valid image name"))?;
        match (self.images.covers(&image), self.images.unmatched) {
            (false, Unmatched::Allow) => return Ok("unmatched"),
            (false, Unmatched::Deny) => {
                return Err(violation(name, "is not from an allowed repository"));
            }
            _ if self.admission.options.offline => {
                return Err(Finding::Skipped(format!(
                    "the signature of {name} is in its registry"
                )));
            }
            _ => {}
        }
        if let Version::Digest(_) = image.version {
            return self.ask(name, image).await.map(|_| "verified");
        }
        // A webhook after ours can add an image, or our own mutation may have failed open.
        let unpinned = "has no digest, so what runs might not be what was verified";
        let must_be_pinned = self.images.pins && self.is_pod() && !self.admission.options.scanning;
        if must_be_pinned && self.policy.fails_closed() {
            return Err(violation(name, unpinned));
        }
        self.ask(name, image.at(self.ask(name, image.clone()).await?)).await?;
        if must_be_pinned {
            Err(Finding::RetryAfter { message: format!("{name} {unpinned}"), seconds: 1 })
        } else {
            Ok("verified")
        }
    }

    /// A tag's digest, or a digest that is verified.
    async fn ask(&self, name: &str, image: Reference) -> Result<String, Finding> {
        let query =
            ImageQuery { policy: self.policy.clone(), set: self.admission.set().clone(), image };
        match self.verifier.ask(query, self.deadline - EARLY).await {
            Ok(answer) => answer.map_err(|cause| violation(name, &cause)),
            Err(TransientError::Pending { cause, seconds }) => {
                Err(Finding::TransientError(TransientError::Pending {
                    cause: format!("{name}: {cause}"),
                    seconds,
                }))
            }
            Err(fault) => Err(Finding::TransientError(TransientError::Unavailable(format!(
                "{name}: {fault}"
            )))),
        }
    }

    fn report(&self, result: Result<&str, Finding>, outcome: &mut Outcome) {
        let review = &self.admission.review;
        if review
            .attributes()
            .object
            .at(&["metadata", "annotations", WARM_ANNOTATION])
            .as_str()
            .is_some()
            && review.is_dry_run()
        {
            let state = match &result {
                Ok(state) => (*state).to_owned(),
                Err(Finding::Violation { message, .. }) => format!("refused: {message}"),
                Err(Finding::TransientError(fault)) => format!("pending: {fault}"),
                Err(_) => "pending".to_owned(),
            };
            outcome.findings.push(Finding::Warning(format!("{WARM_PREFIX}{state}")));
        }
        outcome.findings.extend(result.err());
    }
}

fn violation(image: &str, cause: &str) -> Finding {
    let image = &image[..image.floor_char_boundary(512)];
    Finding::Violation {
        code: Reason::Forbidden.code(),
        message: format!("{image}: {cause}"),
        why: format!("an image was refused: {cause}").into(),
    }
}
