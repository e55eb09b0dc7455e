//! Copies a tree into consecutive memory. A review runs each expression once, so it is mostly waiting
//! for the tree to be read from memory that takes the time.

use std::collections::HashSet;

use bumpalo::Bump;
use usher_eval::value::Val;

use super::node::{Call, Element, Field, Loop, Node, Path, Root};

/// A copy of `root` in `arena`. Large constants, and what only errors need, are not copied.
pub(super) fn pack<'a>(root: &Node<'a>, arena: &'a Bump) -> Node<'a> {
    Packer { arena, texts: HashSet::new() }.node(root)
}

struct Packer<'a> {
    arena: &'a Bump,
    /// The texts that have been copied, each once.
    texts: HashSet<&'a str>,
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
                Node::Logic { decisive, terms: self.each(&terms, Self::node) }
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
            Node::Trimmed(_) | Node::Bound(..) => *node,
        }
    }

    fn path(&mut self, Path { root, fields }: Path<'a>) -> Path<'a> {
        Path {
            root: if let Root::Computed(node) = root {
                Root::Computed(self.boxed(node))
            } else {
                root
            },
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
