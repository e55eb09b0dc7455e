//! Gives names their meaning, and flattens rules into goals.

mod calls;
mod expressions;
mod scope; // Which variable a name stands for.
mod terms;
mod with;

use std::collections::hash_map::Entry;

use foldhash::{HashMap, HashMapExt};

use self::scope::{Declaration, Scope};
use super::{
    CompileError, Source,
    error::{Compiled, Problem},
    goal::{Branch, Definition, Fetch, Goal, Plain, Replacements, Test, Var, Variable},
    outline::{Member, Outline},
};
use crate::{
    program::{Reads, Target},
    runtime::Context,
    syntax::ast::{Expr, Term},
};

/// What resolving learns of the program as a whole.
#[derive(Default)]
pub(super) struct Findings<'p> {
    pub(super) reads: Reads,
    /// Everything that a `with` replaces.
    pub(super) targets: Vec<Target<'p>>,
}

/// The paths, from `data` or `input`, that a module's imports and its package's rules stand for.
type Globals<'s> = HashMap<&'s str, Vec<&'s str>>;

/// Resolves one branch of one definition.
struct Resolver<'r, 's, 'p> {
    cx: &'r mut Context<'p>,
    findings: &'r mut Findings<'p>,
    outline: &'r Outline<'s, 'p>,
    source: &'s Source<'s>,
    globals: &'r Globals<'s>,
    variables: Vec<Variable<'s>>,
    /// The variables that nothing declares. Each is one variable throughout the rule.
    undeclared: HashMap<&'s str, Var>,
    /// The body that is being resolved, and those around it.
    scope: Scope<'s, 'p>,
    outer_scopes: Vec<Scope<'s, 'p>>,
    /// The replacements of the expression that is being resolved.
    with: Replacements<'p>,
}

/// The definitions of each group.
pub(super) fn resolve<'s, 'p>(
    cx: &mut Context<'p>,
    outline: &Outline<'s, 'p>,
    findings: &mut Findings<'p>,
) -> Result<Vec<Vec<Definition<'s, 'p>>>, CompileError> {
    let members = || outline.groups.iter().flat_map(|group| &group.members);
    let mut rule_names = HashMap::<&[String], Vec<&str>>::new();
    for member in members() {
        rule_names.entry(&member.source.syntax.package).or_default().push(&member.rule.name);
    }
    let mut globals_by_module = HashMap::new();
    let mut resolve_member = |member: Member<'s>, definitions: &mut Vec<_>| -> Compiled<()> {
        let Member { source, rule, keys } = member;
        let globals = match globals_by_module.entry(std::ptr::from_ref(source)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(vacant) => {
                let package = source.syntax.package.as_slice();
                let names = rule_names.get(package).map_or([].as_slice(), Vec::as_slice);
                cx.meter.allocate(names.len() * (package.len() + 6) * size_of::<&str>())?;
                vacant.insert(globals(source, names))
            }
        };
        if !rule.args.is_empty() && !keys.is_empty() {
            return Err(Problem::invalid(rule.at, "a function's name must be constant strings"));
        }
        for body in &rule.bodies {
            let others = rule.else_branches.iter().map(|branch| (&branch.value, &branch.body));
            let branches = [(&rule.value, body)].into_iter().chain(others).map(|(value, body)| {
                let resolver = Resolver {
                    cx,
                    findings,
                    outline,
                    source,
                    globals,
                    variables: Vec::new(),
                    undeclared: HashMap::new(),
                    scope: Scope::new(body),
                    outer_scopes: Vec::new(),
                    with: Replacements::default(),
                };
                resolver.branch(member, value, body)
            });
            definitions.push(Definition { member, branches: branches.collect::<Compiled<_>>()? });
        }
        Ok(())
    };
    let mut groups = Vec::new();
    for group in &outline.groups {
        let mut definitions = Vec::new();
        for member in &group.members {
            resolve_member(*member, &mut definitions).map_err(|problem| member.error(*problem))?;
        }
        groups.push(definitions);
    }
    for reads in [&mut findings.reads.data, &mut findings.reads.input] {
        reads.sort_by(|a, b| (&a.module, a.line, &a.path).cmp(&(&b.module, b.line, &b.path)));
        reads.dedup();
    }
    Ok(groups)
}

fn globals<'s>(source: &'s Source<'s>, rule_names: &[&'s str]) -> Globals<'s> {
    let package = source.syntax.package.iter().map(String::as_str);
    let rules = rule_names
        .iter()
        .map(|name| (*name, ["data"].into_iter().chain(package.clone()).chain([*name]).collect()));
    let imports = source
        .syntax
        .imports
        .iter()
        .map(|import| (import.name.as_str(), import.path.iter().map(String::as_str).collect()));
    let roots = ["data", "input"].map(|root| (root, vec![root]));
    roots.into_iter().chain(rules).chain(imports).collect()
}

impl<'s, 'p> Resolver<'_, 's, 'p> {
    fn branch(
        mut self,
        member: Member<'s>,
        value: &'s Term,
        body: &'s [Expr],
    ) -> Compiled<Branch<'s, 'p>> {
        let mut arguments = Vec::new();
        self.declare(&member.rule.args, Declaration::Argument)?;
        for parameter in &member.rule.args {
            let argument = self.temporary(parameter.at);
            self.unify_with(argument, parameter)?;
            arguments.push(argument);
        }
        self.expressions(body)?;
        let keys = member.keys.iter().map(|key| self.settled(key)).collect::<Compiled<_>>()?;
        let value = self.settled(value)?;
        let body = self.scope.finish();
        Ok(Branch { variables: self.variables, arguments, body, keys, value })
    }

    fn push_goal(&mut self, fetches: Vec<Fetch<'p>>, test: Test<'p>) {
        self.scope.goals.push(Goal { fetches, test, with: self.with.clone() });
    }

    fn unify_with(&mut self, var: Var, term: &'s Term) -> Compiled<()> {
        let mut fetches = Vec::new();
        let plain = self.term(term, &mut fetches)?;
        self.push_goal(fetches, Test::Unify(Plain::Var(var), plain));
        Ok(())
    }

    /// Resolves a term that belongs to no expression. Its fetches get a goal of their own.
    fn settled(&mut self, term: &'s Term) -> Compiled<Plain<'p>> {
        let mut fetches = Vec::new();
        let plain = self.term(term, &mut fetches)?;
        if !fetches.is_empty() {
            self.push_goal(fetches, Test::ALWAYS);
        }
        Ok(plain)
    }
}
