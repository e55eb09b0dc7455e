//! Resolves what `with` replaces, and by what.

use super::Resolver;
use crate::{
    builtins,
    compile::{
        error::{Compiled, Problem},
        goal::{Plain, Replacements, Root},
    },
    program::{Callee, Replacement, Substitute, Target},
    syntax::ast::{Term, TermKind, With},
};

/// The longest path that `with` may replace. Evaluation recurses along it.
const MAX_PATH: usize = 64;

impl<'s, 'p> Resolver<'_, 's, 'p> {
    /// Resolves `modifiers`. Their values get goals of their own, outside the replacements.
    pub(super) fn replacements(&mut self, modifiers: &'s [With]) -> Compiled<Replacements<'p>> {
        let mut replacements = Vec::new();
        for With { target: term, value } in modifiers {
            let target = match self.function_named(term)? {
                Some(callee) => Target::Function(callee),
                None => self.document_target(term)?,
            };
            self.findings.targets.push(target);
            replacements.push(Replacement { target, substitute: self.substitute(target, value)? });
        }
        Ok(replacements.into())
    }

    fn substitute(&mut self, target: Target, value: &'s Term) -> Compiled<Substitute<Plain<'p>>> {
        if let Target::Function(replaced) = target
            && let Some(callee) = self.function_named(value)?
        {
            if self.arity(callee) != self.arity(replaced) {
                let message = "a function's replacement must take as many arguments as it does";
                return Err(Problem::invalid(value.at, message));
            }
            return Ok(Substitute::Function(callee));
        }
        self.settled(value).map(Substitute::Value)
    }

    fn function_named(&mut self, term: &Term) -> Compiled<Option<Callee>> {
        let Some(name) = term.dotted_name() else { return Ok(None) };
        let dotted = name.join(".");
        let is_builtin = builtins::find(&dotted).is_some() || builtins::is_unsupported(&dotted);
        let is_hidden = name.first().is_some_and(|first| {
            self.known_variable(first).is_some() || self.global(first).is_some()
        });
        match self.own_function(&name) {
            None if is_builtin && !is_hidden => self.builtin(term.at, &dotted).map(Some),
            function => Ok(function),
        }
    }

    fn document_target(&mut self, term: &'s Term) -> Compiled<Target<'p>> {
        let (head, keys) = term.head_and_keys();
        let global = match &head.kind {
            // A variable called `input` does not hide the target.
            TermKind::Var(name) => self.globals.get(name.as_str()),
            _ => None,
        };
        let message = "`with` can only replace a function, or a constant path of `input` or `data`";
        let refusal = || Problem::invalid(term.at, message);
        let (root, mut path) = self.global_path(global.ok_or_else(refusal)?)?;
        path.extend(self.terms(keys, &mut Vec::new())?);
        if path.len() > MAX_PATH {
            let message = format!("the path after `with` must have at most {MAX_PATH} keys");
            return Err(Problem::invalid(term.at, message));
        }
        let values: Option<Vec<_>> = path.iter().map(Plain::as_constant).collect();
        let values = self.cx.collect(values.ok_or_else(refusal)?)?.into_bump_slice();
        if matches!(root, Root::Input) {
            return Ok(Target::Input(values));
        }
        match self.outline.first_rule(path.iter().map(Plain::as_str)) {
            Some((_, length)) if length < path.len() => {
                Err(Problem::invalid(term.at, "`with` cannot replace a part of a rule's value"))
            }
            _ => Ok(Target::Data(values)),
        }
    }
}
