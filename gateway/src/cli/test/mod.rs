//! `usher test`: runs PolicyTests, gator's suites and Kyverno's tests.

mod case;
mod coverage;
mod discovery;
mod expectation;
mod gator;
mod kyverno;
mod report;
mod suite;

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Result, ensure};
use usher_workers::evaluators::{CompileOptions, handler::Handlers};

use self::{
    coverage::Coverage,
    discovery::Test,
    report::{CaseResult, Report},
    suite::Suite,
};
use super::{flags::ExemptionFlags, output::note, reports::Format};
use crate::offline::GuessNotes;

#[derive(clap::Args)]
#[command(
    after_help = "Exit status: 0 all pass, 1 a case fails or cannot run, 2 bad input or no test."
)]
pub(super) struct Args {
    /// Files or folders to look for tests in, hidden ones too
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// How to print the results
    #[arg(short, long, env = "USHER_OUTPUT", value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    exemptions: ExemptionFlags,
}

pub(super) async fn run(args: &Args, handlers: Handlers) -> Result<ExitCode> {
    let options = CompileOptions { handlers, ..CompileOptions::default() };
    let exemptions = args.exemptions.exemptions()?;
    let tests = discovery::find(&args.paths)?;
    ensure!(!tests.is_empty(), "found no PolicyTest, no Suite and no Test");
    // Results are held back, so that bad input never leaves half a report.
    let mut results = Vec::new();
    let mut coverage = Coverage::default();
    let mut guesses = GuessNotes::default();
    for test in tests {
        results.extend(match test {
            Test::Own(found) => {
                let suite = Suite::load(found, &options, exemptions.clone())?;
                suite.run(&mut coverage, &mut guesses).await?
            }
            Test::Gator(path, suite) => gator::run(&path, &suite).await?,
            Test::Kyverno(path, test) => kyverno::run(&path, &test).await?,
        });
    }
    ensure!(!results.is_empty(), "the tests have no case");
    guesses.notes().for_each(note);
    Report { format: args.output, results: &results, coverage: &coverage }.print()?;
    Ok(ExitCode::from(u8::from(results.iter().any(CaseResult::fails_the_run))))
}
