//! Makes the steps of one goal.

use super::body::{Attempt, Lowering, Stuck};
use crate::{
    compile::{
        TERM_COST,
        goal::{Body, Fetch, Fetched, Goal, Origin, Plain, Test, Var},
    },
    program::{
        Callee, Comprehension, Operand, Replacement, RuleId, Step, Substitute, Target, With,
    },
    syntax::ast::Collection,
    value::Value,
};

impl<'l, 'p> Lowering<'_, 'l, '_, 'p> {
    pub(super) fn goal(&mut self, goal: &'l Goal<'p>) -> Attempt {
        self.linker.cx.meter.charge(TERM_COST * (1 + goal.with.len()))?;
        if goal.with.is_empty() {
            return self.fetch_and_test(&goal.fetches, &goal.test);
        }
        let replacements = goal.with.iter().map(|replacement| self.replacement(replacement));
        let replacements = replacements.collect::<Attempt<_>>()?;
        let mark = self.mark();
        self.fetch_and_test(&goal.fetches, &goal.test)?;
        let outputs = mark.next_slot..self.next_slot;
        let solution = [Operand::Constant(Value::Bool(true))].into_iter();
        self.steps.push(Step::Yield(solution.chain(outputs.clone().map(Operand::Slot)).collect()));
        let body = self.steps.drain(mark.steps..).collect();
        self.steps.push(Step::With(Box::new(With { replacements, body, outputs })));
        Ok(())
    }

    fn replacement(
        &mut self,
        replacement: &Replacement<'p, Plain<'p>>,
    ) -> Attempt<Replacement<'p, Operand<'p>>> {
        let substitute = match &replacement.substitute {
            Substitute::Value(value) => Substitute::Value(self.operand(value)?),
            Substitute::Function(callee) => {
                if let Callee::Function(function) = callee {
                    self.need(*function);
                }
                Substitute::Function(*callee)
            }
        };
        Ok(Replacement { target: replacement.target, substitute })
    }

    /// Notes that the rule that is being compiled depends on `rule`.
    pub(super) fn need(&mut self, rule: RuleId) {
        if !self.is_trial {
            self.linker.needed.push(rule);
        }
    }

    fn fetch_and_test(&mut self, fetches: &'l [Fetch<'p>], test: &'l Test<'p>) -> Attempt {
        let start = self.mark();
        for fetch in fetches {
            let value = self.fetch(&fetch.source)?;
            // A reference to this rule may have given the head's term a value already.
            self.matches(&Plain::Var(fetch.into), value)?;
        }
        match test {
            Test::Holds(term) => self.operand(term).map(|value| self.holds(value)),
            Test::Unify(left, right) => self.unify(left, right),
            Test::Equal(left, right) => {
                let step = Step::Equal(self.operand(left)?, self.operand(right)?);
                self.steps.push(step);
                Ok(())
            }
            Test::Call { callee, args, output } => self.call(*callee, args, output.as_ref()),
            Test::Every { domain, key, value, body } => self.every(domain, *key, *value, body),
            Test::Negated(fetches, test) => self.negated(start.trail, fetches, test),
            Test::Not(body) => {
                let body = self.nested_block(body, None)?;
                self.steps.push(Step::Not(body));
                Ok(())
            }
        }
    }

    fn fetch(&mut self, source: &'l Fetched<'p>) -> Attempt<Operand<'p>> {
        match source {
            Fetched::Ref { at, root, path } => self.reference(*at, root, path),
            Fetched::Comprehension { collection, head, body } => {
                let collection = *collection;
                let bound = body.all.iter().filter_map(|var| self.binding(*var));
                let captured = bound.filter(|operand| operand.slot().is_some()).collect();
                let mut body = self.nested_block(body, Some(head))?;
                if collection == Collection::Set {
                    super::forgo_order(&mut body);
                }
                let index = self.index_for(&body);
                Ok(self.emit(|into| {
                    let step = Comprehension { collection, body, captured, index, into };
                    Step::Comprehension(Box::new(step))
                }))
            }
        }
    }

    fn holds(&mut self, value: Operand<'p>) {
        if !matches!(value, Operand::Constant(Value::Bool(true))) {
            self.steps.push(Step::Holds(value));
        }
    }

    /// `trail` is the length of the trail where the goal began.
    fn negated(&mut self, trail: usize, fetches: &'l [Fetch<'p>], test: &'l Test<'p>) -> Attempt {
        let mark = self.mark();
        self.fetch_and_test(fetches, test)?;
        let mut bound = self.trail.iter().skip(trail);
        if let Some(var) = bound.find(|var| self.origin(**var) != Origin::Fetch) {
            return Err(Stuck::Unbound(*var));
        }
        let body = self.rewind(mark);
        self.steps.push(Step::Not(body));
        Ok(())
    }

    fn every(&mut self, domain: &Plain<'p>, key: Var, value: Var, body: &'l Body<'p>) -> Attempt {
        let of = self.operand(domain)?;
        let mark = self.mark();
        let key = self.bind_to_new_slot(key);
        let value = self.bind_to_new_slot(value);
        let body = self.nested_block(body, None)?;
        self.rewind(mark);
        self.steps.push(Step::Every { of, key, value, body });
        Ok(())
    }

    fn call(&mut self, callee: Callee, args: &[Plain<'p>], output: Option<&Plain<'p>>) -> Attempt {
        let args = self.operands(args)?;
        let mut result = self.call_step(callee, args)?;
        if matches!(callee, Callee::Builtin(builtin) if builtin.is_relation()) {
            result = self.each(result).1;
        }
        match output {
            Some(pattern) => self.matches(pattern, result)?,
            None => self.holds(result),
        }
        Ok(())
    }

    fn call_step(&mut self, callee: Callee, args: Box<[Operand<'p>]>) -> Attempt<Operand<'p>> {
        if let Callee::Function(function) = callee {
            self.need(function);
        }
        self.linker.cx.meter.charge(self.linker.targets.len())?;
        let replaces = |target: &Target| matches!(target, Target::Function(it) if *it == callee);
        Ok(match callee {
            _ if self.linker.targets.iter().any(replaces) => {
                self.emit(|into| Step::Replaceable { callee, args, into })
            }
            Callee::Function(function) => self.emit(|into| Step::Function { function, args, into }),
            Callee::Builtin(builtin) => {
                let constants = Vec::from_iter(args.iter().map(|arg| match arg {
                    Operand::Constant(value) if !self.is_trial => Some(*value),
                    _ => None,
                }));
                match builtin.prepare(&mut self.linker.pattern_cx, &constants) {
                    Some(prepared) => self.emit(|into| Step::Prepared { prepared, args, into }),
                    None => self.emit(|into| Step::Builtin { builtin, args, into }),
                }
            }
        })
    }
}
