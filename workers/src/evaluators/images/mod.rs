//! The `images` body: images must be signed, and Pods are pinned to what was verified.

mod admit;
mod pod_secrets;
mod predicates;
mod resource_rules;

use std::{sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use tokio::sync::OnceCell;
use usher_proto::{
    images::ImagesSpec,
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
    objects::ObjectQuery,
    policy::{
        Needs, Policy,
        evaluator::{Describe, EvaluateAsync, Evaluator, Output},
        input::AsyncInput,
    },
    registry::{ImageRules, OwnObjects},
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
    let own = OwnObjects {
        namespace: &options.namespace,
        trusted_roots: options.trusted_roots.as_deref(),
    };
    let rules =
        Arc::new(ImageRules::compile(images, policy.version(), pins, own, predicates::compile)?);
    add_needs(&rules, &mut policy.needs);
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

fn add_needs(rules: &Arc<ImageRules>, needs: &mut Needs) {
    needs.required.extend(rules.named_objects().cloned());
    needs.optional.extend(rules.tuf_repositories().find_map(|it| it.shared_in.clone()));
    if rules.uses_pod_secrets {
        needs
            .on_demand
            .extend(["Secret", "ServiceAccount"].map(|kind| ObjectQuery::all("v1", kind)));
    }
    needs.images = Some(rules.clone());
}

impl Images {
    /// The evaluator of a policy, if it has this body.
    pub fn of(policy: &Policy) -> Option<&Self> {
        policy.evaluator_of_type()
    }

    /// Compiles what a policy wants prefetched. `at` is the path of the spec's `prefetch`.
    fn new(spec: &ImagesSpec, rules: Arc<ImageRules>, at: &FieldPath) -> Result<Self, FieldError> {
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
            repository
                .ok_or_else(|| at.error("is not a repository whose images the policy verifies"))
        });
        let prefetch = prefetch.collect::<Result<_, _>>()?;
        Ok(Self { rules, prefetch, prefetch_interval })
    }
}

impl Describe for Images {
    fn summarize<'a>(&self, finding: &'a Finding) -> Option<&'a str> {
        admit::summarize(finding)
    }

    fn may_read_managed_fields(&self) -> bool {
        false
    }
}

impl EvaluateAsync for Images {
    fn evaluate<'a>(
        &'a self,
        input: &'a AsyncInput,
    ) -> BoxFuture<'a, Result<Output, TransientError>> {
        let resource = input.review.attributes().resource;
        let is_pod = resource.group.is_empty() && resource.name == "pods";
        let check = Check { rules: &self.rules, input, is_pod, pod_secrets: OnceCell::new() };
        Box::pin(async move {
            match input.options.phase {
                Phase::Mutate => check.pin().await,
                Phase::Validate => check.validate().await,
            }
        })
    }
}
