//! Prints outcomes as they come, and counts them.

use std::io;

use usher_proto::policy::Action;

use super::text;
use crate::{
    cli::{
        output::{note, print},
        reports::{CiReport, Finding, Format, Level, State, Subject},
    },
    offline::{GuessNotes, Outcome},
    text::{count, one_line, unless_none},
};

pub(super) struct Report {
    format: Format,
    for_ci: Option<CiReport>,
    /// Whether text output leaves out objects with nothing to show, as it does for a cluster's.
    is_terse: bool,
    /// Whether an object about which something was guessed counts as not fully evaluated.
    is_strict: bool,
    guesses: GuessNotes,
    totals: Totals,
}

#[derive(Default)]
pub(super) struct Totals {
    objects: usize,
    pub(super) refused: usize,
    pub(super) skipped: usize,
    /// The objects about which something was guessed. Only a strict report counts any.
    pub(super) guessed: usize,
}

impl Report {
    pub(super) fn new(format: Format, is_terse: bool, is_strict: bool) -> Self {
        let for_ci = CiReport::new(format, "usher check");
        Self {
            format,
            for_ci,
            is_terse,
            is_strict,
            guesses: GuessNotes::default(),
            totals: Totals::default(),
        }
    }

    pub(super) fn add(&mut self, mut outcome: Outcome) -> io::Result<()> {
        self.guesses.add(&outcome.guesses);
        outcome.guesses.retain(|_| self.is_strict);
        outcome.guesses.dedup();
        self.totals.objects += 1;
        self.totals.refused += usize::from(!outcome.allowed);
        self.totals.skipped += usize::from(!outcome.skipped.is_empty());
        self.totals.guessed += usize::from(!outcome.guesses.is_empty());
        match &mut self.for_ci {
            Some(report) => report.add(&subject(&outcome)),
            None if self.format == Format::Json => {
                print(&(serde_json::to_string(&outcome)? + "\n"))
            }
            None if self.is_terse && !outcome.is_notable() => Ok(()),
            None => print(&text::describe(&outcome)),
        }
    }

    /// A policy that could not be evaluated on some or all of the objects.
    pub(super) fn gap(&mut self, policy: &str, why: &str) -> io::Result<()> {
        self.totals.skipped += 1;
        let message = format!("was not fully evaluated: {why}");
        note(one_line(&format!("{policy} {message}")));
        let findings = vec![Finding::new(Level::Warning, policy, message)];
        let subject = Subject {
            file: String::new(),
            line: 0,
            name: policy.into(),
            state: State::Skipped,
            findings,
        };
        self.for_ci.as_mut().map_or(Ok(()), |report| report.add(&subject))
    }

    pub(super) fn finish(self) -> io::Result<Totals> {
        self.guesses.notes().for_each(note);
        let Totals { objects, refused, skipped, guessed } = self.totals;
        if let Some(report) = self.for_ci {
            report.finish()?;
        } else if self.format == Format::Text {
            print(&format!(
                "\n{}: {} admitted, {refused} refused{}{}\n",
                count(objects, "object", "objects"),
                objects - refused,
                unless_none(skipped, "not fully evaluated"),
                unless_none(guessed, "with guesses"),
            ))?;
        }
        Ok(self.totals)
    }
}

fn subject(outcome: &Outcome) -> Subject {
    let finding = |level, rule: &str, message: &str, via| {
        Finding::new(level, rule, one_line(message) + &text::in_template(via))
    };
    let violations = outcome.violations.iter().map(|violation| {
        let level = match violation.action {
            Action::Deny => Level::Error,
            Action::Warn => Level::Warning,
            Action::Audit => Level::Note,
        };
        let about = violation.about.clone();
        Finding {
            about,
            ..finding(level, &violation.policy, &violation.labelled_message(), violation.via)
        }
    });
    let skipped = outcome.skipped.iter().map(|skipped| {
        finding(
            Level::Warning,
            &skipped.policy,
            &format!("not evaluated: {}", skipped.reason),
            skipped.via,
        )
    });
    let guesses =
        outcome.guesses.iter().map(|it| finding(Level::Warning, "guess", &it.to_string(), None));
    let notes = outcome.warnings.iter().map(|warning| finding(Level::Note, "note", warning, None));
    // What Helm has piped in is best shown at its template.
    let template = outcome.template.clone().filter(|_| outcome.file == "-");
    let (file, line) =
        template.map_or_else(|| (outcome.file.clone(), outcome.line), |file| (file, 1));
    Subject {
        file,
        line,
        name: text::name(outcome),
        state: text::state(outcome),
        findings: violations.chain(skipped).chain(guesses).chain(notes).collect(),
    }
}
