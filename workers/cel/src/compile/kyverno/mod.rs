//! Compiles the calls of Kyverno's dialect that a table of signatures cannot describe.

mod bind; // `cel.bind`.
mod constants; // Which resource a call names, if that is the same for every request.
mod objects; // `resource`, `image`, `http` and `globalContext`.

use std::sync::atomic::{AtomicU64, Ordering};

use cel::common::ast::IdedExpr;
use usher_eval::value::Val;

use super::checker::{CheckResult, Checker, Typed};
use crate::{library::kyverno::random, program::node::Node, runtime::InputName, types::Type};

/// How many calls of `random` this process has compiled.
static RANDOM_CALLS: AtomicU64 = AtomicU64::new(0);

/// The part of the checker's state that only Kyverno's dialect uses.
#[derive(Default)]
pub(super) struct KyvernoState<'a> {
    /// The names that `cel.bind` has bound and that are in scope.
    bindings: Vec<bind::Binding<'a>>,
    /// Whether the part that is being checked uses a bound name whose value varies by request.
    has_used_varying_name: bool,
    /// The work that has gone into finding the names of resources.
    naming_work: u64,
}

impl<'s, 'a> Checker<'s, 'a> {
    /// Whether a dotted name is a function of this scope that no library lists.
    pub(super) fn is_kyverno_form(&self, name: &str) -> bool {
        self.scope.kyverno.is_some() && matches!(name, "cel.bind" | "random.random")
    }

    /// Checks a call, if the scope is in Kyverno's dialect and the call has rules of its own there.
    pub(super) fn kyverno_function(
        &mut self,
        id: u64,
        name: &str,
        target: Option<&'s IdedExpr>,
        args: &'s [IdedExpr],
    ) -> Option<CheckResult<'a>> {
        self.scope.kyverno?;
        Some(match (name, target, args) {
            ("orValue", Some(target), [fallback]) => self.or_value(target, fallback),
            ("cel.bind", None, _) => self.bind(id, args),
            ("random" | "random.random", None, _) => self.random(id, args),
            ("math.greatest" | "math.least", None, [_, _, _, ..]) => {
                self.list_of(args, &[]).and_then(|list| self.apply(id, name, false, vec![list]))
            }
            _ => return None,
        })
    }

    /// Checks `random()` or `random(pattern)`, and numbers the call, so that no two calls give the
    /// same text for one request.
    fn random(&mut self, id: u64, args: &'s [IdedExpr]) -> CheckResult<'a> {
        let pattern = match args {
            [] => Typed::literal(Val::Str(random::DEFAULT_PATTERN), Type::String),
            [pattern] => self.check_as(pattern, &Type::String)?,
            _ => return Err(self.error(id, "random takes a pattern, or nothing")),
        };
        let number = Val::Uint(RANDOM_CALLS.fetch_add(1, Ordering::Relaxed));
        // Its result depends on the request's uid.
        self.info.reads |= InputName::Request.bit();
        self.apply(id, "random", false, vec![Typed::literal(number, Type::Uint), pattern])
    }

    /// Checks `target.orValue(fallback)`, in which Kyverno lets both be of any type.
    fn or_value(&mut self, target: &'s IdedExpr, fallback: &'s IdedExpr) -> CheckResult<'a> {
        let operands = self.arena.alloc([self.check(target)?.node, self.check(fallback)?.node]);
        Ok(Typed::new(Node::Otherwise { operands, unwrap: true }, Type::Dyn))
    }
}
