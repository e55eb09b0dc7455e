//! Computes rules and functions from their definitions.

use super::machine::{Abort, Frame, Machine, Run};
use crate::{
    program::{Kind, Operand, Rule, RuleId, Slot, Step},
    syntax::ast::Collection,
    value::{Value, equal},
};

/// How many keys of a partial rule are computed one by one.
const LOOKUPS_BEFORE_WHOLE: i64 = 3;

impl<'a> Machine<'a> {
    #[inline(never)]
    pub(super) fn rule_step(&mut self, frame: Frame, rule: RuleId, into: Slot) -> Run<bool> {
        let value = self.rule(rule)?;
        Ok(self.put(frame, into, value))
    }

    /// The value of a rule, which is computed once in each scope. A function has none.
    pub(super) fn rule(&mut self, id: RuleId) -> Run<Option<Value<'a>>> {
        if let Some(known) = self.cached(id) {
            return Ok(known);
        }
        let rule = self.code.rules.get(id.0).filter(|rule| !rule.kind.is_function());
        let Some(rule) = rule else { return Ok(None) };
        let frame = self.spare_frame(rule.slots)?;
        let value = self.compute(rule, frame)?;
        // The outermost rule is seldom asked for again, so the cache does not grow for it.
        if self.nesting > 0 {
            self.keep(id, value)?;
        }
        Ok(value)
    }

    fn cached(&self, rule: RuleId) -> Option<Option<Value<'a>>> {
        self.cache.get(self.scope.cache_start + rule.0).copied().flatten()
    }

    fn keep(&mut self, rule: RuleId, value: Option<Value<'a>>) -> Run<()> {
        let place = self.scope.cache_start + rule.0;
        while self.cache.len() <= place {
            self.cx.meter.work(1)?;
            self.cx.push(&mut self.cache, None)?;
        }
        if let Some(known) = self.cache.get_mut(place) {
            *known = Some(value);
        }
        Ok(())
    }

    /// Computes a partial rule key by key, as OPA does, until it seems cheaper to compute the whole.
    /// Meanwhile the part's place in the cache counts the lookups.
    #[inline(never)]
    pub(super) fn part_step(
        &mut self,
        frame: Frame,
        [whole, part]: [RuleId; 2],
        args: &[Operand<'a>],
        into: Slot,
    ) -> Run<bool> {
        if let Some(known) = self.cached(whole) {
            return Ok(self.put(frame, into, known));
        }
        let lookups = if let Some(Some(Value::Int(count))) = self.cached(part) { count } else { 0 };
        self.keep(part, Some(Value::Int(lookups + 1)))?;
        if lookups == LOOKUPS_BEFORE_WHOLE {
            let start = self.yielded.len();
            match self.rule_step(frame, whole, into) {
                // The error may belong to a key that is never wanted.
                Err(Abort::Failed) => self.drop_error(start),
                passes => return passes,
            }
        }
        self.function_step(frame, part, args, into)
    }

    /// Runs `rule` in a spare frame, which holds its arguments if it is a function.
    #[inline(always)]
    pub(super) fn compute(&mut self, rule: &'a Rule<'a>, frame: Frame) -> Run<Option<Value<'a>>> {
        self.top = frame.0 + rule.slots;
        let value = match rule.constant {
            Some(constant) => self.constant_value(rule, frame, constant),
            None if rule.kind.is_partial() => self.partial_value(rule, frame).map(Some),
            None => self.single_value(rule, frame),
        };
        self.top = frame.0;
        if value.is_err() {
            self.failed_at.get_or_insert(&rule.location);
        }
        value
    }

    #[inline(always)]
    fn constant_value(
        &mut self,
        rule: &'a Rule<'a>,
        frame: Frame,
        constant: Value<'a>,
    ) -> Run<Option<Value<'a>>> {
        for branches in &rule.definitions {
            for branch in branches {
                if self.run_branch(rule, frame, branch)? {
                    return Ok(Some(constant));
                }
            }
        }
        rule.default.as_ref().map_or(Ok(None), |default| self.default_value(frame, default))
    }

    /// Runs each definition, as far as the first of its branches that yields.
    #[inline(always)]
    fn run_definitions(&mut self, rule: &'a Rule<'a>, frame: Frame) -> Run<()> {
        for branches in &rule.definitions {
            let start = self.yielded.len();
            for branch in branches {
                self.run_branch(rule, frame, branch)?;
                if self.yielded.len() > start {
                    break;
                }
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn single_value(&mut self, rule: &'a Rule<'a>, frame: Frame) -> Run<Option<Value<'a>>> {
        let start = self.yielded.len();
        self.run_definitions(rule, frame)?;
        let Some((&first, others)) = self.yielded.get(start..).and_then(<[_]>::split_first) else {
            return rule.default.as_ref().map_or(Ok(None), |it| self.default_value(frame, it));
        };
        for other in others {
            if !equal(&mut self.cx.meter, first, *other)? {
                return Err(self.conflict(match rule.kind {
                    Kind::Complete => "complete rules must not produce multiple outputs",
                    _ => "functions must not produce multiple outputs for same inputs",
                }));
            }
        }
        self.yielded.truncate(start);
        Ok(Some(first))
    }

    #[inline(never)]
    fn default_value(&mut self, frame: Frame, default: &'a [Step<'a>]) -> Run<Option<Value<'a>>> {
        let start = self.yielded.len();
        self.run(frame, default)?;
        let value = self.yielded.get(start).copied();
        self.yielded.truncate(start);
        Ok(value)
    }

    #[inline(never)]
    fn partial_value(&mut self, rule: &'a Rule<'a>, frame: Frame) -> Run<Value<'a>> {
        let start = self.yielded.len();
        self.run_definitions(rule, frame)?;
        match rule.kind {
            Kind::Set => self.collect(Collection::Set, start),
            Kind::Object => self.collect(Collection::Object, start),
            _ => self.collect_nested(start),
        }
    }
}
