//! `cel.bind`. As in cel-go, the bound expression is evaluated on first use, so its error matters
//! only if it is used. Its local is an optional, which is empty until then.

use usher_eval::value::Val;

use super::Interpreter;
use crate::{program::node::Node, runtime::ValResult};

impl<'a> Interpreter<'a> {
    #[inline(never)]
    pub(super) fn with_binding(&mut self, slot: usize, body: &Node<'a>) -> ValResult<'a> {
        self.cx.meter.charge(1)?;
        self.forget(slot);
        self.eval(body)
    }

    /// Drops the value that an earlier step of an enclosing loop has left in `slot`.
    pub(super) fn forget(&mut self, slot: usize) {
        self.set(slot, Val::Optional(None));
    }

    #[inline(never)]
    pub(super) fn bound_value(&mut self, slot: usize, bound: &Node<'a>) -> ValResult<'a> {
        self.cx.meter.charge(1)?;
        if let Some(Val::Optional(Some(value))) = self.locals.get(slot) {
            return Ok(**value);
        }
        let value = self.eval(bound)?;
        let remembered = self.cx.some(value)?;
        self.set(slot, remembered);
        Ok(value)
    }
}
