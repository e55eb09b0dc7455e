//! Runs blocks of steps.

use std::slice::Iter;

use super::{
    access::has_shape,
    loops::{Loop, Until},
    machine::{Frame, Machine, Run},
};
use crate::{
    program::{Operand, Order, Slot, Step},
    syntax::ast::Collection,
    value::{Value, equal},
};

impl<'a> Machine<'a> {
    /// Searches for a way to the end of `steps`, and tells whether there is one.
    #[inline(never)]
    pub(super) fn run(&mut self, frame: Frame, steps: &'a [Step<'a>]) -> Run<bool> {
        self.nest()?;
        let mut rest = steps.iter();
        let found = self.run_steps(frame, &mut rest);
        self.nesting -= 1;
        // A step that may take long charges for itself first, so the rest can be counted after.
        self.cx.meter.charge(1 + steps.len() - rest.len())?;
        found
    }

    #[inline(always)]
    fn run_steps(&mut self, frame: Frame, rest: &mut Iter<'a, Step<'a>>) -> Run<bool> {
        while let Some(step) = rest.next() {
            let passes = match step {
                &Step::Each { ref of, key, value, order } => {
                    let each =
                        Loop { key, value, order, body: rest.as_slice(), until: Until::Solution };
                    return self.each(frame, self.get(frame, of), &each);
                }
                &Step::Every { ref of, key, value, ref body } => {
                    let each =
                        Loop { key, value, order: Order::Sorted, body, until: Until::Failure };
                    self.each(frame, self.get(frame, of), &each).map(|failed| !failed)
                }
                Step::EachDataKey { path, key } => {
                    return self.each_data_key(frame, path, *key, rest.as_slice());
                }
                Step::With(with) => return self.with(frame, with, rest.as_slice()),
                Step::Yield(operands) => self.yield_values(frame, operands).map(|()| false),
                Step::Not(body) => self.run(frame, body).map(|found| !found),
                Step::Equal(a, b) => self.equal(frame, a, b),
                Step::Holds(value) => Ok(!matches!(self.get(frame, value), Value::Bool(false))),
                Step::Input { parent, fields, into } => self.input(frame, *parent, fields, *into),
                Step::Select { of, fields, into } => {
                    self.select(frame, Some(self.get(frame, of)), fields, *into)
                }
                Step::Index { of, key, into } => self.index(frame, of, key, *into),
                Step::HasShape { of, shape, len } => {
                    Ok(has_shape(self.get(frame, of), *shape, *len))
                }
                Step::Build { collection, items, into } => {
                    self.build(frame, *collection, items, *into)
                }
                Step::Rule { rule, into } => self.rule_step(frame, *rule, *into),
                Step::Part { whole, part, args, into } => {
                    self.part_step(frame, [*whole, *part], args, *into)
                }
                Step::Data { path, into } => self.data_step(frame, step, path, *into),
                Step::Builtin { builtin, args, into } => {
                    self.builtin_step(frame, builtin, args, *into)
                }
                Step::Prepared { prepared, args, into } => {
                    self.prepared_step(frame, prepared, args, *into)
                }
                Step::Function { function, args, into } => {
                    self.function_step(frame, *function, args, *into)
                }
                Step::Replaceable { callee, args, into } => {
                    self.replaceable_step(frame, *callee, args, *into)
                }
                Step::Comprehension(comprehension) => self.comprehension(frame, comprehension),
            };
            if !passes? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Puts `value` into a slot, and tells whether it is defined.
    #[inline(always)]
    pub(super) fn put(&mut self, frame: Frame, into: Slot, value: Option<Value<'a>>) -> bool {
        value.map(|value| self.set(frame, into, value)).is_some()
    }

    #[inline]
    fn equal(&mut self, frame: Frame, a: &Operand<'a>, b: &Operand<'a>) -> Run<bool> {
        let a = self.get(frame, a);
        let b = self.get(frame, b);
        Ok(equal(&mut self.cx.meter, a, b)?)
    }

    #[inline]
    fn yield_values(&mut self, frame: Frame, operands: &[Operand<'a>]) -> Run<()> {
        self.cx.meter.work(operands.len())?;
        for operand in operands {
            let value = self.get(frame, operand);
            self.cx.push(&mut self.yielded, value)?;
        }
        Ok(())
    }

    #[inline(never)]
    fn build(
        &mut self,
        frame: Frame,
        collection: Collection,
        items: &[Operand<'a>],
        into: Slot,
    ) -> Run<bool> {
        let spare = self.pass(frame, items, 0)?;
        let items = self.slots.get(spare.0..spare.0 + items.len()).unwrap_or_default();
        let built = collection.build(&mut self.cx, items.iter().copied())?;
        Ok(self.put(frame, into, Some(built)))
    }
}
