//! Prints outcomes, for people or as JSON.

use std::io;

use anstyle::Style;
use json_patch::PatchOperation;
use usher_proto::policy::Action;

use super::evaluate::Outcome;
use crate::{
    cli::{
        flags::Output,
        output::{CYAN, GREEN, RED, YELLOW, print},
    },
    text::{count, one_line},
};

pub(super) struct Report {
    output: Output,
    /// Whether text output leaves out objects with nothing to show, as it does for a cluster's.
    terse: bool,
    totals: Totals,
}

#[derive(Default)]
pub(super) struct Totals {
    objects: usize,
    pub(super) refused: usize,
    pub(super) skipped: usize,
}

impl Report {
    pub(super) fn new(output: Output, terse: bool) -> Self {
        Self { output, terse, totals: Totals::default() }
    }

    pub(super) fn add(&mut self, outcome: &Outcome) -> io::Result<()> {
        self.totals.objects += 1;
        self.totals.refused += usize::from(!outcome.allowed);
        self.totals.skipped += usize::from(!outcome.skipped.is_empty());
        match self.output {
            Output::Json => print(&format!("{}\n", serde_json::to_string(outcome)?)),
            Output::Text if self.terse && !outcome.is_notable() => Ok(()),
            Output::Text => print(&describe(outcome)),
        }
    }

    /// A policy that could not be evaluated on some or all of a cluster's objects.
    pub(super) fn gap(&mut self, policy: &str, why: &str) {
        self.totals.skipped += 1;
        super::note(one_line(&format!("{policy} was not fully evaluated: {why}")));
    }

    pub(super) fn finish(self) -> io::Result<Totals> {
        let Totals { objects, refused, skipped } = self.totals;
        if self.output == Output::Text {
            let unevaluated = if skipped == 0 {
                String::new()
            } else {
                format!(", {skipped} not fully evaluated")
            };
            print(&format!(
                "\n{}: {} admitted, {refused} refused{unevaluated}\n",
                count(objects, "object", "objects"),
                objects - refused
            ))?;
        }
        Ok(self.totals)
    }
}

fn describe(outcome: &Outcome) -> String {
    let Outcome { file, line, kind, namespace, name, .. } = outcome;
    let (style, decision) = match (outcome.allowed, outcome.skipped.is_empty()) {
        (false, _) => (RED, "refused"),
        (true, false) => (YELLOW, "not fully evaluated"),
        (true, true) => (GREEN, "admitted"),
    };
    // A request for a Namespace has that as its namespace too.
    let namespace = if kind == "Namespace" && namespace == name { "" } else { namespace };
    let slash = if namespace.is_empty() { "" } else { "/" };
    let place = if file.is_empty() { String::new() } else { format!("{file}:{line}: ") };
    let subject = one_line(&format!("{place}{kind} {namespace}{slash}{name}"));
    let mut text = format!("{subject}: {style}{decision}{style:#}\n");
    let mut say = |style: Style, label: &str, detail: &str, via: Option<&str>| {
        let via = via.map(|path| format!(" (in the Pod of {path})")).unwrap_or_default();
        text += &format!("  {style}{label:5}{style:#} {}{via}\n", one_line(detail));
    };
    for violation in &outcome.violations {
        let (style, label) = match violation.action {
            Action::Deny => (RED, "deny"),
            Action::Warn => (YELLOW, "warn"),
            Action::Audit => (CYAN, "audit"),
        };
        say(style, label, &format!("{}: {}", violation.policy, violation.message), violation.via);
    }
    for skipped in &outcome.skipped {
        say(YELLOW, "skip", &format!("{}: {}", skipped.policy, skipped.reason), skipped.via);
    }
    for excepted in &outcome.excepted {
        say(
            CYAN,
            "spare",
            &format!("{}: by the exception {}", excepted.policy, excepted.exception),
            excepted.via,
        );
    }
    for warning in &outcome.warnings {
        say(YELLOW, "note", warning, None);
    }
    for change in &outcome.patch {
        let detail = match change {
            PatchOperation::Add(add) => format!("add {} = {}", add.path, add.value),
            PatchOperation::Replace(replace) => {
                format!("replace {} = {}", replace.path, replace.value)
            }
            _ => format!("remove {}", change.path()),
        };
        say(CYAN, "patch", &detail, None);
    }
    text
}
