//! Makes goals of a body's expressions.

use super::{
    Resolver,
    scope::{Declaration, Meaning},
};
use crate::{
    compile::{
        error::{Compiled, Problem},
        goal::{Fetch, Fetched, Plain, Replacements, Root, Test, Var},
    },
    syntax::ast::{Expr, ExprKind, Iteration, Term, TermKind},
};

/// The fetches of one expression.
#[derive(Default)]
pub(super) struct Fetches<'p> {
    /// Those that OPA evaluates before the expression, and so outside its `not`.
    pub(super) before: Vec<Fetch<'p>>,
    /// The references that are the expression itself, or a whole side of its `=` or `==`.
    pub(super) within: Vec<Fetch<'p>>,
}

impl<'s, 'p> Resolver<'_, 's, 'p> {
    pub(super) fn expressions(&mut self, body: &'s [Expr]) -> Compiled<()> {
        body.iter().try_for_each(|expr| self.expression(expr))
    }

    fn expression(&mut self, expr: &'s Expr) -> Compiled<()> {
        if expr.negated && matches!(expr.kind, ExprKind::Assign(..)) {
            return Err(Problem::invalid(expr.at, "cannot assign a variable after `not`"));
        }
        self.with = self.replacements(&expr.with)?;
        let mut fetches = Fetches::default();
        let test = self.test(&expr.kind, &mut fetches)?;
        let Fetches { mut before, within } = fetches;
        if expr.negated {
            self.push_goal(before, Test::Negated(within, Box::new(test)));
        } else {
            before.extend(within);
            self.push_goal(before, test);
        }
        self.with = Replacements::default();
        Ok(())
    }

    fn test(&mut self, kind: &'s ExprKind, fetches: &mut Fetches<'p>) -> Compiled<Test<'p>> {
        match kind {
            ExprKind::Term(Term { at, kind: TermKind::Call(name, args) }) => {
                self.call_test(*at, name, args, fetches)
            }
            ExprKind::Term(term) => self.side(term, fetches).map(Test::Holds),
            ExprKind::Unify(left, right) => {
                Ok(Test::Unify(self.side(left, fetches)?, self.side(right, fetches)?))
            }
            ExprKind::Assign(target, value) => self.assignment(target, value, fetches),
            ExprKind::Some(names) => {
                self.declare(names, Declaration::Declared)?;
                Ok(Test::ALWAYS)
            }
            ExprKind::SomeIn(iteration) => self.some_in(iteration, &mut fetches.before),
            ExprKind::Every(iteration, body) => self.every(iteration, body),
            ExprKind::Not(body) => {
                Ok(Test::Not(self.nested(body, |resolver| resolver.expressions(body))?.0))
            }
        }
    }

    /// Resolves a term that is a whole expression, or a whole side of one.
    pub(super) fn side(
        &mut self,
        term: &'s Term,
        fetches: &mut Fetches<'p>,
    ) -> Compiled<Plain<'p>> {
        let plain = self.term(term, &mut fetches.before)?;
        fetches.within.extend(fetches.before.pop_if(|last| last.gives(&plain)));
        Ok(plain)
    }

    pub(super) fn assignment(
        &mut self,
        target: &'s Term,
        value: &'s Term,
        fetches: &mut Fetches<'p>,
    ) -> Compiled<Test<'p>> {
        let value = self.side(value, fetches)?;
        check_assignable(target)?;
        self.declare([target], Declaration::Assigned)?;
        Ok(Test::Unify(self.side(target, fetches)?, value))
    }

    /// `some key, value in domain` is `value = domain[key]`.
    fn some_in(
        &mut self,
        Iteration { key, value, domain }: &'s Iteration,
        fetches: &mut Vec<Fetch<'p>>,
    ) -> Compiled<Test<'p>> {
        let at = domain.at;
        let mentioned = self.scope.own.len();
        let domain = self.term(domain, fetches)?;
        let is_reference = |last: &mut Fetch| matches!(last.source, Fetched::Ref { .. });
        let (root, mut path) =
            match fetches.pop_if(|last| last.gives(&domain) && is_reference(last)) {
                Some(Fetch { source: Fetched::Ref { root, path, .. }, .. }) => (root, path),
                _ => (Root::Value(domain), Vec::new()),
            };
        // As in OPA, a variable that the domain mentions is not declared anew.
        let is_new = |pattern: &&Term| match &pattern.kind {
            TermKind::Var(name) => self.known_variable(name).is_none_or(|var| {
                !self.scope.own.get(mentioned..).unwrap_or_default().contains(&var)
            }),
            _ => true,
        };
        let patterns = Vec::from_iter(key.iter().chain([value]).filter(is_new));
        self.declare(patterns, Declaration::Declared)?;
        path.push(match key {
            Some(key) => self.term(key, fetches)?,
            None => Plain::Var(self.temporary(at)),
        });
        let value = self.term(value, fetches)?;
        Ok(Test::Unify(value, self.fetch(at, Fetched::Ref { at, root, path }, fetches)))
    }

    fn every(&mut self, iteration: &'s Iteration, body: &'s [Expr]) -> Compiled<Test<'p>> {
        let domain = self.settled(&iteration.domain)?;
        let (body, (key, value)) = self.nested(body, |resolver| {
            let key = match &iteration.key {
                Some(key) => resolver.loop_variable(key)?,
                None => resolver.temporary(iteration.value.at),
            };
            let value = resolver.loop_variable(&iteration.value)?;
            resolver.expressions(body)?;
            Ok((key, value))
        })?;
        Ok(Test::Every { domain, key, value, body })
    }

    fn loop_variable(&mut self, term: &'s Term) -> Compiled<Var> {
        self.declare([term], Declaration::Declared)?;
        if let TermKind::Var(name) = &term.kind
            && let Meaning::Variable(var) = self.meaning(name, term.at)
        {
            return Ok(var);
        }
        Err(Problem::invalid(term.at, "expected the name of a variable"))
    }
}

fn check_assignable(target: &Term) -> Compiled<()> {
    match &target.kind {
        TermKind::Var(_) => Ok(()),
        TermKind::Array(items) => items.iter().try_for_each(check_assignable),
        TermKind::Object(entries) => {
            entries.iter().try_for_each(|entry| check_assignable(&entry.1))
        }
        _ => {
            let message = "can only assign to a variable, or to an array or object of variables";
            Err(Problem::invalid(target.at, message))
        }
    }
}

impl Fetch<'_> {
    fn gives(&self, plain: &Plain) -> bool {
        matches!(plain, Plain::Var(var) if *var == self.into)
    }
}
