//! Makes steps of references. One that leads to a rule goes straight to it.

use super::body::{Attempt, Lowering};
use crate::{
    compile::{
        TERM_COST,
        error::Problem,
        goal::{Plain, Root},
    },
    program::{Kind, Node, Operand, Order, RuleId, Step, Target},
    syntax::ast::Position,
    value::Value,
};

/// The shortest path under `input` that is worth remembering for the next reference: policies read
/// one field of `input.review.object.spec` after another.
const MIN_SHARED_PARENT: usize = 3;

impl<'l, 'p> Lowering<'_, 'l, '_, 'p> {
    pub(super) fn reference(
        &mut self,
        at: Position,
        root: &Root<'p>,
        path: &'l [Plain<'p>],
    ) -> Attempt<Operand<'p>> {
        self.linker.cx.meter.charge(TERM_COST * path.len())?;
        let (value, rest) = match root {
            Root::Value(term) => (self.operand(term)?, path),
            Root::Input => {
                let (fields, rest) = self.leading_fields(path);
                (self.input(fields), rest)
            }
            Root::Data => match self.rule_at(path)? {
                Some((group, rest)) => (self.rule(at, group, rest)?, rest),
                None => return self.data(path),
            },
        };
        self.follow(value, rest)
    }

    fn input(&mut self, fields: Vec<&'p str>) -> Operand<'p> {
        let parents = &mut self.linker.input_parents;
        let parent = fields.split_last().filter(|(_, parent)| parent.len() >= MIN_SHARED_PARENT);
        let next = parents.len();
        let parent = parent.map(|(_, parent)| *parents.entry(parent.to_vec()).or_insert(next));
        self.emit(|into| Step::Input { parent, fields: fields.into(), into })
    }

    /// The keys at the start of `path` that are known strings, and the other keys.
    fn leading_fields<'t>(&self, path: &'t [Plain<'p>]) -> (Vec<&'p str>, &'t [Plain<'p>]) {
        let field = |key: &Plain<'p>| match key {
            Plain::Var(var) => match self.binding(*var)? {
                Operand::Constant(value) => value.as_str(),
                Operand::Slot(_) => None,
            },
            _ => key.as_str(),
        };
        let fields: Vec<_> = path.iter().map_while(field).collect();
        let rest = path.get(fields.len()..).unwrap_or_default();
        (fields, rest)
    }

    fn follow(&mut self, mut of: Operand<'p>, mut path: &[Plain<'p>]) -> Attempt<Operand<'p>> {
        loop {
            let (fields, rest) = self.leading_fields(path);
            if !fields.is_empty() {
                of = self.emit(|into| Step::Select { of, fields: fields.into(), into });
            }
            let Some((key, rest)) = rest.split_first() else { return Ok(of) };
            path = rest;
            if self.unbound(key)?.is_none() {
                of = self.operand(key).map(|key| self.index(of, key))?;
            } else {
                let (each_key, each_value) = self.each(of);
                self.matches(key, each_key)?;
                of = each_value;
            }
        }
    }

    pub(super) fn index(&mut self, of: Operand<'p>, key: Operand<'p>) -> Operand<'p> {
        self.emit(|into| match key {
            Operand::Constant(Value::String(field)) => {
                Step::Select { of, fields: vec![field].into(), into }
            }
            _ => Step::Index { of, key, into },
        })
    }

    /// Iterates over `of`, and gives each key and value.
    pub(super) fn each(&mut self, of: Operand<'p>) -> (Operand<'p>, Operand<'p>) {
        let key = self.new_slot();
        (Operand::Slot(key), self.emit(|value| Step::Each { of, key, value, order: Order::Sorted }))
    }

    /// The group that `path` leads to and the keys after it, unless some `with` may replace it.
    fn rule_at(&mut self, path: &'l [Plain<'p>]) -> Attempt<Option<(RuleId, &'l [Plain<'p>])>> {
        self.linker.cx.meter.charge(self.linker.targets.len())?;
        let found = self.linker.outline.first_rule(path.iter().map(Plain::as_str));
        Ok(found.and_then(|(group, length)| {
            let (prefix, rest) = path.split_at_checked(length)?;
            let overlaps = |target: &Target| match target {
                Target::Data(keys) => {
                    keys.iter().zip(prefix).all(|(a, b)| a.as_str() == b.as_str())
                }
                _ => false,
            };
            (!self.linker.targets.iter().any(overlaps)).then_some((group, rest))
        }))
    }

    fn rule(&mut self, at: Position, rule: RuleId, keys: &[Plain<'p>]) -> Attempt<Operand<'p>> {
        match self.linker.outline.groups.get(rule.0) {
            Some(function) if function.kind.is_function() => {
                let message = format!("function {} is used without being called", function.name());
                Err(Problem::invalid(at, message).into())
            }
            Some(nested) if nested.kind == Kind::Nested => self.partial(rule, keys),
            Some(flat) if flat.kind.is_partial() => {
                self.partial(rule, keys.get(..1).unwrap_or_default())
            }
            _ => {
                self.need(rule);
                Ok(self.emit(|into| Step::Rule { rule, into }))
            }
        }
    }

    /// A reference into `data` that is followed while the program runs.
    fn data(&mut self, path: &[Plain<'p>]) -> Attempt<Operand<'p>> {
        if !self.is_trial {
            self.need_all(&self.linker.outline.root, path)?;
        }
        let mut known = Vec::new();
        for key in path {
            if self.unbound(key)?.is_none() {
                known.push(self.operand(key)?);
            } else {
                self.linker.cx.meter.charge(TERM_COST * known.len())?;
                let each = self.emit(|key| Step::EachDataKey { path: known.clone().into(), key });
                self.matches(key, each)?;
                known.push(each);
            }
        }
        Ok(self.emit(|into| Step::Data { path: known.into(), into }))
    }

    /// Notes a dependency on each rule that `path` may reach from `node`.
    fn need_all(&mut self, node: &Node<'p>, path: &[Plain<'p>]) -> Attempt {
        self.linker.cx.meter.charge(TERM_COST)?;
        if let Some(rule) = node.rule {
            if !self.linker.outline.kind(rule).is_some_and(Kind::is_function) {
                self.need(rule);
            }
            return Ok(());
        }
        let rest = path.get(1..).unwrap_or_default();
        match path.first().and_then(Plain::as_constant) {
            Some(key) => {
                let child = key.as_str().and_then(|key| node.children.get(key));
                child.map_or(Ok(()), |child| self.need_all(child, rest))
            }
            None => node.children.values().try_for_each(|child| self.need_all(child, rest)),
        }
    }
}
