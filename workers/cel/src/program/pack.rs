//! Makes the tree that runs from the one that was checked. A review runs each expression once, and
//! waits for most of its nodes to come from memory, so they are laid side by side.

use std::collections::HashSet;

use bumpalo::Bump;
use usher_eval::value::Val;

use super::node::{Call, Element, Field, Guarded, Loop, Node, Path, Root};

/// How many guards may enclose a node. Each adds to the depth of evaluation.
const MAX_GUARDS: usize = 6;

/// The equal of `root` in `arena`, and the number of locals that it needs where `root` needs `locals`.
/// Large constants, and what only errors need, stay in `scratch`.
pub(super) fn pack<'a>(
    root: &Node<'a>,
    locals: usize,
    arena: &'a Bump,
    scratch: &'a Bump,
) -> (Node<'a>, usize) {
    let mut packer = Packer {
        arena,
        scratch,
        texts: HashSet::new(),
        guards: Vec::new(),
        first_slot: locals,
        locals,
    };
    (packer.node(root), packer.locals)
}

struct Packer<'a> {
    arena: &'a Bump,
    /// The memory for what is seldom needed.
    scratch: &'a Bump,
    /// The texts that have been copied, each once.
    texts: HashSet<&'a str>,
    /// What the enclosing guards test for, outermost first. Their slots follow `first_slot` in order.
    guards: Vec<(Path<'a>, &'a str)>,
    first_slot: usize,
    locals: usize,
}

impl<'a> Packer<'a> {
    fn node(&mut self, node: &Node<'a>) -> Node<'a> {
        match *node {
            Node::Const(value) => Node::Const(self.constant(value)),
            Node::Path(path) => Node::Path(self.path(path)),
            Node::Has(path, name) => Node::Has(self.path(path), self.text(name)),
            Node::Is { path, constant, negated } => {
                Node::Is { path: self.path(path), constant: self.constant(constant), negated }
            }
            Node::Index { operands, optional } => {
                Node::Index { operands: self.array(operands), optional }
            }
            Node::Equal { operands, negated } => {
                Node::Equal { operands: self.array(operands), negated }
            }
            Node::Otherwise { operands, unwrap } => {
                Node::Otherwise { operands: self.array(operands), unwrap }
            }
            Node::Not(operand) => Node::Not(self.boxed(operand)),
            Node::Logic { decisive, .. } => {
                let mut terms = Vec::new();
                add_terms(node, decisive, &mut terms);
                self.chain(decisive, &terms)
            }
            Node::Conditional(parts) => Node::Conditional(self.array(parts)),
            Node::OneOf(operand, choices) => {
                Node::OneOf(self.boxed(operand), self.each(choices, |it, choice| it.text(choice)))
            }
            Node::Call(call) => {
                let args = self.each(call.args, Self::node);
                let candidates = self.arena.alloc_slice_copy(call.candidates);
                Node::Call(self.arena.alloc(Call { args, candidates, ..*call }))
            }
            Node::Regex(native, pattern, args) => {
                Node::Regex(native, pattern, self.each(args, Self::node))
            }
            Node::List(elements) => Node::List(self.each(elements, Self::element)),
            Node::Map(name, entries) => Node::Map(
                name,
                self.each(entries, |it, (key, value)| (it.node(key), it.element(value))),
            ),
            Node::Loop(each) => {
                let range = self.node(&each.range);
                let filter = each.filter.map(|filter| self.node(&filter));
                let body = self.node(&each.body);
                Node::Loop(self.arena.alloc(Loop { range, filter, body, ..*each }))
            }
            Node::Bind(slot, body) => Node::Bind(slot, self.boxed(body)),
            // All uses of a bound name share its expression.
            Node::Bound(..) | Node::Trimmed(_) | Node::Guarded(_) => *node,
        }
    }

    /// A chain of `||` or `&&`, whose terms from its first guard on become one node.
    fn chain(&mut self, decisive: bool, terms: &[Node<'a>]) -> Node<'a> {
        let mut packed = Vec::new();
        let mut remaining = terms;
        while let [term, rest @ ..] = remaining {
            if let Some((path, field)) = as_guard(term, decisive)
                && !rest.is_empty()
                && self.guards.len() < MAX_GUARDS
            {
                let slot = self.first_slot + self.guards.len();
                self.locals = self.locals.max(slot + 1);
                self.guards.push((path, field));
                let rest = self.chain(decisive, rest);
                self.guards.pop();
                let (path, field) = (self.path(path), self.text(field));
                let terms = self.scratch.alloc_slice_copy(remaining);
                packed.push(Node::Guarded(self.arena.alloc(Guarded {
                    path,
                    field,
                    decisive,
                    slot,
                    rest,
                    terms,
                })));
                break;
            }
            packed.push(self.node(term));
            remaining = rest;
        }
        match packed[..] {
            // It is only ever tested, so a lone term must be a bool just as it had to be in the chain.
            [only] => only,
            _ => Node::Logic { decisive, terms: self.arena.alloc_slice_copy(&packed) },
        }
    }

    fn path(&mut self, path: Path<'a>) -> Path<'a> {
        let mut guards = self.guards.iter().enumerate().rev();
        let guard = guards.find(|(_, (parent, field))| leads_through(path, *parent, field));
        let (root, depth) = match (guard, path.root) {
            (Some((index, (parent, _))), _) => {
                let depth = parent.fields.len() + 1;
                (Root::Found { slot: (self.first_slot + index) as u32, depth: depth as u32 }, depth)
            }
            (None, Root::Computed(node)) => (Root::Computed(self.boxed(node)), 0),
            (None, root) => (root, 0),
        };
        let fields = path.fields.get(depth..).unwrap_or_default();
        Path {
            root,
            fields: self.each(fields, |it, field| Field { name: it.text(field.name), ..*field }),
        }
    }

    fn element(&mut self, element: &Element<'a>) -> Element<'a> {
        Element { value: self.node(&element.value), ..*element }
    }

    fn constant(&mut self, value: Val<'a>) -> Val<'a> {
        if let Val::Str(text) = value { Val::Str(self.text(text)) } else { value }
    }

    fn text(&mut self, text: &'a str) -> &'a str {
        const MAX_COPIED_BYTES: usize = 64;
        if text.len() > MAX_COPIED_BYTES {
            return text;
        }
        self.texts.get(text).copied().unwrap_or_else(|| {
            let copy = &*self.arena.alloc_str(text);
            self.texts.insert(copy);
            copy
        })
    }

    fn boxed(&mut self, node: &Node<'a>) -> &'a Node<'a> {
        let node = self.node(node);
        self.arena.alloc(node)
    }

    fn array<const N: usize>(&mut self, nodes: &[Node<'a>; N]) -> &'a [Node<'a>; N] {
        let nodes = nodes.each_ref().map(|node| self.node(node));
        self.arena.alloc(nodes)
    }

    fn each<T>(&mut self, items: &[T], pack: impl Fn(&mut Self, &T) -> T) -> &'a [T] {
        let arena = self.arena;
        arena.alloc_slice_fill_iter(items.iter().map(|item| pack(self, item)))
    }
}

/// Adds the terms of a chain of `||` if `decisive` is true and of `&&` if not, however it is nested.
fn add_terms<'a>(node: &Node<'a>, decisive: bool, all: &mut Vec<Node<'a>>) {
    match node {
        Node::Logic { decisive: same, terms } if *same == decisive => {
            terms.iter().for_each(|term| add_terms(term, decisive, all));
        }
        term => all.push(*term),
    }
}

/// The path and the field of a term that decides its chain when that field is absent.
fn as_guard<'a>(term: &Node<'a>, decisive: bool) -> Option<(Path<'a>, &'a str)> {
    match (term, decisive) {
        (&Node::Has(path, field), false) | (&Node::Not(&Node::Has(path, field)), true) => {
            (!matches!(path.root, Root::Computed(_))).then_some((path, field))
        }
        _ => None,
    }
}

/// Whether `path` begins with `parent` and then `field`.
fn leads_through(path: Path<'_>, parent: Path<'_>, field: &str) -> bool {
    let has_same_root = match (path.root, parent.root) {
        (Root::InputName(a), Root::InputName(b)) => a == b,
        (Root::Local(a), Root::Local(b)) | (Root::Variable(a), Root::Variable(b)) => a == b,
        _ => false,
    };
    let wanted = parent.fields.iter().map(|it| it.name).chain([field]);
    has_same_root && path.fields.iter().map(|it| it.name).take(parent.fields.len() + 1).eq(wanted)
}
