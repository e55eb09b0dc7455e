//! The kinds of object that a condition is about. A policy for several kinds mostly has a condition
//! for each, such as `object.kind != 'Pod' || …`, and only one of them needs to be evaluated.

use usher_eval::{json::Json, value::Val};

use super::node::{Node, Path, Root};
use crate::runtime::InputName;

/// A set of kinds as a Bloom filter: it may seem to hold a kind that it does not, but never the
/// reverse.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct KindFilter(u64);

impl KindFilter {
    const ALL: Self = Self(u64::MAX);

    /// The kind of `object`, or every kind if it names none.
    pub fn of_object(object: Json<'_>) -> Self {
        object.get("kind").and_then(Json::as_str).map_or(Self::ALL, |kind| Self::of([kind]))
    }

    /// The kinds for which `condition` may be anything but true.
    pub(super) fn of_condition(condition: &Node<'_>) -> Self {
        match condition {
            // Any true term makes the chain true, even if another one fails.
            Node::Logic { decisive: true, terms } => {
                let each = terms.iter().map(Self::of_condition);
                each.min_by_key(|kinds| kinds.0.count_ones()).unwrap_or(Self::ALL)
            }
            _ => membership(condition, false).unwrap_or(Self::ALL),
        }
    }

    #[inline]
    pub(crate) fn overlaps(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    fn of<'a>(kinds: impl IntoIterator<Item = &'a str>) -> Self {
        let hash = |kind: &str| kind.bytes().next().map_or(0, usize::from) + 4 * kind.len();
        Self(kinds.into_iter().fold(0, |bits, kind| bits | 1 << (hash(kind) % 64)))
    }
}

/// The kinds that `node` names, if it only tests that the object's kind is one of them or, with
/// `is_member` false, that it is none of them.
fn membership(node: &Node<'_>, is_member: bool) -> Option<KindFilter> {
    match node {
        Node::Is { path, constant: Val::Str(kind), negated }
            if is_kind(path) && *negated != is_member =>
        {
            Some(KindFilter::of([*kind]))
        }
        Node::OneOf(operand, kinds) if is_member => match operand {
            Node::Path(path) if is_kind(path) => Some(KindFilter::of(kinds.iter().copied())),
            _ => None,
        },
        Node::Not(operand) => membership(operand, !is_member),
        Node::Logic { decisive, terms } if *decisive == is_member => {
            let mut each = terms.iter().map(|term| membership(term, is_member));
            each.try_fold(KindFilter(0), |all, more| Some(KindFilter(all.0 | more?.0)))
        }
        _ => None,
    }
}

fn is_kind(path: &Path<'_>) -> bool {
    matches!(path.root, Root::InputName(InputName::Object))
        && matches!(path.fields, [field] if field.name == "kind")
}
