//! Evaluates what is already stored, each object as a dry run of creating it. One page is held at a time.

pub(crate) mod audit;
mod plan;

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use futures_util::{StreamExt, stream};
use serde_json::Value;
use tokio::time::{Instant, sleep_until};
use usher_workers::{
    admission::{
        Options, Origin, Phase, Review, Subject,
        synthetic::{Request, User},
    },
    engine::{Admission, Decision, Engine, PolicyResult},
    kubernetes::resources::ResourceType,
    policy::{Effect, Policy},
};

use self::plan::Step;
use crate::api::{Api, ApiResult, Target};

const TIME_PER_OBJECT: Duration = Duration::from_secs(30);
/// How many objects are evaluated at once. Few, since they count against a policy's concurrency
/// limit as admissions do.
const AT_ONCE: usize = 4;
const USER: &str = "system:usher:scan";

pub(crate) struct Scanner<'a> {
    pub(crate) api: &'a Api,
    pub(crate) engine: &'a Arc<Engine>,
    pub(crate) per_second: usize,
    /// The only namespace to look in, if not all of them and the cluster's own objects.
    pub(crate) namespace: Option<&'a str>,
}

pub(crate) struct Scanned<'a> {
    pub(crate) resource: &'a ResourceType,
    pub(crate) admission: Arc<Admission>,
    pub(crate) decision: Decision,
    /// How many of this resource's objects are done, and how many there are.
    pub(crate) progress: (usize, usize),
}

/// Something that could not be listed for a policy.
pub(crate) struct Gap {
    pub(crate) policy: String,
    pub(crate) cause: String,
    /// Whether it hides only templates under `workloads: Warn`.
    pub(crate) is_advisory: bool,
}

impl Gap {
    fn new(policy: &Policy, cause: String) -> Self {
        Self { policy: policy.name.clone(), cause, is_advisory: false }
    }
}

impl Scanned<'_> {
    /// The result of each policy that applied. One that was skipped has none, and is no pass.
    pub(crate) fn results(&self) -> impl Iterator<Item = (&Arc<Policy>, PolicyResult)> {
        let is_skipped = |policy: &Arc<Policy>| {
            self.decision.with_effect(Effect::Skipped).any(|it| Arc::ptr_eq(&it.policy, policy))
        };
        self.decision.results(&self.admission).filter(move |(policy, _)| !is_skipped(policy))
    }
}

impl Scanner<'_> {
    pub(crate) async fn run(&self, mut each: impl FnMut(Scanned<'_>)) -> ApiResult<Vec<Gap>> {
        let mut gaps = Vec::new();
        let policies = self.engine.set().policies();
        for step in plan::plan(self.api, self.engine.set(), &mut gaps).await? {
            let resource = &step.resource;
            if self.namespace.is_some() && !resource.namespaced {
                continue;
            }
            match self.list(&step, &mut each).await {
                Err(error) if is_lasting(error.code, &resource.group) => {
                    let gap = |at: &usize| {
                        Gap::new(
                            &policies[*at],
                            format!("cannot list {}: {error}", resource.plural),
                        )
                    };
                    gaps.extend(step.own.iter().map(gap));
                    gaps.extend(step.for_templates.iter().map(|at| Gap {
                        is_advisory: !policies[*at].enforces_on_workloads(),
                        ..gap(at)
                    }));
                }
                listed => listed?,
            }
        }
        Ok(gaps)
    }

    async fn list(&self, step: &Step, each: &mut impl FnMut(Scanned<'_>)) -> ApiResult<()> {
        let resource = &step.resource;
        let target = Target::new(&resource.api_version(), &resource.plural)
            .within(self.namespace.unwrap_or_default());
        let mut pages = self.api.pages(&target);
        let mut done = 0;
        while let Some(page) = pages.next().await? {
            let total = done + page.objects_left();
            let mut due = Instant::now();
            let evaluating = stream::iter(page.into_objects()).map(|object| {
                due += Duration::from_secs(1) / self.per_second as u32;
                self.evaluate(object, step, due)
            });
            let mut evaluated = evaluating.buffered(AT_ONCE);
            while let Some(outcome) = evaluated.next().await {
                done += 1;
                outcome.into_iter().for_each(|(admission, decision)| {
                    each(Scanned { resource, admission, decision, progress: (done, total) })
                });
            }
        }
        Ok(())
    }

    async fn evaluate(
        &self,
        object: Value,
        step: &Step,
        due: Instant,
    ) -> Option<(Arc<Admission>, Decision)> {
        sleep_until(due).await;
        let user = User { name: USER.into(), groups: vec!["system:authenticated".into()] };
        let request = Request::creating(&object, &step.resource, "", &user).ok()?;
        let review = Review::from_value(&request.review(object, Value::Null)).ok()?;
        let options = Options {
            origin: Origin::Stored,
            subject: Subject::ObjectAndTemplate,
            ..Options::new(Phase::Validate, Instant::now() + TIME_PER_OBJECT, SystemTime::now())
        };
        let admission = self.engine.clone().select(review, options).await;
        let admission = Arc::new(admission.only(&step.own, &step.for_templates));
        if step.own.is_empty() && !admission.has_template() {
            return None;
        }
        let decision = admission.admit().await;
        Some((admission, decision))
    }
}

/// Whether a list that failed is a gap in the scan, and not a reason to start it again. An add-on's
/// conversion webhook or API server may be down for good.
fn is_lasting(code: u16, group: &str) -> bool {
    let is_add_on = group.contains('.') && !group.ends_with(".k8s.io");
    [403, 404, 405].contains(&code) || (is_add_on && [500, 503].contains(&code))
}

/// What is stored has no growth to evaluate, nothing left to mutate, and no older version.
pub(crate) fn is_scanned(policy: &Policy) -> bool {
    policy.judges_stored() && policy.matcher.constraints.include.iter().any(plan::is_for_creating)
}
