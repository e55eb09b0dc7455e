//! Turns unification into directed matches: one side is built, and the other takes it apart.

use super::body::{Attempt, Lowering, Stuck};
use crate::{
    compile::goal::{Plain, Var},
    program::{Operand, Step},
    syntax::ast::Collection,
    value::{Type, Value},
};

type Pair<'t, 'p> = (&'t Plain<'p>, &'t Plain<'p>);

impl<'p> Lowering<'_, '_, '_, 'p> {
    /// A variable of `term` that has no value yet.
    pub(super) fn unbound(&mut self, term: &Plain) -> Attempt<Option<Var>> {
        self.linker.cx.meter.charge(1)?;
        match term {
            Plain::Var(var) => Ok(self.binding(*var).is_none().then_some(*var)),
            Plain::Constant(_) => Ok(None),
            Plain::Composite(_, items) => {
                items.iter().find_map(|item| self.unbound(item).transpose()).transpose()
            }
        }
    }

    /// The value of `term`, all of whose variables must have values.
    pub(super) fn operand(&mut self, term: &Plain<'p>) -> Attempt<Operand<'p>> {
        self.linker.cx.meter.charge(crate::compile::TERM_COST)?;
        match term {
            Plain::Var(var) => self.binding(*var).ok_or(Stuck::Unbound(*var)),
            Plain::Constant(value) => Ok(Operand::Constant(*value)),
            Plain::Composite(collection, items) => {
                let items = self.operands(items)?;
                Ok(self.emit(|into| Step::Build { collection: *collection, items, into }))
            }
        }
    }

    pub(super) fn operands(&mut self, terms: &[Plain<'p>]) -> Attempt<Box<[Operand<'p>]>> {
        terms.iter().map(|term| self.operand(term)).collect()
    }

    pub(super) fn unify(&mut self, left: &Plain<'p>, right: &Plain<'p>) -> Attempt {
        // In `[x, y] = [y, 1]`, one pair of items has to wait for another.
        let mut waiting = vec![(left, right)];
        while !waiting.is_empty() {
            let count = waiting.len();
            let mut unbound = Vec::new();
            for (left, right) in std::mem::take(&mut waiting) {
                match (self.unbound(left)?, self.unbound(right)?) {
                    (_, None) => self.operand(right).and_then(|value| self.matches(left, value))?,
                    (None, _) => self.operand(left).and_then(|value| self.matches(right, value))?,
                    (_, Some(var)) => match paired_items(left, right) {
                        Some(pairs) => waiting.extend(pairs),
                        None => {
                            unbound.push(var);
                            waiting.push((left, right));
                        }
                    },
                }
            }
            if let Some(var) = unbound.first().filter(|_| unbound.len() == count) {
                return Err(Stuck::Unbound(*var));
            }
        }
        Ok(())
    }

    /// Binds the variables of `pattern` to the parts of `value`, and compares the rest.
    pub(super) fn matches(&mut self, pattern: &Plain<'p>, value: Operand<'p>) -> Attempt {
        match (pattern, self.unbound(pattern)?) {
            (_, None) => {
                let expected = self.operand(pattern)?;
                self.steps.push(Step::Equal(expected, value));
            }
            (Plain::Var(var), _) => self.bind(*var, value),
            (Plain::Composite(Collection::Array, items), _) => {
                self.steps.push(Step::HasShape { of: value, shape: Type::Array, len: items.len() });
                for (at, item) in items.iter().enumerate() {
                    let part = self.index(value, Operand::Constant(Value::count(at)));
                    self.matches(item, part)?;
                }
            }
            (Plain::Composite(Collection::Object, items), _) => {
                let len = items.len() / 2;
                self.steps.push(Step::HasShape { of: value, shape: Type::Object, len });
                for [key, item] in items.as_chunks().0 {
                    let key = self.operand(key)?;
                    let part = self.index(value, key);
                    self.matches(item, part)?;
                }
            }
            (_, Some(var)) => return Err(Stuck::Unbound(var)),
        }
        Ok(())
    }
}

/// The items of an array, or those of an object whose keys are constants, each with its key.
pub(super) fn keyed_items<'t, 'p>(
    collection: Collection,
    items: &'t [Plain<'p>],
) -> Vec<(Value<'p>, &'t Plain<'p>)> {
    match collection {
        Collection::Array => (0..).map(Value::Int).zip(items).collect(),
        Collection::Object => {
            let entries = items.as_chunks().0.iter();
            entries.filter_map(|[key, item]| Some((key.as_constant()?, item))).collect()
        }
        Collection::Set => Vec::new(),
    }
}

/// The items of two arrays of one length, or of two objects with the same constant keys, in pairs.
fn paired_items<'t, 'p>(left: &'t Plain<'p>, right: &'t Plain<'p>) -> Option<Vec<Pair<'t, 'p>>> {
    let sorted_items = |term: &'t Plain<'p>| {
        let Plain::Composite(collection, items) = term else { return None };
        let mut keyed = keyed_items(*collection, items);
        let len = if *collection == Collection::Object { items.len() / 2 } else { items.len() };
        keyed.sort_by_key(|(key, _)| key.as_str());
        (keyed.len() == len).then_some((*collection, keyed))
    };
    let (collection, left) = sorted_items(left)?;
    let (_, right) = sorted_items(right).filter(|it| it.0 == collection)?;
    if left.len() != right.len() {
        return None;
    }
    left.into_iter().zip(right).map(|(a, b)| (a.0 == b.0).then_some((a.1, b.1))).collect()
}
