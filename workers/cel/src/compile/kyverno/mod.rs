//! Compiles the calls of Kyverno's dialect that a table of signatures cannot describe.

mod bind; // `cel.bind`.
mod constants; // Which resource a call names, if that is the same for every request.
mod objects; // `resource`, `image`, `http` and `globalContext`.

use cel::common::ast::IdedExpr;

use super::checker::{CheckResult, Checker, Typed};
use crate::{program::node::Node, types::Type};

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
            _ => return None,
        })
    }

    /// Checks `target.orValue(fallback)`, in which Kyverno lets both be of any type.
    fn or_value(&mut self, target: &'s IdedExpr, fallback: &'s IdedExpr) -> CheckResult<'a> {
        let operands = Box::new([self.check(target)?.node, self.check(fallback)?.node]);
        Ok(Typed::new(Node::Otherwise { operands, unwrap: true }, Type::Dyn))
    }
}
