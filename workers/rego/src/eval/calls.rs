//! Calls functions: the program's own, and the built-in ones.

use super::{
    machine::{Frame, Machine, Run},
    memo::Site,
};
use crate::{
    builtins::{Builtin, MULTIPLE_OUTPUTS, Prepared},
    program::{Callee, Operand, RuleId, Slot, Substitute},
    runtime::{Fault, ValueResult},
};

impl<'a> Machine<'a> {
    #[inline(never)]
    pub(super) fn builtin_step(
        &mut self,
        frame: Frame,
        builtin: &Builtin,
        args: &[Operand<'a>],
        into: Slot,
    ) -> Run<bool> {
        let get = |operand| self.get(frame, operand);
        let result = match args {
            [a] => {
                let operands = [get(a)];
                builtin.call(&mut self.cx, &operands)
            }
            [a, b] => {
                let operands = [get(a), get(b)];
                builtin.call(&mut self.cx, &operands)
            }
            [a, b, c] => {
                let operands = [get(a), get(b), get(c)];
                builtin.call(&mut self.cx, &operands)
            }
            _ => {
                let operands = self.values(frame, args)?;
                builtin.call(&mut self.cx, operands)
            }
        };
        self.put_result(frame, into, builtin.name, result)
    }

    #[inline(never)]
    pub(super) fn prepared_step(
        &mut self,
        frame: Frame,
        prepared: &Prepared,
        args: &[Operand<'a>],
        into: Slot,
    ) -> Run<bool> {
        let spare = self.pass(frame, args, 0)?;
        let operands = self.slots.get(spare.0..spare.0 + args.len()).unwrap_or_default();
        let result = prepared.call(&mut self.cx, operands);
        self.put_result(frame, into, "matching a pattern", result)
    }

    #[inline(always)]
    fn put_result(
        &mut self,
        frame: Frame,
        into: Slot,
        name: &str,
        result: ValueResult<'a>,
    ) -> Run<bool> {
        match result {
            Ok(value) => Ok(self.put(frame, into, Some(value))),
            Err(fault) => self.absorb(name, fault).map(|()| false),
        }
    }

    /// Lets the fault of a built-in function pass as an undefined result, if it may.
    #[inline(never)]
    fn absorb(&mut self, name: &str, fault: Fault) -> Run<()> {
        match (fault, fault.code()) {
            (Fault::Halt(halt), _) => Err(halt.into()),
            _ if fault == MULTIPLE_OUTPUTS => Err(self.conflict(&fault.to_string())),
            (_, Some(code)) if self.is_strict => Err(self.fail(code, format!("{name}: {fault}"))),
            _ => Ok(()),
        }
    }

    #[inline(never)]
    pub(super) fn function_step(
        &mut self,
        frame: Frame,
        function: RuleId,
        args: &[Operand<'a>],
        into: Slot,
    ) -> Run<bool> {
        let Some(function) = self.code.rules.get(function.0) else { return Ok(false) };
        self.cx.meter.charge(1 + args.len() / 4)?;
        let result = self.memoized(Site::of(function), frame, args, |machine| {
            let spare = machine.pass(frame, args, function.slots)?;
            machine.compute(function, spare)
        })?;
        Ok(self.put(frame, into, result))
    }

    #[inline(never)]
    pub(super) fn replaceable_step(
        &mut self,
        frame: Frame,
        callee: Callee,
        args: &[Operand<'a>],
        into: Slot,
    ) -> Run<bool> {
        let outer = self.scope;
        let replaced = outer.functions;
        self.cx.meter.work(replaced.len())?;
        let substitute = replaced.iter().rfind(|(target, _)| *target == callee).map(|it| it.1);
        let callee = match substitute {
            None => callee,
            Some(Substitute::Value(value)) => return Ok(self.put(frame, into, Some(value))),
            Some(Substitute::Function(substitute)) => {
                // Within a replacement, as in OPA, every function is the original.
                self.scope.functions = &[];
                self.renew_scope();
                substitute
            }
        };
        let passes = match callee {
            Callee::Builtin(builtin) => self.builtin_step(frame, builtin, args, into),
            Callee::Function(function) => self.function_step(frame, function, args, into),
        };
        self.scope = outer;
        passes
    }
}
