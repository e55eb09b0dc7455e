//! Mutators and expansions that cannot run together. As under Gatekeeper, all of them are switched off.

use std::sync::Arc;

use super::mutator::MutatorSpec;
use crate::evaluators::gatekeeper::{Edit, Expansion, Location, Setter, Step};

/// What a location takes a value for.
#[derive(PartialEq, Eq)]
enum Shape<'a> {
    Map,
    /// A list with this key.
    List(&'a str),
    Set,
    Text,
}

/// The path whose shape two mutators of one kind disagree on.
pub(super) fn disagreement(a: &MutatorSpec, b: &MutatorSpec) -> Option<Location> {
    let is_same = |steps: &(&Step, &Step)| match steps {
        (Step::Field(a), Step::Field(b)) => a == b,
        (Step::Elements { key: a, .. }, Step::Elements { key: b, .. }) => a == b,
        _ => false,
    };
    let shared = a.edit.location.0.iter().zip(&b.edit.location.0).take_while(is_same).count();
    let differ = shape_after(&a.edit, shared)? != shape_after(&b.edit, shared)?;
    let mut kinds = a.apply_to.iter().flat_map(|it| it.all());
    let disagree = differ && kinds.any(|gvk| b.apply_to.iter().any(|it| it.includes(gvk)));
    disagree.then(|| Location(a.edit.location.0[..shared].to_vec()))
}

/// The shape of the value that the first `steps` of an edit lead to. `None` if it may have any.
fn shape_after(edit: &Edit, steps: usize) -> Option<Shape<'_>> {
    match (edit.location.0.get(steps), &edit.setter) {
        (Some(Step::Field(_)), _) => Some(Shape::Map),
        (Some(Step::Elements { key, .. }), _) => Some(Shape::List(key)),
        (None, Setter::Merge(_) | Setter::Prune(_)) => Some(Shape::Set),
        (None, Setter::Image(_)) => Some(Shape::Text),
        (None, Setter::Value(_) | Setter::Name | Setter::Namespace) => None,
    }
}

/// The expansions from whose objects, at once or through others, `last` makes its own.
pub(super) fn ancestors<'a>(
    last: &Expansion,
    all: &'a [Arc<Expansion>],
) -> Vec<&'a Arc<Expansion>> {
    let mut found = Vec::from_iter(all.iter().filter(|it| last.applies_to(it.generated())));
    let mut next = 0;
    while let Some(child) = found.get(next).copied() {
        for parent in all.iter().filter(|it| child.applies_to(it.generated())) {
            found.extend((!found.iter().any(|it| Arc::ptr_eq(it, parent))).then_some(parent));
        }
        next += 1;
    }
    found
}

pub(super) fn is_in_cycle(expansion: &Arc<Expansion>, all: &[Arc<Expansion>]) -> bool {
    ancestors(expansion, all).into_iter().any(|it| Arc::ptr_eq(it, expansion))
}
