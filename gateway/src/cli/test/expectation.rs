//! How an outcome differs from what a case expects.

use anyhow::Result;
use json_patch::PatchOperation;
use serde_json::Value;
use usher_proto::policy::Action;
use usher_workers::formats::test::{Expectation, ExpectedViolation};

use crate::{
    offline::{Outcome, Stages, Verdict, Violation, Write, patched},
    text::{clipped, with_validation},
};

const MAX_VALUE_BYTES: usize = 300;
/// How many policies' reasons for not applying are shown.
const MAX_REASONS: usize = 5;

/// One line for each difference, but for those in the object.
pub(super) fn differences(expected: &Expectation, outcome: &Outcome) -> Vec<String> {
    let mut lines = Vec::new();
    let mut applied = outcome.explain.iter().filter(|it| it.result != Verdict::Unmatched);
    match (expected.matched.unwrap_or(true), applied.next()) {
        (true, None) => {
            lines.push("no policy matches; expect `matched: false` if that is meant".into());
            let reasons =
                outcome.explain.iter().filter_map(|it| Some((&it.policy, it.reason.as_ref()?)));
            lines.extend(reasons.take(MAX_REASONS).map(|(policy, why)| format!("{policy}: {why}")));
        }
        (false, Some(first)) => {
            lines.push(format!("expected no policy to match, but {} does", first.policy))
        }
        _ => {}
    }
    let word = |allowed: bool| if allowed { "admitted" } else { "refused" };
    let is_surprise = expected.allowed.is_some_and(|allowed| allowed != outcome.allowed);
    if is_surprise {
        lines.push(format!(
            "expected it to be {}, but it is {}",
            word(!outcome.allowed),
            word(outcome.allowed)
        ));
    }
    let shown = |violation: &Violation| {
        format!("unexpected violation of {}: {}", violation.policy, violation.labelled_message())
    };
    match &expected.violations {
        Some(wanted) => {
            let pairs = pair(wanted, &outcome.violations);
            let missing = (0..wanted.len()).filter(|index| !pairs.contains(&Some(*index)));
            lines.extend(missing.map(|index| {
                let ExpectedViolation { policy, validation, message } = &wanted[index];
                let policy = with_validation(policy, validation.as_deref());
                match message {
                    Some(pattern) => format!("no violation of {policy} matches {pattern:?}"),
                    None => format!("no violation of {policy}"),
                }
            }));
            let unpaired = outcome.violations.iter().zip(pairs).filter(|(_, pair)| pair.is_none());
            lines.extend(unpaired.map(|(violation, _)| shown(violation)));
        }
        None if is_surprise => lines.extend(outcome.violations.iter().map(shown)),
        None => {}
    }
    lines
}

/// What the case does not speak of, and may make it pass for another reason than its author's.
pub(super) fn notes(expected: &Expectation, outcome: &Outcome) -> Vec<String> {
    let is_named = |violation: &Violation| {
        let mut wanted = expected.violations.iter().flatten();
        wanted.any(|it| it.policy == violation.policy && it.message.is_some())
    };
    let expects_a_verdict = expected.allowed.is_some() || expected.violations.is_some();
    let unforeseen = outcome.violations.iter().filter(|it| !is_named(it)).filter_map(|it| {
        let Violation { policy, message, .. } = it;
        if it.is_error {
            Some(format!("{policy} has failed, and not found a violation: {message}"))
        } else {
            (it.action == Action::Deny && expected.object.is_some() && !expects_a_verdict)
                .then(|| format!("{policy} refuses it: {message}"))
        }
    });
    outcome.warnings.iter().cloned().chain(unforeseen).collect()
}

/// The expectation that each violation meets, pairing as many as can be.
fn pair(wanted: &[ExpectedViolation], found: &[Violation]) -> Vec<Option<usize>> {
    let meets = |wanted: &ExpectedViolation, found: &Violation| {
        let matches = |pattern: &String| usher_cel::is_match(pattern, &found.message) == Ok(true);
        wanted.policy == found.policy
            && (wanted.validation.is_none() || wanted.validation == found.validation)
            && wanted.message.as_ref().is_none_or(matches)
    };
    let fits = Vec::from_iter(
        wanted.iter().map(|wanted| Vec::from_iter(found.iter().map(|it| meets(wanted, it)))),
    );
    let mut pairs = vec![None; found.len()];
    for index in 0..wanted.len() {
        place(index, &fits, &mut pairs, &mut vec![false; found.len()]);
    }
    pairs
}

/// Finds a violation for an expectation, moving looser expectations out of its way.
fn place(
    wanted: usize,
    fits: &[Vec<bool>],
    pairs: &mut [Option<usize>],
    tried: &mut [bool],
) -> bool {
    for found in (0..pairs.len()).filter(|found| fits[wanted][*found]) {
        if !std::mem::replace(&mut tried[found], true)
            && pairs[found].is_none_or(|other| place(other, fits, pairs, tried))
        {
            pairs[found] = Some(wanted);
            return true;
        }
    }
    false
}

/// One line for each place where the mutated object is not as expected. Both get their defaults
/// first, so that a test need not write those out.
pub(super) fn object_differences(
    expected: &Value,
    write: &Write,
    outcome: &Outcome,
    stages: &Stages,
) -> Result<Vec<String>> {
    let namespace = &expected["metadata"]["namespace"];
    let (mut expected, misfits) = stages.decode(expected, &write.request)?;
    // Decoding puts an object into the request's namespace.
    if let Some(decoded) = expected.pointer_mut("/metadata/namespace")
        && namespace.as_str().is_some_and(|name| !name.is_empty())
    {
        decoded.clone_from(namespace);
    }
    let mut expected = stages.admitted(expected, &write.request);
    let (actual, _) = stages.decode(&patched(&write.object, &outcome.patch)?, &write.request)?;
    let actual = stages.admitted(actual, &write.request);
    let mut lines =
        Vec::from_iter(misfits.iter().map(|misfit| format!("in expect.object, {misfit}")));
    let show = |value: &Value| clipped(value.to_string(), MAX_VALUE_BYTES);
    for change in json_patch::diff(&expected, &actual).0 {
        let path = change.path();
        let wanted = expected.pointer(path.as_str()).map(show).unwrap_or_default();
        lines.push(match &change {
            PatchOperation::Add(add) => {
                format!("{path}: expected nothing, got {}", show(&add.value))
            }
            PatchOperation::Replace(replace) => {
                format!("{path}: expected {wanted}, got {}", show(&replace.value))
            }
            _ => format!("{path}: expected {wanted}, got nothing"),
        });
        // A removal moves the items after it.
        json_patch::patch(&mut expected, &[change])?;
    }
    Ok(lines)
}
