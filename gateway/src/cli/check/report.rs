//! Prints outcomes, for people or as JSON.

use std::io::{self, Write};

use anstyle::Style;
use json_patch::PatchOperation;
use usher_proto::policy::Action;

use super::judge::Outcome;
use crate::{
    cli::{
        flags::Output,
        output::{CYAN, GREEN, RED, YELLOW, print},
    },
    text::{count, one_line},
};

const DEFAULTS: &str = "The API server's defaults are not applied offline, so a field that it would fill in is absent here.";

pub(super) struct Report {
    output: Output,
    totals: Totals,
}

#[derive(Default)]
pub(super) struct Totals {
    objects: usize,
    pub(super) refused: usize,
    pub(super) skipped: usize,
}

impl Report {
    pub(super) fn new(output: Output) -> Self {
        Self { output, totals: Totals::default() }
    }

    pub(super) fn add(&mut self, outcome: &Outcome) -> io::Result<()> {
        self.totals.objects += 1;
        self.totals.refused += usize::from(!outcome.allowed);
        self.totals.skipped += usize::from(!outcome.skipped.is_empty());
        match self.output {
            Output::Json => print(&format!("{}\n", serde_json::to_string(outcome)?)),
            Output::Text => print(&describe(outcome)),
        }
    }

    pub(super) fn finish(self, has_manifests: bool) -> io::Result<Totals> {
        let Totals { objects, refused, skipped } = self.totals;
        if self.output == Output::Text {
            let unjudged =
                if skipped == 0 { String::new() } else { format!(", {skipped} not fully judged") };
            print(&format!(
                "\n{}: {} admitted, {refused} refused{unjudged}\n",
                count(objects, "object", "objects"),
                objects - refused
            ))?;
        }
        if has_manifests {
            _ = writeln!(anstream::stderr(), "note: {DEFAULTS}");
        }
        Ok(self.totals)
    }
}

fn describe(outcome: &Outcome) -> String {
    let Outcome { file, line, kind, namespace, name, .. } = outcome;
    let (style, verdict) = match (outcome.allowed, outcome.skipped.is_empty()) {
        (false, _) => (RED, "refused"),
        (true, false) => (YELLOW, "not fully judged"),
        (true, true) => (GREEN, "admitted"),
    };
    let slash = if namespace.is_empty() { "" } else { "/" };
    let subject = one_line(&format!("{file}:{line}: {kind} {namespace}{slash}{name}"));
    let mut text = format!("{subject}: {style}{verdict}{style:#}\n");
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
