//! Runs one of Kyverno's tests. As there, nothing is defaulted or exempt, and a resource that a
//! policy does not match meets any expectation.

mod files;
mod outcome;

use std::{collections::HashMap, path::Path};

use anyhow::{Context, Result};
use serde_json::Value;
use usher_proto::matching::Operation;
use usher_workers::formats::kyverno::test::{Expected, Test, Verdict};

use self::{
    files::{Inputs, objects_in},
    outcome::{Outcome, PolicyVerdict, Stage},
};
use super::report::CaseResult;
use crate::{
    api::text,
    cli::{output::note, reports::State},
    text::clipped,
};

const MAX_SHOWN_BYTES: usize = 512;
const MAX_SHOWN_CHANGES: usize = 8;

/// A test whose policies have loaded.
struct Runner<'a> {
    inputs: &'a Inputs,
    stages: Vec<Stage>,
    /// What has become of each resource, by its position and the operation.
    outcomes: HashMap<(usize, Operation), Outcome>,
}

/// A case's state, and what there is to say of it.
struct Judged {
    state: State,
    reasons: Vec<String>,
    notes: Vec<String>,
}

pub(super) async fn run(path: &Path, test: &Test) -> Result<Vec<CaseResult>> {
    let file = path.display().to_string();
    test.notes.iter().for_each(note);
    let inputs = Inputs::read(path, test).with_context(|| format!("{file}:{}", test.line))?;
    let mut runner = inputs.source.clone().map(|source| Runner {
        inputs: &inputs,
        stages: Stage::all(&source),
        outcomes: HashMap::new(),
    });
    let mut results = Vec::new();
    let mut add = |line, name, Judged { state, reasons, notes }| {
        results.push(CaseResult { file: file.clone(), line, name, state, reasons, notes })
    };
    for expected in &test.results {
        let patched = expected
            .patched_resources
            .as_ref()
            .map(|it| objects_in(path, std::slice::from_ref(it)));
        let patched = patched.transpose().with_context(|| format!("{file}:{}", expected.line))?;
        for name in names_in(expected, &inputs.resources) {
            let judged = match &mut runner {
                Ok(runner) => runner.case(expected, &name, patched.as_deref()).await?,
                Err(error) => Judged::new(State::CannotRun, error),
            };
            add(expected.line, format!("{}/{name}", expected.policy), judged);
        }
    }
    if !test.checks.is_empty() {
        let reason = "Usher does not run checks; state them as results";
        add(test.line, "checks".into(), Judged::new(State::CannotRun, reason));
    }
    Ok(results)
}

/// The names of the resources that a result is about.
fn names_in(expected: &Expected, resources: &[Value]) -> Vec<String> {
    let specs = expected.resource_specs.iter().map(|spec| match spec.namespace.as_str() {
        "" => spec.name.clone(),
        namespace => format!("{namespace}/{}", spec.name),
    });
    let mut names =
        Vec::from_iter(expected.resources.iter().chain(&expected.resource).cloned().chain(specs));
    if names.is_empty() {
        names.extend(resources.iter().map(|it| text(it, "/metadata/name").to_owned()));
    }
    names
}

fn namespace_of(object: &Value) -> &str {
    Some(text(object, "/metadata/namespace")).filter(|it| !it.is_empty()).unwrap_or("default")
}

/// The positions of the resources of this name. A namespace before it only tells namesakes apart.
fn positions_of(wanted: &str, resources: &[Value]) -> Vec<usize> {
    let (namespace, name) = wanted.rsplit_once('/').unwrap_or(("", wanted));
    let is_named = |at: &usize| [wanted, name].contains(&text(&resources[*at], "/metadata/name"));
    let mut named = Vec::from_iter((0..resources.len()).filter(is_named));
    let is_there = |at: &usize| namespace_of(&resources[*at]) == namespace;
    if named.iter().any(is_there) {
        named.retain(is_there);
    }
    named
}

impl Runner<'_> {
    /// Tests every resource of this name, whatever its kind.
    async fn case(
        &mut self,
        expected: &Expected,
        name: &str,
        patched: Option<&[Value]>,
    ) -> Result<Judged> {
        let is_meant =
            |policy: &str| match (policy.split_once('/'), expected.policy.split_once('/')) {
                (Some((_, name)), None) => name == expected.policy,
                (None, Some((_, name))) => name == policy,
                _ => policy == expected.policy,
            };
        if !self.inputs.policy_names.iter().any(|policy| is_meant(policy)) {
            return Ok(Judged::new(
                State::Failed,
                format!("the test has no policy {:?}", expected.policy),
            ));
        }
        let operation = expected.operation.unwrap_or(self.inputs.operation);
        let mut all = Vec::new();
        for position in positions_of(name, &self.inputs.resources) {
            let resource = &self.inputs.resources[position];
            let key = (position, operation);
            if !self.outcomes.contains_key(&key) {
                let outcome =
                    Outcome::of(resource, operation, &self.inputs.user, &self.stages).await?;
                self.outcomes.insert(key, outcome);
            }
            let outcome = &self.outcomes[&key];
            let verdicts = outcome.verdicts.iter().filter(|it| is_meant(&it.policy));
            let before = all.len();
            all.extend(
                verdicts.map(|verdict| judge(expected, verdict, resource, outcome, patched)),
            );
            if all.len() == before {
                let kind = text(resource, "/kind");
                let mut note =
                    format!("the policy does not match this {kind}, so any result would pass");
                note.extend(outcome.guessed_plural.as_ref().map(|plural| format!(
                    "; its resource is taken to be {plural:?}, unless clusterResources has its definition"
                )));
                all.push(Judged { state: State::Passed, reasons: Vec::new(), notes: vec![note] });
            }
        }
        let worst = all.into_iter().min_by_key(|judged| match judged.state {
            State::Failed => 0,
            State::CannotRun => 1,
            State::Skipped => 2,
            State::Passed => 3 + judged.notes.len(),
        });
        Ok(worst.unwrap_or_else(|| {
            Judged::new(State::Failed, format!("the test has no resource {name:?}"))
        }))
    }
}

fn judge(
    expected: &Expected,
    found: &PolicyVerdict,
    resource: &Value,
    outcome: &Outcome,
    patched: Option<&[Value]>,
) -> Judged {
    let Some(verdict) = found.verdict else { return Judged::new(State::CannotRun, &found.message) };
    let word = |verdict: Verdict| format!("{verdict:?}").to_lowercase();
    let mut reasons = Vec::new();
    if verdict != expected.result {
        let colon = if found.message.is_empty() { "" } else { ": " };
        let reason = format!(
            "expected {}, and got {}{colon}{}",
            word(expected.result),
            word(verdict),
            found.message
        );
        reasons.push(clipped(reason, MAX_SHOWN_BYTES));
    }
    let is_it = |it: &&Value| {
        it["kind"] == resource["kind"]
            && it["metadata"]["name"] == resource["metadata"]["name"]
            && namespace_of(it) == namespace_of(resource)
    };
    match patched.map(|all| all.iter().find(is_it)) {
        // Kyverno passes over the whole case, so it must not fail a run that passed there.
        Some(None) => {
            let note = "patchedResources does not have this resource".to_owned();
            let state = if reasons.is_empty() { State::Passed } else { State::Skipped };
            reasons.extend(
                (state == State::Skipped).then(|| format!("{note}, so Kyverno passes over it")),
            );
            return Judged { state, reasons, notes: vec![note] };
        }
        Some(Some(wanted)) => reasons.extend(differences(wanted, &outcome.object)),
        None => {}
    }
    let state = if reasons.is_empty() { State::Passed } else { State::Failed };
    Judged { state, reasons, notes: Vec::new() }
}

/// How the mutated object differs from the one that is expected.
fn differences(expected: &Value, found: &Value) -> Vec<String> {
    let [expected, found] = [expected, found].map(|object| {
        let mut object = object.clone();
        object
            .get_mut("metadata")
            .and_then(Value::as_object_mut)
            .and_then(|it| it.remove("namespace"));
        tidy(&object).unwrap_or_default()
    });
    let changes = json_patch::diff(&expected, &found).0.into_iter().take(MAX_SHOWN_CHANGES);
    let describe = |change: json_patch::PatchOperation| {
        let path = change.path().as_str();
        let [expected, found] = [&expected, &found]
            .map(|it| it.pointer(path).map_or("absent".into(), Value::to_string));
        clipped(format!("{path} is {found}, and patchedResources has {expected}"), MAX_SHOWN_BYTES)
    };
    changes.map(describe).collect()
}

/// The value without nulls, empty maps and empty lists. `None` if nothing is left.
fn tidy(value: &Value) -> Option<Value> {
    let tidied = match value {
        Value::Null => return None,
        Value::Array(items) => items.iter().filter_map(tidy).collect(),
        Value::Object(fields) => {
            fields.iter().filter_map(|(key, it)| Some((key.clone(), tidy(it)?))).collect()
        }
        // A patch may write 1.0 where a file has 1.
        Value::Number(number)
            if number.as_f64().is_some_and(|it| number.is_f64() && it.fract() == 0.0) =>
        {
            Value::from(number.as_f64().unwrap_or_default() as i64)
        }
        scalar => scalar.clone(),
    };
    let is_empty = tidied.as_array().is_some_and(Vec::is_empty)
        || tidied.as_object().is_some_and(|it| it.is_empty());
    (!is_empty).then_some(tidied)
}

impl Judged {
    fn new(state: State, reason: impl ToString) -> Self {
        Self { state, reasons: vec![reason.to_string()], notes: Vec::new() }
    }
}
