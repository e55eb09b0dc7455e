//! Compiles `cel.bind(name, value, body)`.

use std::mem;

use cel::common::ast::IdedExpr;

use crate::{
    compile::{
        CompileError,
        checker::{CheckResult, Checker, Typed},
    },
    program::node::Node,
    types::Type,
};

/// A name that `cel.bind` has bound, with what each use of it must know of its value.
pub(super) struct Binding<'a> {
    slot: usize,
    value: &'a Node<'a>,
    /// How deep evaluating the value can recurse.
    depth: usize,
    /// Whether the value may differ between requests.
    varies: bool,
}

impl<'s, 'a> Checker<'s, 'a> {
    pub(super) fn bind(&mut self, id: u64, args: &'s [IdedExpr]) -> CheckResult<'a> {
        let [name, value, body] = args else {
            return Err(self.error(id, "cel.bind takes a name, its value and an expression"));
        };
        self.info.portable = false;
        let outer_locals = self.locals.len();
        let (binding, ty) = self.binding(value)?;
        let slot = binding.slot;
        // The value is evaluated in the midst of the body, so their loops must not share slots.
        self.locals.resize(slot, ("", Type::Dyn));
        self.declare(name, ty, slot)?;

        self.kyverno.bindings.push(binding);
        let body = self.check(body);
        self.kyverno.bindings.pop();
        self.locals.truncate(outer_locals);
        body.map(|body| Typed::new(Node::Bind(slot, self.arena.alloc(body.node)), body.ty))
    }

    /// Checks a bound value, and gives it the first slot that its own loops leave free.
    fn binding(&mut self, value: &'s IdedExpr) -> Result<(Binding<'a>, Type), CompileError> {
        let earlier_locals = mem::replace(&mut self.info.locals, self.locals.len());
        let earlier_depth = mem::replace(&mut self.info.depth, self.depth);
        let (Typed { node, ty, .. }, varies) = self.check_whether_varying(value)?;
        let depth = self.info.depth - self.depth;
        let binding =
            Binding { slot: self.info.locals, value: self.arena.alloc(node), depth, varies };
        self.info.locals = self.info.locals.max(earlier_locals);
        self.info.depth = self.info.depth.max(earlier_depth);
        Ok((binding, ty))
    }

    /// The node for a use of the local at `slot`, if `cel.bind` has bound it.
    pub(in crate::compile) fn bound_name(
        &mut self,
        id: u64,
        slot: usize,
    ) -> Result<Option<Node<'a>>, CompileError> {
        let Some(binding) = self.kyverno.bindings.iter().find(|binding| binding.slot == slot)
        else {
            return Ok(None);
        };
        let node = match *binding.value {
            Node::Const(constant) => Node::Const(constant),
            _ => Node::Bound(slot, binding.value),
        };
        self.kyverno.has_used_varying_name |= binding.varies;
        self.record_depth(id, binding.depth)?;
        Ok(Some(node))
    }
}
