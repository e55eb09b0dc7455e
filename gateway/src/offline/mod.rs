//! Takes a request through admission as the API server would, for `usher check` and `usher test`.

mod explanation;
mod guess;
mod indexes;
mod outcome;
mod stages;

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result};
use json_patch::PatchOperation;
use serde_json::Value;
use tokio::time::Instant;
use usher_proto::{matching::Operation, policy::Action};
use usher_workers::{
    admission::{
        Options, Origin, Phase, Review, Subject,
        access::GivenAnswer,
        synthetic::{self, Request},
        workloads::pod_of,
    },
    engine::{Admission, Decision, Engine},
    kubernetes::{
        mutation::{Decoding, Patch},
        resources::ResourceType,
    },
};

use self::indexes::Indexes;
pub(crate) use self::{
    explanation::{Explanation, Verdict},
    guess::{Guess, GuessNotes},
    outcome::{Outcome, Violation},
    stages::Stages,
};
use crate::rebase::{self, Extra};

/// The longest that a webhook can be given.
const TIME_PER_PHASE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy)]
pub(crate) struct Settings {
    pub(crate) fills_defaults: bool,
    pub(crate) explains: bool,
    /// Whether parameters that no file holds have been looked for in a cluster.
    pub(crate) has_cluster: bool,
    /// Whether each object holds its unique keys against those that come after it.
    pub(crate) stores_writes: bool,
}

/// A request, with its objects as their files have them. One that it lacks is null.
pub(crate) struct Write {
    pub(crate) request: Request,
    pub(crate) object: Value,
    pub(crate) old_object: Value,
    /// What a test has the authorizer answer.
    pub(crate) given_answers: Option<Arc<[GivenAnswer]>>,
}

/// Evaluates requests, all at the same `now()`.
pub(crate) struct Simulator {
    engine: Arc<Engine>,
    pub(crate) stages: Stages,
    stages_without_token: Stages,
    /// The indexes of the policies' lookups.
    pub(crate) lookups: Indexes,
    /// The indexes of the keys that objects hold.
    held_keys: Indexes,
    settings: Settings,
    now: SystemTime,
}

/// One request on its way through admission.
struct Run<'a> {
    simulator: &'a Simulator,
    stages: &'a Stages,
    outcome: &'a mut Outcome,
    /// The path of the template whose Pod the request creates.
    via: Option<&'static str>,
    subject: Subject,
    given_answers: Option<Arc<[GivenAnswer]>>,
}

impl Simulator {
    pub(crate) fn new(engine: Engine, settings: Settings) -> Self {
        let stages = Stages::new(engine.host().objects(), settings.fills_defaults);
        let stages_without_token = stages.without_token();
        let policies = engine.set().policies().iter();
        let objects = engine.host().objects();
        Self {
            lookups: Indexes::new(policies.clone().flat_map(|policy| policy.lookups()), objects),
            held_keys: Indexes::new(policies.flat_map(|policy| policy.held_keys()), objects),
            engine: Arc::new(engine),
            stages,
            stages_without_token,
            settings,
            now: SystemTime::now(),
        }
    }

    pub(crate) fn engine(&self) -> &Engine {
        &self.engine
    }

    /// The resource of a manifest's kind, which is a guess if nothing defines the kind.
    pub(crate) fn resource_of(&self, manifest: &Value) -> ResourceType {
        self.engine.host().objects().resource_of(manifest)
    }

    /// Lets lookups find the object that `request` creates from this manifest.
    pub(crate) fn add_to_lookups(&self, manifest: &Value, request: &Request) -> Result<()> {
        let stored = self.stages.stored(self.stages.decode(manifest, request)?.0, request);
        self.lookups.put(&request.endpoint.resource, stored, !request.name.is_empty())
    }

    /// Has an object hold its keys even if it is refused, so that one run finds every duplicate.
    fn store(&self, object: Value, is_named: bool) -> Result<()> {
        if !self.settings.stores_writes || self.held_keys.is_empty() {
            return Ok(());
        }
        self.held_keys.put(&self.resource_of(&object), object, is_named)
    }

    /// The outcome of an AdmissionReview, which is evaluated as it stands.
    pub(crate) async fn review(&self, mut review: Value) -> Result<Outcome> {
        let text = |pointer| review.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
        let mut outcome = Outcome::new(
            text("/request/kind/kind"),
            text("/request/namespace"),
            text("/request/name"),
        );
        let mut run = Run {
            simulator: self,
            stages: &self.stages,
            outcome: &mut outcome,
            via: None,
            subject: Subject::ObjectAndTemplate,
            given_answers: None,
        };
        let Some(patch) = run.mutate(&review).await? else { return Ok(outcome) };
        if !patch.is_empty() {
            let before = review["request"]["object"].take();
            let mutated = patched(&before, &patch)?;
            let objects = self.engine.host().objects();
            review["request"]["object"] =
                objects.decode_as(&mutated, Decoding::ChangedFrom(&before))?.0;
            run.mutate_again(&review).await?;
        }
        run.validate(&review).await?;
        self.store(review["request"]["object"].take(), !outcome.name.is_empty())?;
        outcome.patch = patch;
        Ok(outcome)
    }

    /// The outcome of a write and, for a workload, of the Pod that its template would make.
    pub(crate) async fn write(&self, write: &Write) -> Result<Outcome> {
        let has_pod = || write.object["kind"] == "Pod" || pod_of(&write.object).is_some();
        let (mut outcome, stored) = self.write_through(&self.stages, write).await?;
        if !outcome.allowed && has_pod() {
            outcome = self.unless_only_for_token(outcome, write).await?;
        }
        self.store(stored, !write.request.name.is_empty())?;
        Ok(outcome)
    }

    /// Only the cluster knows whether a ServiceAccount's token is mounted, so it alone refuses no Pod.
    async fn unless_only_for_token(&self, outcome: Outcome, write: &Write) -> Result<Outcome> {
        let (mut without_token, _) = self.write_through(&self.stages_without_token, write).await?;
        if !without_token.allowed {
            return Ok(outcome);
        }
        for Violation { policy, action, message, .. } in outcome.violations {
            if action == Action::Deny {
                without_token.warnings.push(format!(
                    "{policy} refuses it if its ServiceAccount's token is mounted, as it is by default: {message}"
                ));
                without_token.guesses.push(Guess::NoToken { policy });
            }
        }
        Ok(without_token)
    }

    /// The outcome of a write, and the object as it would be stored.
    async fn write_through(&self, stages: &Stages, write: &Write) -> Result<(Outcome, Value)> {
        let Request { endpoint, namespace, name, .. } = &write.request;
        let name = if name.is_empty() { &synthetic::name_of(&write.object) } else { name };
        let mut outcome = Outcome::new(&endpoint.object_kind, namespace, name);
        outcome.guesses.extend(guess::about_kind(&self.engine, endpoint));
        let makes_pods = endpoint.subresource.is_empty();
        let given_answers = write.given_answers.clone();
        let mut run = Run {
            simulator: self,
            stages,
            outcome: &mut outcome,
            via: None,
            subject: Subject::Object,
            given_answers,
        };
        let stored = run.write(write).await?;
        if let Some((path, pod, controller)) = pod_of(&stored).filter(|_| makes_pods) {
            let pods = ResourceType::guess("v1", "Pod");
            let request = Request::creating(&pod, &pods, namespace, &controller)
                .with_context(|| format!("after mutation, in {path}"))?;
            run.via = Some(path);
            run.subject = Subject::PodOfTemplate;
            run.write(&Write {
                request,
                object: pod,
                old_object: Value::Null,
                given_answers: None,
            })
            .await?;
        }
        Ok((outcome, stored))
    }
}

impl Run<'_> {
    async fn phase(&self, phase: Phase, review: &Value) -> Result<(Arc<Admission>, Decision)> {
        let Simulator { engine, settings, now, .. } = self.simulator;
        let options = Options {
            origin: Origin::File,
            subject: self.subject,
            traces_changes: settings.explains,
            given_answers: self.given_answers.clone(),
            ..Options::new(phase, Instant::now() + TIME_PER_PHASE, *now)
        };
        let admission = Arc::new(engine.clone().select(Review::from_value(review)?, options).await);
        let decision = admission.admit().await;
        Ok((admission, decision))
    }

    /// Returns the object as it would be stored. It is null if a mutator has refused it.
    async fn write(&mut self, Write { request, object, old_object, .. }: &Write) -> Result<Value> {
        let mut request = request.clone();
        let stages = self.stages;
        let is_new = request.operation == Operation::Create;
        let (decoded, misfits) = stages.decode(object, &request)?;
        let (old_object, old_misfits) = stages.decode(old_object, &request)?;
        if self.via.is_none() {
            self.outcome
                .warnings
                .extend(old_misfits.iter().map(|it| format!("in oldObject, {it}")));
            self.outcome.warnings.extend(misfits.iter().map(ToString::to_string));
            self.outcome.guesses.extend(misfits.into_iter().map(Guess::Misfit));
        }
        let old_object = stages.stored(old_object, &request);
        let sent = match is_new {
            true => stages.admitted(decoded.clone(), &request),
            false => stages.stored(decoded.clone(), &request),
        };
        let mut review = request.review(sent, old_object);
        let Some(patch) = self.mutate(&review).await? else { return Ok(Value::Null) };
        if !patch.is_empty() {
            let sent = review["request"]["object"].take();
            let mutated = patched(&sent, &patch)?;
            review["request"]["object"] =
                stages.admitted(stages.decode(&mutated, &request)?.0, &request);
            self.mutate_again(&review).await?;
            if self.via.is_none() {
                let without_plugins = rebase::rebase(decoded.clone(), &sent, mutated, Extra::Drop);
                let edited = rebase::rebase(object.clone(), &decoded, without_plugins, Extra::Keep);
                self.outcome.patch = patch_between(object, &edited, patch);
            }
        }
        if is_new {
            let object = stages.created(review["request"]["object"].take(), object, &request)?;
            request.name = object["metadata"]["name"].as_str().unwrap_or(&request.name).to_owned();
            review = request.review(object, Value::Null);
        }
        self.validate(&review).await?;
        Ok(review["request"]["object"].take())
    }

    /// The mutators' patch. `None` if one refuses the request, which then reaches no validator.
    async fn mutate(&mut self, review: &Value) -> Result<Option<Vec<PatchOperation>>> {
        let decision = self.evaluate(Phase::Mutate, review).await?;
        Ok(decision.with_action(Action::Deny).next().is_none().then(|| operations(&decision)))
    }

    /// Warns of mutators that never settle, since the API server may call them more than once.
    async fn mutate_again(&mut self, review: &Value) -> Result<()> {
        let (_, again) = self.phase(Phase::Mutate, review).await?;
        if let Some(change) = operations(&again).first() {
            let names = Vec::from_iter(again.changed_by.iter().map(|policy| policy.name.as_str()));
            self.outcome.warnings.push(format!(
                "{}: changes its own output when it runs again, at {}",
                names.join(", "),
                change.path()
            ));
        }
        Ok(())
    }

    async fn validate(&mut self, review: &Value) -> Result<Decision> {
        self.evaluate(Phase::Validate, review).await
    }

    async fn evaluate(&mut self, phase: Phase, review: &Value) -> Result<Decision> {
        let Simulator { engine, settings, .. } = self.simulator;
        if !engine.set().policies().iter().any(|policy| policy.runs_in(phase)) {
            return Ok(Decision::default());
        }
        let (admission, decision) = self.phase(phase, review).await?;
        self.outcome.record(&decision, self.via);
        let guesses = guess::about_policies(engine, &admission, &decision, settings.has_cluster);
        self.outcome.guesses.extend(guesses.await);
        if settings.explains {
            self.outcome.explain.extend(Explanation::all(engine, &admission, &decision, self.via));
        }
        Ok(decision)
    }
}

fn operations(decision: &Decision) -> Vec<PatchOperation> {
    decision.patch().map(Patch::operations).unwrap_or_default()
}

pub(crate) fn patched(object: &Value, patch: &[PatchOperation]) -> Result<Value> {
    let mut patched = object.clone();
    json_patch::patch(&mut patched, patch)?;
    Ok(patched)
}

/// A patch from a manifest to its edited form: the mutators' own if that does it, being the shorter.
fn patch_between(
    manifest: &Value,
    edited: &Value,
    own: Vec<PatchOperation>,
) -> Vec<PatchOperation> {
    match patched(manifest, &own) {
        Ok(result) if result == *edited => own,
        _ => json_patch::diff(manifest, edited).0,
    }
}
