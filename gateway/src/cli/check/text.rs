//! An outcome in words.

use std::collections::BTreeMap;

use anstyle::Style;
use json_patch::PatchOperation;
use usher_proto::policy::Action;

use crate::{
    cli::{
        output::{CYAN, GREEN, RED, YELLOW},
        reports::State,
    },
    offline::{Explanation, Guess, Outcome, Verdict},
    text::{one_line, with_validation},
};

pub(super) fn describe(outcome: &Outcome) -> String {
    let (style, decision) = match state(outcome) {
        State::Failed => (RED, "refused"),
        State::Skipped | State::CannotRun => (YELLOW, "not fully evaluated"),
        State::Passed => (GREEN, "admitted"),
    };
    let Outcome { file, line, template, .. } = outcome;
    let place = if file.is_empty() { String::new() } else { format!("{file}:{line}: ") };
    let source = template.as_ref().or(outcome.workload.as_ref());
    let source = source.map(|source| format!(" ({source})")).unwrap_or_default();
    let subject = one_line(&format!("{place}{}{source}", name(outcome)));
    let mut text = format!("{subject}: {style}{decision}{style:#}\n");
    let labelled = |style: Style, label: &str, detail: &str, via: Option<&str>| {
        format!("  {style}{label:5}{style:#} {}{}\n", one_line(detail), in_template(via))
    };
    for violation in &outcome.violations {
        let (style, label) = match violation.action {
            Action::Deny => (RED, "deny"),
            Action::Warn => (YELLOW, "warn"),
            Action::Audit => (CYAN, "audit"),
        };
        text += &labelled(
            style,
            label,
            &format!("{}: {}", violation.policy, violation.labelled_message()),
            violation.via,
        );
    }
    let described = outcome.violations.iter().filter(|violation| !violation.about.is_empty());
    for (policy, about) in BTreeMap::from_iter(described.map(|it| (&it.policy, &it.about))) {
        text += &labelled(CYAN, "about", &format!("{policy}: {about}"), None);
    }
    for skipped in &outcome.skipped {
        text += &labelled(
            YELLOW,
            "skip",
            &format!("{}: {}", skipped.policy, skipped.reason),
            skipped.via,
        );
    }
    for excepted in &outcome.excepted {
        let detail = format!("{}: by the exception {}", excepted.policy, excepted.exception);
        let names = Some(excepted.validations.join(", ")).filter(|names| !names.is_empty());
        let detail = with_validation(&detail, names.as_deref());
        text += &labelled(CYAN, "spare", &detail, excepted.via);
    }
    // What does not fit a schema is among the notes.
    for guess in outcome.guesses.iter().filter(|guess| !matches!(guess, Guess::Misfit(_))) {
        text += &labelled(YELLOW, "guess", &guess.to_string(), None);
    }
    text.extend(outcome.warnings.iter().map(|warning| labelled(YELLOW, "note", warning, None)));
    text.extend(outcome.patch.iter().map(|it| labelled(CYAN, "patch", &change(it), None)));
    for explanation in &outcome.explain {
        text += &labelled(Style::new(), "why", &heading(explanation), explanation.via);
        text.extend(details(explanation).into_iter().map(|(depth, line)| {
            format!("{:indent$}{}\n", "", one_line(&line), indent = 8 + 2 * depth)
        }));
    }
    text
}

pub(super) fn state(outcome: &Outcome) -> State {
    match (outcome.allowed, outcome.skipped.is_empty() && outcome.guesses.is_empty()) {
        (false, _) => State::Failed,
        (true, false) => State::Skipped,
        (true, true) => State::Passed,
    }
}

/// The object's kind, namespace and name.
pub(super) fn name(Outcome { kind, namespace, name, .. }: &Outcome) -> String {
    // A request for a Namespace has that as its namespace too.
    let namespace = if kind == "Namespace" && namespace == name { "" } else { namespace };
    let slash = if namespace.is_empty() { "" } else { "/" };
    format!("{kind} {namespace}{slash}{name}")
}

pub(super) fn in_template(via: Option<&str>) -> String {
    via.map(|path| format!(" (in the Pod of {path})")).unwrap_or_default()
}

fn change(change: &PatchOperation) -> String {
    match change {
        PatchOperation::Add(add) => format!("add {} = {}", add.path, add.value),
        PatchOperation::Replace(replace) => format!("replace {} = {}", replace.path, replace.value),
        _ => format!("remove {}", change.path()),
    }
}

fn heading(Explanation { policy, result, reason, .. }: &Explanation) -> String {
    let result = match result {
        Verdict::Unmatched => "does not apply",
        Verdict::Excepted => "would apply",
        Verdict::Skipped => "applies, and has no result",
        Verdict::Passed => "applies, and passes",
        Verdict::Changed => "applies, and changes the object",
        Verdict::Violated => "applies, and is violated",
    };
    let reason = reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
    format!("{policy} {result}{reason}")
}

/// The lines under a heading, each with how deep it is.
fn details(explanation: &Explanation) -> Vec<(usize, String)> {
    let mut lines = Vec::from_iter(explanation.changes.iter().map(|it| (1, change(it))));
    for validation in &explanation.validations {
        lines.push((
            1,
            format!("validations[{}] is false: {}", validation.index, validation.expression),
        ));
        lines.extend(validation.values.iter().map(|read| match &read.value {
            Some(value) => (2, format!("{} = {value}", read.path)),
            None => (2, format!("{} is absent", read.path)),
        }));
    }
    lines
}
