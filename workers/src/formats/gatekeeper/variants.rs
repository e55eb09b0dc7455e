//! The policies that one constraint makes. A policy has one action, and a constraint's may depend
//! on the enforcement point and on the ExpansionTemplate. So it makes a policy for each, all of one name.

use std::{collections::BTreeMap, sync::Arc};

use usher_proto::policy::Action;

use super::{constraint::ConstraintSpec, template::Template};
use crate::{
    evaluators::gatekeeper::Expansion,
    matching::kinds::{Point, Source},
};

/// What one of a constraint's policies is for.
pub(super) struct Variant {
    pub(super) action: Action,
    pub(super) points: Vec<Point>,
    pub(super) objects: Objects,
}

#[derive(Default, PartialEq, Eq, serde::Serialize)]
pub(super) struct Objects {
    pub(super) originals: bool,
    /// The positions of the expansions whose objects it judges.
    pub(super) generated: Vec<usize>,
}

/// The variants of a constraint. Under `is_shadow`, every action is Audit.
pub(super) fn of(
    constraint: &ConstraintSpec,
    template: &Template,
    expansions: &[Arc<Expansion>],
    is_shadow: bool,
) -> Vec<Variant> {
    let criteria = &constraint.criteria;
    let softened = |action| if is_shadow { Action::Audit } else { action };
    let mut variants = Vec::<Variant>::new();
    for point in Point::ALL {
        let Some(own) = constraint.action_at(point, template) else { continue };
        let mut by_action = BTreeMap::<Action, Objects>::new();
        // Each point has some policy, so that a constraint that judges nothing is still known.
        by_action.entry(softened(own)).or_default().originals =
            criteria.has_source(Source::Original);
        for (position, expansion) in expansions.iter().enumerate() {
            if criteria.has_source(Source::Generated) && criteria.has_kind(expansion.generated()) {
                let action = softened(expansion.action.unwrap_or(own));
                by_action.entry(action).or_default().generated.push(position);
            }
        }
        for (action, objects) in by_action {
            match variants.iter_mut().find(|it| it.action == action && it.objects == objects) {
                Some(variant) => variant.points.push(point),
                None => variants.push(Variant { action, points: vec![point], objects }),
            }
        }
    }
    variants
}
