//! Runs blocks of steps.

use super::machine::{Frame, Machine, Run};
use crate::{
    program::{Operand, Slot, Step},
    syntax::ast::Collection,
    value::{Type, Value, equal},
};

/// What ends a loop over a collection.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Until {
    Solution,
    Failure,
}

impl<'a> Machine<'a> {
    /// Searches for a way to the end of `steps`, and tells whether there is one.
    #[inline]
    pub(super) fn run(&mut self, frame: Frame, steps: &'a [Step<'a>]) -> Run<bool> {
        self.nest()?;
        let found = self.run_steps(frame, steps);
        self.nesting -= 1;
        found
    }

    fn run_steps(&mut self, frame: Frame, mut steps: &'a [Step<'a>]) -> Run<bool> {
        self.cx.meter.charge(1)?;
        while let Some((step, rest)) = steps.split_first() {
            self.cx.meter.charge(1)?;
            let passes = match step {
                Step::Each { of, key, value } => {
                    let of = self.get(frame, of);
                    return self.each(frame, of, [*key, *value], rest, Until::Solution);
                }
                Step::EachDataKey { path, key } => {
                    return self.each_data_key(frame, path, *key, rest);
                }
                Step::With(with) => return self.with(frame, with, rest),
                Step::Yield(operands) => self.yield_values(frame, operands).map(|()| false),
                Step::Not(body) => self.run(frame, body).map(|found| !found),
                Step::Equal(a, b) => self.equal(frame, a, b),
                Step::Holds(value) => Ok(!matches!(self.get(frame, value), Value::Bool(false))),
                Step::Input { fields, into } => self.select(frame, self.scope.input, fields, *into),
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
                Step::Every { of, key, value, body } => self.every(frame, of, [*key, *value], body),
            };
            if !passes? {
                return Ok(false);
            }
            steps = rest;
        }
        Ok(true)
    }

    /// Puts `value` into a slot, and tells whether it is defined.
    #[inline(always)]
    pub(super) fn put(&mut self, frame: Frame, into: Slot, value: Option<Value<'a>>) -> bool {
        value.map(|value| self.set(frame, into, value)).is_some()
    }

    #[inline]
    fn select(
        &mut self,
        frame: Frame,
        of: Option<Value<'a>>,
        fields: &[&str],
        into: Slot,
    ) -> Run<bool> {
        self.cx.meter.charge(fields.len())?;
        Ok(self.put(frame, into, select(of, fields)))
    }

    #[inline]
    fn index(
        &mut self,
        frame: Frame,
        of: &Operand<'a>,
        key: &Operand<'a>,
        into: Slot,
    ) -> Run<bool> {
        let key = self.get(frame, key);
        let found = self.get(frame, of).index(&mut self.cx.meter, key)?;
        Ok(self.put(frame, into, found))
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

    /// Runs `body` with each key and value of `of` in `slots`. Tells whether `until` ended the loop.
    #[inline(never)]
    fn each(
        &mut self,
        frame: Frame,
        of: Value<'a>,
        slots: [Slot; 2],
        body: &'a [Step<'a>],
        until: Until,
    ) -> Run<bool> {
        if let Some(array) = of.as_array() {
            let entries = array.iter().enumerate().map(|(at, item)| (Value::count(at), item));
            self.each_entry(frame, entries, slots, body, until)
        } else if let Value::Set(elements) = of {
            self.each_entry(frame, elements.iter().map(|it| (*it, *it)), slots, body, until)
        } else if let Some(object) = of.as_object() {
            let entries = object.sorted(&mut self.cx.meter)?;
            self.each_entry(frame, entries, slots, body, until)
        } else {
            Ok(until == Until::Failure)
        }
    }

    #[inline]
    fn each_entry(
        &mut self,
        frame: Frame,
        entries: impl Iterator<Item = (Value<'a>, Value<'a>)>,
        [key_slot, value_slot]: [Slot; 2],
        body: &'a [Step<'a>],
        until: Until,
    ) -> Run<bool> {
        for (key, value) in entries {
            self.set(frame, value_slot, value);
            self.set(frame, key_slot, key);
            if self.run(frame, body)? == (until == Until::Solution) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Runs `rest` with each key of `of` in the slot `key`, until it has a solution.
    pub(super) fn each_key(
        &mut self,
        frame: Frame,
        of: Value<'a>,
        key: Slot,
        rest: &'a [Step<'a>],
    ) -> Run<bool> {
        // The key is written last, over the value.
        self.each(frame, of, [key, key], rest, Until::Solution)
    }

    fn every(
        &mut self,
        frame: Frame,
        of: &Operand<'a>,
        slots: [Slot; 2],
        body: &'a [Step<'a>],
    ) -> Run<bool> {
        Ok(!self.each(frame, self.get(frame, of), slots, body, Until::Failure)?)
    }
}

/// `of.a.b`
#[inline(always)]
pub(super) fn select<'a>(of: Option<Value<'a>>, fields: &[&str]) -> Option<Value<'a>> {
    fields.iter().try_fold(of?, |value, name| field(value, name))
}

/// `value.name`, which for a set is the string itself if it is a member.
#[inline(always)]
fn field<'a>(value: Value<'a>, name: &str) -> Option<Value<'a>> {
    match value {
        Value::Set(elements) => member(elements, name),
        _ => value.as_object()?.field(name),
    }
}

#[inline(never)]
fn member<'a>(elements: &[Value<'a>], name: &str) -> Option<Value<'a>> {
    let order = |element: &Value| match element {
        Value::String(text) => (*text).cmp(name),
        other => other.type_of().cmp(&Type::String),
    };
    elements.get(elements.binary_search_by(order).ok()?).copied()
}

fn has_shape(value: Value, shape: Type, len: usize) -> bool {
    let array_len = value.as_array().map(|array| array.len());
    value.type_of() == shape && array_len.or(value.as_object().map(|it| it.len())) == Some(len)
}
