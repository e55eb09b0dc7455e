//! Refuses rules that depend on themselves.

use super::{CompileError, CompileErrorKind, Problem, outline::Outline};
use crate::program::RuleId;

/// The most rules that a message lists of one cycle.
const MAX_LISTED: usize = 20;

/// What one compiled rule needs.
pub(super) struct Dependencies {
    /// The group that the rule is compiled from.
    pub(super) group: RuleId,
    pub(super) rules: Vec<RuleId>,
}

#[derive(Clone, Copy, PartialEq)]
enum Visit {
    NotYet,
    OnPath,
    Done,
}

/// Searches depth first, with a stack of its own, since a chain of rules may be long.
pub(super) fn check(outline: &Outline, rules: &[Dependencies]) -> Result<(), CompileError> {
    let mut visits = vec![Visit::NotYet; rules.len()];
    let mut unvisited = (0..rules.len()).map(RuleId);
    let mut path: Vec<(RuleId, std::slice::Iter<RuleId>)> = Vec::new();
    loop {
        let next = match path.last_mut() {
            Some((_, needed)) => needed.next().copied(),
            None => unvisited.next(),
        };
        let Some(rule) = next else {
            let Some((finished, _)) = path.pop() else { return Ok(()) };
            visits.get_mut(finished.0).into_iter().for_each(|visit| *visit = Visit::Done);
            continue;
        };
        match visits.get_mut(rule.0).zip(rules.get(rule.0)) {
            Some((visit @ Visit::NotYet, needs)) => {
                *visit = Visit::OnPath;
                path.push((rule, needs.rules.iter()));
            }
            Some((Visit::OnPath, _)) => {
                let cycle = path.iter().map(|step| step.0).skip_while(|step| *step != rule);
                let groups =
                    cycle.filter_map(|step| outline.groups.get(rules.get(step.0)?.group.0));
                let groups = Vec::from_iter(groups.take(MAX_LISTED));
                let Some(first) = groups.first() else { continue };
                let names = Vec::from_iter(groups.iter().chain([first]).map(|group| group.name()));
                let message = format!("rule {} is recursive: {}", first.name(), names.join(" -> "));
                let at = first.first.rule.at;
                return Err(first.first.error(*Problem::new(
                    at,
                    CompileErrorKind::Recursion,
                    message,
                )));
            }
            _ => {}
        }
    }
}
