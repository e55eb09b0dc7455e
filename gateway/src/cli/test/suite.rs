//! Runs the cases of one PolicyTest.

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use usher_workers::{
    engine::EngineConfig,
    evaluators::CompileOptions,
    formats::{
        Bundle,
        document::SourceFile,
        test::{Case, Expectation},
        usher::built_in_policies,
    },
    matching::Exemptions,
};

use super::{
    case,
    coverage::Coverage,
    discovery::{Found, beside, only_object},
    expectation,
    report::CaseResult,
};
use crate::{
    cli::{output::note, reports::State},
    disk,
    offline::{GuessNotes, Settings, Simulator},
};

/// A test whose policies are loaded.
pub(super) struct Suite {
    found: Found,
    simulator: Simulator,
}

impl Suite {
    pub(super) fn load(
        found: Found,
        options: &CompileOptions,
        exemptions: Exemptions,
    ) -> Result<Self> {
        let simulator = simulator(&found, options, exemptions);
        let simulator =
            simulator.with_context(|| format!("{}:{}", found.path.display(), found.line))?;
        Ok(Self { found, simulator })
    }

    pub(super) async fn run(
        &self,
        coverage: &mut Coverage,
        guesses: &mut GuessNotes,
    ) -> Result<Vec<CaseResult>> {
        let file = self.found.path.display().to_string();
        let policies = self.simulator.engine().set().policies();
        coverage.add_policies(policies);
        let mut results = Vec::new();
        for case in &self.found.test.cases {
            let ran = self.run_case(case, coverage, guesses).await;
            let place = || format!("{file}:{}: case {:?}", case.line, case.name);
            results.push(ran.with_context(place)?);
        }
        Ok(results)
    }

    async fn run_case(
        &self,
        case: &Case,
        coverage: &mut Coverage,
        guesses: &mut GuessNotes,
    ) -> Result<CaseResult> {
        let result = |state, reasons| CaseResult {
            file: self.found.path.display().to_string(),
            line: case.line,
            name: case.name.clone(),
            state,
            reasons,
            notes: Vec::new(),
        };
        if let Some(reason) = &case.skip {
            return Ok(result(State::Skipped, vec![reason.clone()]));
        }
        let read = |given: &Option<Value>| given.as_ref().map(|it| self.object(it)).transpose();
        let write =
            case::write(case, read(&case.object)?, read(&case.old_object)?, &self.simulator)?;
        let expected_object = read(&case.expect.object).context("expect.object")?;
        let outcome = self.simulator.write(&write).await?;
        guesses.add(&outcome.guesses);
        coverage.add_failures(&outcome.explain);
        let Expectation { allowed, violations, object, .. } = &case.expect;
        let needs_results = allowed.is_some() || violations.is_some() || object.is_some();
        if needs_results && !outcome.skipped.is_empty() {
            let reasons = outcome.skipped.iter().map(|it| format!("{}: {}", it.policy, it.reason));
            return Ok(result(State::CannotRun, reasons.collect()));
        }
        let mut differences = expectation::differences(&case.expect, &outcome);
        if let Some(expected) = &expected_object {
            differences.extend(expectation::object_differences(
                expected,
                &write,
                &outcome,
                &self.simulator.stages,
            )?);
        }
        let state = if differences.is_empty() { State::Passed } else { State::Failed };
        Ok(CaseResult {
            notes: expectation::notes(&case.expect, &outcome),
            ..result(state, differences)
        })
    }

    /// The object that a case gives, or the one object in the file that it names.
    fn object(&self, given: &Value) -> Result<Value> {
        let Some(path) = given.as_str() else { return Ok(given.clone()) };
        only_object(&beside(&self.found.path, path))
    }
}

fn simulator(
    found: &Found,
    options: &CompileOptions,
    mut exemptions: Exemptions,
) -> Result<Simulator> {
    let Found { path, test, .. } = found;
    let named = test
        .policies
        .iter()
        .map(String::as_str)
        .chain(test.cluster.iter().filter_map(Value::as_str));
    let mut files = disk::read(&Vec::from_iter(named.map(|name| beside(path, name))))?;
    for (index, object) in test.cluster.iter().enumerate().filter(|(_, it)| !it.is_string()) {
        files.push(SourceFile {
            name: format!("spec.cluster[{index}]"),
            bytes: object.to_string().into(),
        });
    }
    // A test may well leave out a policy's parameters, so that is not worth a note here.
    let bundle = Bundle::load(&files, options, true)?;
    bundle.notes.iter().for_each(note);
    let built_in = built_in_policies(options)?;
    ensure!(
        !bundle.source.policies.is_empty() || !built_in.is_empty(),
        "the files of spec.policies hold no policy to enforce"
    );
    exemptions.simulate_installation();
    let engine = EngineConfig { built_in, ..EngineConfig::offline(exemptions) }.load(bundle.source);
    // The test's own objects are all that its cluster has.
    let settings =
        Settings { fills_defaults: true, explains: true, has_cluster: true, stores_writes: false };
    Ok(Simulator::new(engine, settings))
}
