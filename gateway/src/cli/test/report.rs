//! Prints the results of tests.

use std::io;

use serde::Serialize;

use super::coverage::Coverage;
use crate::{
    cli::{
        output::{GREEN, RED, YELLOW, note, print},
        reports::{CiReport, Finding, Format, Level, State, Subject},
    },
    text::{count, one_line, unless_none},
};

pub(super) struct CaseResult {
    pub(super) file: String,
    pub(super) line: usize,
    pub(super) name: String,
    pub(super) state: State,
    pub(super) reasons: Vec<String>,
    /// What is worth knowing, whatever the state.
    pub(super) notes: Vec<String>,
}

/// One line of `-o json`.
#[derive(Serialize)]
struct Line<'a> {
    file: &'a str,
    case: &'a str,
    result: &'a str,
    reason: String,
}

pub(super) struct Report<'a> {
    pub(super) format: Format,
    pub(super) results: &'a [CaseResult],
    pub(super) coverage: &'a Coverage,
}

impl Report<'_> {
    pub(super) fn print(&self) -> io::Result<()> {
        if self.format == Format::Text {
            return print(&self.text());
        }
        for CaseResult { file, line, notes, .. } in self.results {
            notes.iter().for_each(|text| note(one_line(&format!("{file}:{line}: {text}"))));
        }
        self.coverage.gaps().for_each(|gap| note(one_line(&gap)));
        let Some(mut report) = CiReport::new(self.format, "usher test") else {
            return self.results.iter().try_for_each(|result| print(&result.json()?));
        };
        self.results.iter().try_for_each(|result| report.add(&result.subject()))?;
        report.finish()
    }

    fn text(&self) -> String {
        let mut text = String::new();
        for result in self.results {
            let style = match result.state {
                State::Passed => GREEN,
                State::Failed => RED,
                State::Skipped | State::CannotRun => YELLOW,
            };
            let case = one_line(&format!("{}:{}: {}", result.file, result.line, result.name));
            text += &format!("{style}{}{style:#}  {case}\n", result.word());
            text.extend(
                result.reasons.iter().map(|reason| format!("        {}\n", one_line(reason))),
            );
            text.extend(result.notes.iter().map(|it| format!("        note: {}\n", one_line(it))));
        }
        text.extend(
            self.coverage.gaps().map(|gap| format!("{YELLOW}note{YELLOW:#}  {}\n", one_line(&gap))),
        );
        let number = |state: State| self.results.iter().filter(|it| it.state == state).count();
        let cases = count(self.results.len(), "case", "cases");
        text + &format!(
            "\n{cases}: {} passed, {} failed{}{}\n",
            number(State::Passed),
            number(State::Failed),
            unless_none(number(State::CannotRun), "could not run"),
            unless_none(number(State::Skipped), "skipped"),
        )
    }
}

impl CaseResult {
    pub(super) fn fails_the_run(&self) -> bool {
        matches!(self.state, State::Failed | State::CannotRun)
    }

    fn word(&self) -> &'static str {
        match self.state {
            State::Passed => "pass",
            State::Failed => "fail",
            State::Skipped | State::CannotRun => "skip",
        }
    }

    fn json(&self) -> io::Result<String> {
        let line = Line {
            file: &self.file,
            case: &self.name,
            result: self.word(),
            reason: self.reasons.join("; "),
        };
        Ok(serde_json::to_string(&line)? + "\n")
    }

    fn subject(&self) -> Subject {
        let finding = Finding {
            about: Default::default(),
            level: if self.fails_the_run() { Level::Error } else { Level::Note },
            rule: if self.state == State::Failed { "failed-case" } else { "skipped-case" }.into(),
            message: Vec::from_iter(self.reasons.iter().map(|reason| one_line(reason))).join("\n"),
        };
        Subject {
            file: self.file.clone(),
            line: self.line,
            name: self.name.clone(),
            state: self.state,
            findings: Vec::from_iter((self.state != State::Passed).then_some(finding)),
        }
    }
}
