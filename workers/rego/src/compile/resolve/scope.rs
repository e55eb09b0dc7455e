//! Variables: their declarations, and which of them a name stands for.

use foldhash::{HashMap, HashMapExt, HashSet};

use super::Resolver;
use crate::{
    compile::{
        error::{Compiled, Problem},
        goal::{Body, Goal, Origin, Var, Variable},
    },
    syntax::ast::{Expr, ExprKind, Position, Term, TermKind},
};

/// A body that is being resolved.
pub(super) struct Scope<'s, 'p> {
    /// The names that the body declares anywhere. They hide rules and imports from its start.
    declares: HashSet<&'s str>,
    names: HashMap<&'s str, (Var, Declaration)>,
    pub(super) goals: Vec<Goal<'p>>,
    /// Each mention of a named variable, outside the bodies nested in this one.
    pub(super) own: Vec<Var>,
    nested: Vec<Var>,
}

/// How a name came into a scope.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Declaration {
    Argument,
    /// By `:=`.
    Assigned,
    /// By `some` or `every`.
    Declared,
    /// By being used.
    Implicit,
}

/// What a name stands for.
pub(super) enum Meaning<'r, 's> {
    Variable(Var),
    /// A path that starts with `data` or `input`.
    Global(&'r [&'s str]),
}

impl<'s, 'p> Scope<'s, 'p> {
    pub(super) fn new(body: &'s [Expr]) -> Self {
        let mut declared = Vec::new();
        for expr in body {
            match &expr.kind {
                ExprKind::Assign(target, _) => pattern_names(target, &mut declared),
                ExprKind::Some(names) => {
                    names.iter().for_each(|name| pattern_names(name, &mut declared));
                }
                ExprKind::SomeIn(iteration) => {
                    let patterns = iteration.key.iter().chain([&iteration.value]);
                    patterns.for_each(|pattern| pattern_names(pattern, &mut declared));
                }
                _ => {}
            }
        }
        Scope {
            declares: declared.into_iter().map(|(name, _)| name).collect(),
            names: HashMap::new(),
            goals: Vec::new(),
            own: Vec::new(),
            nested: Vec::new(),
        }
    }

    pub(super) fn finish(self) -> Body<'p> {
        let sorted = |mut vars: Vec<Var>| {
            vars.sort_unstable();
            vars.dedup();
            vars
        };
        let own = sorted(self.own);
        Body { goals: self.goals, all: sorted([own.as_slice(), &self.nested].concat()), own }
    }
}

/// Adds the variables that matching `pattern` would bind.
fn pattern_names<'s>(pattern: &'s Term, names: &mut Vec<(&'s str, Position)>) {
    match &pattern.kind {
        TermKind::Var(name) if name != "_" => names.push((name, pattern.at)),
        TermKind::Array(items) => items.iter().for_each(|item| pattern_names(item, names)),
        TermKind::Object(entries) => {
            entries.iter().for_each(|(_, value)| pattern_names(value, names));
        }
        _ => {}
    }
}

impl<'r, 's, 'p> Resolver<'r, 's, 'p> {
    pub(super) fn new_variable(&mut self, origin: Origin<'s>, at: Position) -> Var {
        self.variables.push(Variable { origin, at });
        Var(self.variables.len() - 1)
    }

    /// A variable that has no name.
    pub(super) fn temporary(&mut self, at: Position) -> Var {
        self.new_variable(Origin::Temporary, at)
    }

    fn scopes(&self) -> impl Iterator<Item = &Scope<'s, 'p>> {
        [&self.scope].into_iter().chain(self.outer_scopes.iter().rev())
    }

    /// The path that `name` stands for, unless a variable hides it.
    pub(super) fn global(&self, name: &str) -> Option<&'r [&'s str]> {
        let path = self.globals.get(name)?;
        // A body may read `input` before it declares a variable of that name.
        let is_root = path.as_slice() == [name];
        let hides = |scope: &Scope| {
            scope.names.contains_key(name) || !is_root && scope.declares.contains(name)
        };
        (!self.scopes().any(hides)).then_some(path)
    }

    pub(super) fn known_variable(&self, name: &str) -> Option<Var> {
        self.scopes().find_map(|scope| scope.names.get(name)).map(|(var, _)| *var)
    }

    pub(super) fn meaning(&mut self, name: &'s str, at: Position) -> Meaning<'r, 's> {
        if name == "_" {
            return Meaning::Variable(self.new_variable(Origin::Named(name), at));
        }
        if let Some(path) = self.global(name) {
            return Meaning::Global(path);
        }
        let var = self.known_variable(name).unwrap_or_else(|| {
            let known = self.undeclared.get(name).copied();
            let var = known.unwrap_or_else(|| self.new_variable(Origin::Named(name), at));
            self.undeclared.insert(name, var);
            self.scope.names.insert(name, (var, Declaration::Implicit));
            var
        });
        self.scope.own.push(var);
        Meaning::Variable(var)
    }

    /// Declares the variables that matching `patterns` would bind. Only an assignment may not
    /// repeat one.
    pub(super) fn declare(
        &mut self,
        patterns: impl IntoIterator<Item = &'s Term>,
        how: Declaration,
    ) -> Compiled<()> {
        let mut names = Vec::new();
        patterns.into_iter().for_each(|pattern| pattern_names(pattern, &mut names));
        let first_new = Var(self.variables.len());
        for (name, at) in names {
            let earlier = match self.scope.names.get(name) {
                None => {
                    let var = self.new_variable(Origin::Named(name), at);
                    self.scope.names.insert(name, (var, how));
                    continue;
                }
                Some((var, _)) if how != Declaration::Assigned && *var >= first_new => continue,
                Some((_, Declaration::Argument)) => "is an argument",
                Some((_, Declaration::Assigned)) => "is assigned above",
                Some((_, Declaration::Declared)) => "is declared above",
                Some((_, Declaration::Implicit)) => "is referenced above",
            };
            return Err(Problem::invalid(at, format!("cannot declare var {name}: it {earlier}")));
        }
        Ok(())
    }

    /// Runs `resolve` in a new scope for `body`, and gives the goals that it made.
    pub(super) fn nested<T>(
        &mut self,
        body: &'s [Expr],
        resolve: impl FnOnce(&mut Self) -> Compiled<T>,
    ) -> Compiled<(Body<'p>, T)> {
        let outer = std::mem::replace(&mut self.scope, Scope::new(body));
        self.outer_scopes.push(outer);
        let with = std::mem::take(&mut self.with);
        let resolved = resolve(self)?;
        self.with = with;
        let outer = self.outer_scopes.pop().unwrap_or_else(|| Scope::new(&[]));
        let body = std::mem::replace(&mut self.scope, outer).finish();
        self.cx.meter.charge(body.all.len())?;
        self.scope.nested.extend(&body.all);
        Ok((body, resolved))
    }
}
