//! Makes the tree that runs from the one that was checked. A review runs each expression once, and
//! waits for most of its nodes to come from memory, so they are laid side by side, in the order in which
//! they run. That is why a node takes its place, with `alloc_with`, before its operands are packed.

use std::collections::HashSet;

use bumpalo::Bump;
use usher_eval::value::Val;

use super::node::{Call, Element, Field, Guarded, Loop, Node, Path, Root};

/// How many guards may enclose a node. Each adds to the depth of evaluation.
const MAX_GUARDS: usize = 6;

/// What a `has` tests for: a path, and a field at its end.
type Guard<'a> = (Path<'a>, &'a str);

/// Packs trees into one arena. Large constants, and what only errors need, stay where they are.
pub(super) struct Packer<'a> {
    arena: &'a Bump,
    /// The memory for what is seldom needed.
    scratch: &'a Bump,
    /// The texts that have been copied, each once.
    texts: HashSet<&'a str>,
    /// What the enclosing guards test for, outermost first. Their slots follow `first_slot` in order.
    guards: Vec<Guard<'a>>,
    first_slot: usize,
    locals: usize,
}

impl<'a> Packer<'a> {
    pub(super) fn new(arena: &'a Bump, scratch: &'a Bump) -> Self {
        Self { arena, scratch, texts: HashSet::new(), guards: Vec::new(), first_slot: 0, locals: 0 }
    }

    /// The equal of `root`, and the number of locals that it needs where `root` needs `locals`.
    pub(super) fn pack(&mut self, root: &Node<'a>, locals: usize) -> (Node<'a>, usize) {
        (self.first_slot, self.locals) = (locals, locals);
        (self.node(root), self.locals)
    }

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
            Node::Call(call) => Node::Call(self.arena.alloc_with(|| Call {
                args: self.each(call.args, Self::node),
                candidates: self.arena.alloc_slice_copy(call.candidates),
                ..*call
            })),
            Node::Regex(native, pattern, args) => {
                Node::Regex(native, pattern, self.each(args, Self::node))
            }
            Node::List(elements) => Node::List(self.each(elements, Self::element)),
            Node::Map(name, entries) => Node::Map(
                name,
                self.each(entries, |it, (key, value)| (it.node(key), it.element(value))),
            ),
            Node::Loop(each) => Node::Loop(self.arena.alloc_with(|| Loop {
                range: self.node(&each.range),
                filter: each.filter.map(|filter| self.node(&filter)),
                body: self.node(&each.body),
                ..*each
            })),
            Node::Bind(slot, body) => Node::Bind(slot, self.boxed(body)),
            // All uses of a bound name share its expression.
            Node::Bound(..) | Node::Trimmed(_) | Node::Guarded(_) => *node,
        }
    }

    /// A chain of `||` or `&&`, whose terms from its first guard on become one node.
    fn chain(&mut self, decisive: bool, terms: &[Node<'a>]) -> Node<'a> {
        let (arena, may_guard) = (self.arena, self.guards.len() < MAX_GUARDS);
        // Each term with those that follow it, and the guard that it is for them.
        let mut parts = Vec::new();
        let mut remaining = terms;
        while let [term, rest @ ..] = remaining {
            let guard = as_guard(term, decisive).filter(|_| may_guard && !rest.is_empty());
            parts.push((term, remaining, guard));
            remaining = if guard.is_some() { &[] } else { rest };
        }
        let mut pack = |(term, from_here, guard)| match guard {
            Some(guard) => {
                Node::Guarded(arena.alloc_with(|| self.guarded(guard, decisive, from_here)))
            }
            None => self.node(term),
        };
        match parts[..] {
            // It is only ever tested, so a lone term must be a bool just as it had to be in the chain.
            [only] => pack(only),
            _ => Node::Logic {
                decisive,
                terms: arena.alloc_slice_fill_iter(parts.into_iter().map(pack)),
            },
        }
    }

    /// The node for `terms`, the first of which is the `guard`.
    fn guarded(&mut self, guard: Guard<'a>, decisive: bool, terms: &[Node<'a>]) -> Guarded<'a> {
        let slot = self.first_slot + self.guards.len();
        self.locals = self.locals.max(slot + 1);
        let (path, field) = (self.path(guard.0), self.text(guard.1));
        self.guards.push(guard);
        let rest = self.chain(decisive, terms.get(1..).unwrap_or_default());
        self.guards.pop();
        Guarded { path, field, decisive, slot, rest, terms: self.scratch.alloc_slice_copy(terms) }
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
        self.arena.alloc_with(|| self.node(node))
    }

    fn array<const N: usize>(&mut self, nodes: &[Node<'a>; N]) -> &'a [Node<'a>; N] {
        self.arena.alloc_with(|| nodes.each_ref().map(|node| self.node(node)))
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

/// What a term tests for, if it decides its chain when that is absent.
fn as_guard<'a>(term: &Node<'a>, decisive: bool) -> Option<Guard<'a>> {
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
