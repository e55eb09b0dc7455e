//! Finds the functions that calls name, and checks their numbers of arguments.

use super::{Resolver, expressions::Fetches};
use crate::{
    builtins,
    compile::{
        CompileErrorKind,
        error::{Compiled, Problem},
        goal::{Fetch, Fetched, Plain, Test},
    },
    program::{Callee, Kind, RuleId},
    syntax::{
        Version,
        ast::{Position, Term},
    },
};

/// How alike a known name must be to an unknown one to be suggested, from 0 to 1.
const MIN_SIMILARITY: f64 = 0.9;

impl<'s, 'p> Resolver<'_, 's, 'p> {
    /// A call that is a whole expression. An extra argument is unified with its result.
    pub(super) fn call_test(
        &mut self,
        at: Position,
        name: &[String],
        args: &'s [Term],
        fetches: &mut Fetches<'p>,
    ) -> Compiled<Test<'p>> {
        let is_own_function = self.own_function(name).is_some();
        match (name.join(".").as_str(), args) {
            _ if is_own_function => {}
            ("equal", [a, b]) => {
                return Ok(Test::Equal(self.side(a, fetches)?, self.side(b, fetches)?));
            }
            ("eq", [a, b]) => {
                return Ok(Test::Unify(self.side(a, fetches)?, self.side(b, fetches)?));
            }
            ("assign", [target, value]) => return self.assignment(target, value, fetches),
            ("print", _) => return Ok(Test::ALWAYS),
            _ => {}
        }
        if let Some(value) = self.value_of_rule(at, name, args, &mut fetches.within)? {
            return Ok(Test::Holds(value));
        }
        let callee = self.callee(at, name)?;
        let mut args = self.terms(args, &mut fetches.before)?;
        let has_output = self.arity(callee).is_some_and(|arity| args.len() == arity + 1);
        let output = args.pop_if(|_| has_output);
        self.check_arity(at, name, callee, args.len())?;
        Ok(Test::Call { callee, args, output })
    }

    /// A call within a term.
    pub(super) fn call_term(
        &mut self,
        at: Position,
        name: &[String],
        args: &'s [Term],
        outer_fetches: &mut Vec<Fetch<'p>>,
    ) -> Compiled<Plain<'p>> {
        if let Some(value) = self.value_of_rule(at, name, args, outer_fetches)? {
            return Ok(value);
        }
        let callee = self.callee(at, name)?;
        self.check_arity(at, name, callee, args.len())?;
        let mut fetches = Vec::new();
        let args = self.terms(args, &mut fetches)?;
        Ok(self.push_call(at, fetches, callee, args))
    }

    /// Adds the goal of a call, and gives its result.
    pub(super) fn push_call(
        &mut self,
        at: Position,
        fetches: Vec<Fetch<'p>>,
        callee: Callee,
        args: Vec<Plain<'p>>,
    ) -> Plain<'p> {
        let result = Plain::Var(self.temporary(at));
        self.push_goal(fetches, Test::Call { callee, args, output: Some(result.clone()) });
        result
    }

    /// `f() := 1` defines a complete rule, so the call `f()` is a reference to it.
    fn value_of_rule(
        &mut self,
        at: Position,
        name: &[String],
        args: &[Term],
        fetches: &mut Vec<Fetch<'p>>,
    ) -> Compiled<Option<Plain<'p>>> {
        let Some((path, _, Kind::Complete)) = self.own_rule(name).filter(|_| args.is_empty())
        else {
            return Ok(None);
        };
        let (root, path) = self.global_path(&path)?;
        Ok(Some(self.fetch(at, Fetched::Ref { at, root, path }, fetches)))
    }

    /// The rule of the program that `name` stands for, with its whole path and its kind.
    fn own_rule<'n>(&self, name: &'n [String]) -> Option<(Vec<&'n str>, RuleId, Kind)>
    where
        's: 'n,
    {
        let (first, rest) = name.split_first()?;
        let mut path = self.global(first)?.to_vec();
        path.extend(rest.iter().map(String::as_str));
        let rule = self.outline.root.find(path.strip_prefix(&["data"])?.iter().copied())?.rule?;
        Some((path, rule, self.outline.kind(rule)?))
    }

    pub(super) fn own_function(&self, name: &[String]) -> Option<Callee> {
        let (_, rule, kind) = self.own_rule(name)?;
        kind.is_function().then_some(Callee::Function(rule))
    }

    pub(super) fn callee(&mut self, at: Position, name: &[String]) -> Compiled<Callee> {
        self.own_function(name).map_or_else(|| self.builtin(at, &name.join(".")), Ok)
    }

    pub(super) fn builtin(&mut self, at: Position, name: &str) -> Compiled<Callee> {
        let message = match builtins::find(name) {
            Some(builtin) if builtin.is_v0_only && self.source.syntax.version == Version::V1 => {
                format!("the built-in function {name} is deprecated, and only Rego v0 has it")
            }
            Some(builtin) => {
                self.findings.reads.clock |= builtin.reads_clock();
                return Ok(Callee::Builtin(builtin));
            }
            None if builtins::is_unsupported(name) => {
                format!("the built-in function {name} is not supported")
            }
            None => format!("undefined function {name}{}", self.suggestion(name)),
        };
        Err(Problem::new(at, CompileErrorKind::UnknownFunction(name.to_owned()), message))
    }

    fn suggestion(&self, name: &str) -> String {
        let known = builtins::all().map(|builtin| builtin.name).chain(self.globals.keys().copied());
        known
            .filter(|known| *known != name && known.len().max(name.len()) < 100)
            .map(|known| (strsim::jaro_winkler(name, known), known))
            .filter(|(similarity, _)| *similarity >= MIN_SIMILARITY)
            .max_by(|a, b| a.0.total_cmp(&b.0).then(b.1.cmp(a.1)))
            .map_or_else(String::new, |(_, known)| format!("; did you mean {known}?"))
    }

    /// How many arguments `callee` takes, unless it takes any number.
    pub(super) fn arity(&self, callee: Callee) -> Option<usize> {
        match callee {
            Callee::Builtin(builtin) => builtin.arity(),
            Callee::Function(rule) => match self.outline.kind(rule)? {
                Kind::Function { arity } => Some(arity),
                _ => None,
            },
        }
    }

    pub(super) fn check_arity(
        &self,
        at: Position,
        name: &[String],
        callee: Callee,
        given: usize,
    ) -> Compiled<()> {
        let Some(arity) = self.arity(callee).filter(|arity| *arity != given) else { return Ok(()) };
        let plural = if arity == 1 { "" } else { "s" };
        let message = format!("{} takes {arity} argument{plural}, not {given}", name.join("."));
        Err(Problem::invalid(at, message))
    }
}
