//! The `images` body: images must be signed, and Pods are pinned to what was verified.

mod admit;
mod resource_rules;

use std::{sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use usher_proto::{
    images::{ImagesSpec, Unmatched},
    policy::{Action, PolicySpec, ReinvocationPolicy},
};

use self::admit::Check;
pub use self::admit::{WARM_ANNOTATION, WARM_PREFIX};
use super::{Body, CompileOptions};
use crate::{
    admission::{Finding, Phase},
    kubernetes::{
        field::{FieldError, FieldPath},
        image::Reference,
        resources::ResourceType,
    },
    objects::Objects,
    policy::{
        Policy,
        evaluator::{Describe, EvaluateAsync, Evaluator, Output},
        input::AsyncInput,
    },
    registry::{ImageQuery, ImageRules},
    runtime::TransientError,
};

const PREFETCH_INTERVAL: Duration = Duration::from_mins(10);

pub(crate) const BODY: Body = Body {
    name: "images",
    is_given: |spec| spec.images.is_some(),
    accepts: &["allowExistingViolations"],
    complete: Some(resource_rules::complete),
    compile,
};

/// The evaluator of an `images` policy, in both phases.
pub struct Images {
    pub rules: Arc<ImageRules>,
    unmatched: Unmatched,
    /// The repositories whose tags are verified ahead of need.
    pub prefetch: Vec<Reference>,
    pub prefetch_interval: Duration,
}

fn compile(
    spec: &PolicySpec,
    options: &CompileOptions,
    policy: &mut Policy,
) -> Result<(), FieldError> {
    let Some(images) = &spec.images else { return Ok(()) };
    let at = FieldPath::spec().field("images");
    let pins = policy.enforcement.has_action(Action::Deny) && images.pin_digest != Some(false);
    let rules = ImageRules::compile(images, policy.version(), pins, &options.namespace, &at)?;
    policy.needs.required.extend_from_slice(rules.pull_secrets());
    let evaluator = Evaluator::Async(Arc::new(Images::new(images, rules, &at.field("prefetch"))?));
    policy.mutate = pins.then(|| evaluator.clone());
    policy.validate = Some(evaluator);
    policy.mutation_rules = Some(vec![resource_rules::for_pods()]);
    policy.follows_subresources = true;
    policy.reads_templates_itself =
        policy.matcher.covers_creating(&ResourceType::guess("apps/v1", "Deployment"));
    // An image that a later webhook adds must be pinned too.
    policy.enforcement.reinvocation =
        spec.reinvocation_policy.unwrap_or(ReinvocationPolicy::IfNeeded);
    Ok(())
}

impl Images {
    /// The evaluator of a policy, if it has this body.
    pub fn of(policy: &Policy) -> Option<&Self> {
        policy.evaluator_of_type()
    }

    /// The query about an image under this policy's rules.
    pub fn query(&self, objects: &Objects, image: Reference) -> ImageQuery {
        ImageQuery { rules: self.rules.clone(), objects: objects.clone(), image }
    }

    /// Compiles what a policy wants prefetched. `at` is the path of the spec's `prefetch`.
    fn new(spec: &ImagesSpec, rules: ImageRules, at: &FieldPath) -> Result<Self, FieldError> {
        let interval = spec.prefetch.as_ref().and_then(|prefetch| prefetch.interval);
        let prefetch_interval = interval.map_or(PREFETCH_INTERVAL, |interval| interval.0);
        at.field("interval").require(
            (Duration::from_secs(1)..=Duration::from_hours(24)).contains(&prefetch_interval),
            "must be from 1s to 24h",
        )?;
        let names = spec.prefetch.iter().flat_map(|prefetch| &prefetch.repositories);
        let prefetch = names.enumerate().map(|(index, name)| {
            let at = at.field("repositories").item(index);
            let repository = Reference::parse(name).filter(|repository| rules.covers(repository));
            repository.ok_or_else(|| at.error("is not a repository that the patterns match"))
        });
        let prefetch = prefetch.collect::<Result<_, _>>()?;
        Ok(Self { rules: Arc::new(rules), unmatched: spec.unmatched, prefetch, prefetch_interval })
    }
}

impl Describe for Images {
    fn summarize<'a>(&self, finding: &'a Finding) -> Option<&'a str> {
        admit::summarize(finding)
    }
}

impl EvaluateAsync for Images {
    fn evaluate<'a>(
        &'a self,
        input: &'a AsyncInput,
    ) -> BoxFuture<'a, Result<Output, TransientError>> {
        let check = Check { images: self, input };
        Box::pin(async move {
            match input.options.phase {
                Phase::Mutate => check.pin().await,
                Phase::Validate => check.validate().await,
            }
        })
    }
}
