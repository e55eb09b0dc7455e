//! Compiles `lookups` and `authorizer`, whose values come from the cluster and are never constant.

use cel::common::ast::{Expr, IdedExpr};
use usher_eval::value::Val;

use super::{
    checker::{CheckResult, Checker, Typed},
    error::suggestion,
};
use crate::{
    library::{authorizer, lookups},
    program::{
        Native,
        node::{Call, Node},
    },
    runtime::InputName,
    types::Type,
};

pub(super) const LOOKUP_USAGE: &str = "a lookup is read as lookups.<name>.list(), \
    .list(namespace), .get(name), .get(namespace, name) or .byKey(key)";

impl<'s, 'a> Checker<'s, 'a> {
    /// Whether an expression is the bare name of an input that this scope has.
    pub(super) fn is_input(&self, expr: &IdedExpr, input: InputName) -> bool {
        matches!(&expr.expr, Expr::Ident(name) if name.trim_start_matches('.') == input.name())
            && !self.is_local(input.name())
            && self.scope.inputs().any(|declared| declared == input)
    }

    pub(super) fn authorizer(&mut self) -> Typed<'a> {
        self.info.reads |= InputName::Authorizer.bit();
        let node = self.call_of("authorizer", authorizer::of_user, Vec::new());
        Typed::new(node, Type::Named("Authorizer".into()))
    }

    pub(super) fn request_resource(&mut self) -> Typed<'a> {
        self.info.reads |= InputName::Authorizer.bit();
        let node = self.call_of("requestResource", authorizer::of_request_resource, Vec::new());
        Typed::new(node, Type::Named("ResourceCheck".into()))
    }

    /// The name in `lookups.<name>`, if that is what the expression is.
    pub(super) fn lookup_named(&self, expr: &'s IdedExpr) -> Option<&'s str> {
        let Expr::Select(select) = &expr.expr else { return None };
        self.is_input(&select.operand, InputName::Lookups).then_some(select.field.as_str())
    }

    /// Checks `lookups.<name>.<method>(args)`.
    pub(super) fn lookup_call(
        &mut self,
        id: u64,
        name: &str,
        method: &str,
        args: &'s [IdedExpr],
    ) -> CheckResult<'a> {
        let declared = &self.scope.lookups;
        let error = |checker: &Self, message: &str| checker.error_before(id, method.len(), message);
        let Some((position, lookup)) = declared.iter().enumerate().find(|it| it.1.name == name)
        else {
            let hint = suggestion(name, declared.iter().map(|lookup| lookup.name.as_str()));
            return Err(error(self, &format!("spec.lookups has no lookup '{name}'{hint}")));
        };
        let object = lookup.shape.to_type();
        let (native, result): (Native, Type) = match (method, args.len()) {
            ("list", 0 | 1) => (lookups::list, Type::list(object)),
            ("get", 1 | 2) => (lookups::get, Type::optional(object)),
            ("byKey", 1) if lookup.has_keys => (lookups::by_key, Type::list(object)),
            ("byKey", 1) => {
                return Err(error(self, &format!("byKey needs the lookup '{name}' to have keys")));
            }
            _ => return Err(error(self, LOOKUP_USAGE)),
        };
        let mut nodes = vec![Node::Const(Val::Int(position as i64))];
        for arg in args {
            let Typed { node, ty, .. } = self.check(arg)?;
            if (method, &ty) != ("byKey", &Type::Int) {
                self.require(arg.id, &Type::String, &ty)?;
            }
            nodes.push(node);
        }
        self.info.reads |= InputName::Lookups.bit();
        self.info.portable = false;
        Ok(Typed::new(self.call_of(method, native, nodes), result))
    }

    fn call_of(&self, name: &str, native: Native, args: Vec<Node<'a>>) -> Node<'a> {
        let name = self.arena.alloc_str(name);
        let candidates = self.arena.alloc([native]);
        Node::Call(self.arena.alloc(Call {
            name,
            candidates,
            args: self.arena.alloc_slice_copy(&args),
        }))
    }
}
