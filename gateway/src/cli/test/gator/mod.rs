//! Runs one of gator's suites. As there, nothing is defaulted, added or exempt.

mod request;

use std::{path::Path, sync::Arc};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use usher_workers::{
    engine::{Decision, EngineConfig},
    formats::{
        document::{self, Dialect, FileError, Reader},
        gatekeeper::suite::{self, Assertion, Case, Count, Fixture, Suite, Test},
    },
    matching::Exemptions,
    policy::Effect,
};

use super::{
    discovery::{beside, only_object},
    report::CaseResult,
};
use crate::{
    cli::{output::note, reports::State},
    disk,
    text::{clipped, count},
};

/// How much of the violations a failed case shows.
const MAX_SHOWN: usize = 8;
const MAX_SHOWN_BYTES: usize = 512;

type Outcome = (State, Vec<String>);

/// A test's objects, or why they do not load.
struct Fixtures {
    template: Result<Vec<Fixture>, FileError>,
    /// The constraint and any expansions.
    others: Result<Vec<Fixture>, FileError>,
}

pub(super) async fn run(path: &Path, suite: &Suite) -> Result<Vec<CaseResult>> {
    let file = path.display().to_string();
    suite.notes.iter().for_each(note);
    let config = EngineConfig::offline(Exemptions::default());
    let mut results = Vec::new();
    let mut add = |line: usize, name: String, (state, reasons): Outcome| {
        results.push(CaseResult {
            file: file.clone(),
            line,
            name,
            state,
            reasons,
            notes: Vec::new(),
        })
    };
    for test in &suite.tests {
        let place = || format!("{file}:{}: test {:?}", test.line, test.name);
        let fixtures = (!suite.skip && !test.skip).then(|| Fixtures::read(path, test));
        let fixtures = fixtures.transpose().with_context(place)?;
        if test.cases.is_empty() {
            let outcome = fixtures.as_ref().map_or_else(skipped, |it| it.load_alone(test.invalid));
            add(test.line, test.name.clone(), outcome);
        }
        for case in &test.cases {
            let place = || format!("{file}:{}: case {:?}", case.line, case.name);
            let outcome = match fixtures.as_ref().filter(|_| !case.skip) {
                Some(fixtures) => {
                    run_case(path, case, fixtures, &config).await.with_context(place)?
                }
                None => skipped(),
            };
            add(case.line, format!("{}/{}", test.name, case.name), outcome);
        }
    }
    Ok(results)
}

fn skipped() -> Outcome {
    (State::Skipped, vec!["it has skip: true".into()])
}

fn cannot_run(cause: impl ToString) -> Outcome {
    (State::CannotRun, vec![cause.to_string()])
}

impl Fixtures {
    fn read(suite: &Path, test: &Test) -> Result<Self> {
        let read = |path: &String| {
            let file = disk::read_one(&beside(suite, path))?;
            let manifests = document::manifests(&file)?;
            ensure!(!manifests.is_empty(), "{} holds no object", file.name);
            Ok(Vec::from_iter(manifests.into_iter().map(|it| Fixture::read(&file.name, it))))
        };
        let template: Result<Vec<_>, _> = read(&test.template)?.into_iter().collect();
        let has_template =
            template.as_ref().is_err() || template.iter().flatten().any(Fixture::is_template);
        ensure!(has_template, "{} holds no ConstraintTemplate", test.template);
        let mut others = read(&test.constraint)?;
        others.extend(test.expansion.as_ref().map(read).transpose()?.unwrap_or_default());
        Ok(Self { template, others: others.into_iter().collect() })
    }

    fn all(&self) -> Result<Vec<&Fixture>, FileError> {
        let [template, others] =
            [&self.template, &self.others].map(|it| it.as_ref().map_err(Clone::clone));
        Ok(template?.iter().chain(others?).collect())
    }

    /// The outcome of a test that only says whether its constraint is refused.
    fn load_alone(&self, must_be_refused: bool) -> Outcome {
        if let Err(error) = &self.template {
            return cannot_run(error);
        }
        match (self.all().and_then(|all| suite::policies(&all, &[])), must_be_refused) {
            (Ok(_), true) => (State::Failed, vec!["the constraint is valid".into()]),
            (Err(error), false) => (State::Failed, vec![error.to_string()]),
            (Ok(_), false) | (Err(_), true) => (State::Passed, Vec::new()),
        }
    }
}

async fn run_case(
    suite: &Path,
    case: &Case,
    fixtures: &Fixtures,
    config: &EngineConfig,
) -> Result<Outcome> {
    let (review, options) = request::of(only_object(&beside(suite, &case.object))?)?;
    let mut inventory = Vec::<Value>::new();
    for path in &case.inventory {
        let file = disk::read_one(&beside(suite, path))?;
        for manifest in Reader::new(Dialect::Kubectl).all(&file)? {
            manifest
                .type_of()
                .map_err(|cause| FileError::new(&file.name, manifest.line(), cause))?;
            inventory.push(manifest.value);
        }
    }
    let source = match fixtures.all().and_then(|all| suite::policies(&all, &inventory)) {
        Ok(source) if source.policies.is_empty() => {
            return Ok(cannot_run("it has no constraint to enforce"));
        }
        Ok(source) => source,
        Err(error) => return Ok(cannot_run(error)),
    };
    let admission = Arc::new(Arc::new(config.load(source)).select(review, options).await);
    Ok(judge(&case.assertions, &admission.admit().await))
}

fn judge(assertions: &[Assertion], decision: &Decision) -> Outcome {
    if let Some(failure) =
        decision.with_effect(Effect::FailedOpen).find(|it| !it.finding.is_ignored())
    {
        return cannot_run(failure.message());
    }
    let messages = Vec::from_iter(decision.with_effect(Effect::Violation).map(|it| it.message()));
    let unmet = assertions.iter().filter_map(|Assertion { violations, message }| {
        let pattern = message.as_deref().unwrap_or_default();
        let found =
            messages.iter().filter(|it| usher_cel::is_match(pattern, it) == Ok(true)).count();
        let expected = match violations {
            Count::Some if found == 0 => "at least one violation".to_owned(),
            Count::Exactly(wanted) if found != *wanted => count(*wanted, "violation", "violations"),
            _ => return None,
        };
        let matching = message.as_ref().map(|it| format!(" matching {it:?}")).unwrap_or_default();
        Some(format!("expected {expected}{matching}, and found {found}"))
    });
    let mut reasons = Vec::from_iter(unmet);
    if reasons.is_empty() {
        return (State::Passed, reasons);
    }
    let shown = messages.iter().take(MAX_SHOWN);
    reasons.extend(shown.map(|it| clipped(format!("violation: {it}"), MAX_SHOWN_BYTES)));
    (State::Failed, reasons)
}
