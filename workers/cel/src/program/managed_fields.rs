//! Whether an expression can see what is in the `metadata.managedFields` of a request's objects.
//! They are nearly half of most reviews, and need not be parsed for policies that cannot.

use usher_eval::value::Val;

use super::{
    Variable,
    node::{Node, Path, Root},
};
use crate::runtime::InputName;

/// Fields that are selected from an input by constant names.
struct Selection<'a> {
    input: InputName,
    names: Vec<&'a str>,
}

/// False only if the value of `node` certainly does not depend on the items of `managedFields`.
pub(super) fn may_read(node: &Node<'_>, variables: &[Variable]) -> bool {
    if let Some(selection) = Selection::of(node) {
        return selection.overlaps_managed_fields();
    }
    let reads = |node: &Node<'_>| may_read(node, variables);
    match node {
        Node::Const(_) | Node::Trimmed(_) => false,
        // Neither looks into the value at the end of its path.
        Node::Has(path, _) | Node::Is { path, .. } if Selection::of_path(path).is_some() => false,
        Node::Path(path) | Node::Has(path, _) | Node::Is { path, .. } => match &path.root {
            Root::Computed(root) => reads(root),
            Root::Variable(index) => {
                variables.get(*index).is_none_or(|it| it.program.may_read_managed_fields())
            }
            Root::Local(_) => false,
            Root::InputName(_) | Root::Found { .. } => true,
        },
        Node::Index { operands, .. }
        | Node::Equal { operands, .. }
        | Node::Otherwise { operands, .. } => operands.iter().any(reads),
        Node::Not(operand) | Node::OneOf(operand, _) | Node::Bind(_, operand) => reads(operand),
        Node::Logic { terms, .. } => terms.iter().any(reads),
        Node::Guarded(guarded) => guarded.terms.iter().any(reads),
        Node::Conditional(parts) => parts.iter().any(reads),
        Node::Call(call) => call.args.iter().any(reads),
        Node::Regex(_, _, args) => args.iter().any(reads),
        Node::List(elements) => elements.iter().any(|element| reads(&element.value)),
        Node::Map(_, entries) => entries.iter().any(|(key, it)| reads(key) || reads(&it.value)),
        Node::Loop(each) => [&each.range, &each.body].into_iter().chain(&each.filter).any(reads),
        // Following every use of a bound name could take exponential time.
        Node::Bound(..) => true,
    }
}

impl<'a> Selection<'a> {
    fn of(node: &Node<'a>) -> Option<Self> {
        match node {
            Node::Path(path) => Self::of_path(path),
            Node::Index { operands, .. } => {
                let [container, Node::Const(Val::Str(name))] = operands else { return None };
                let mut selection = Self::of(container)?;
                selection.names.push(name);
                Some(selection)
            }
            _ => None,
        }
    }

    fn of_path(path: &Path<'a>) -> Option<Self> {
        let mut selection = match &path.root {
            Root::InputName(input) => Self { input: *input, names: Vec::new() },
            Root::Computed(root) => Self::of(root)?,
            Root::Local(_) | Root::Variable(_) | Root::Found { .. } => return None,
        };
        selection.names.extend(path.fields.iter().map(|field| field.name));
        Some(selection)
    }

    /// Whether what is selected holds `managedFields`, or is held by it.
    fn overlaps_managed_fields(&self) -> bool {
        let in_object = match (self.input, &self.names[..]) {
            (InputName::Object | InputName::OldObject, names)
            | (InputName::Request, ["object" | "oldObject", names @ ..] | names @ []) => names,
            _ => return false,
        };
        in_object.iter().zip(["metadata", "managedFields"]).all(|(name, step)| *name == step)
    }
}
