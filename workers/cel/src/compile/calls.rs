//! Finds the overloads that a call may reach.

use cel::common::ast::{CallExpr, Expr, IdedExpr, LiteralValue, operators};

use super::{
    CompileError,
    checker::{CheckResult, Checker, Typed},
    error::suggestion,
    lint, macros,
    names::{Access, dotted_name},
};
use crate::{
    library::{self, Availability, Function, Overload},
    types::{Type, is_operator},
};

impl<'s, 'a> Checker<'s, 'a> {
    pub(super) fn call(&mut self, id: u64, call: &'s CallExpr) -> CheckResult<'a> {
        let name = call.func_name.trim_start_matches('.');
        match (name, call.target.as_deref(), call.args.as_slice()) {
            ("has", None, [arg]) => match &arg.expr {
                Expr::Select(select) => {
                    self.field(arg.id, &select.operand, &select.field, Access::Presence)
                }
                _ => Err(self.error(arg.id, "invalid argument to has() macro: expected a field")),
            },
            (
                operators::OPT_SELECT,
                None,
                [of, IdedExpr { expr: Expr::Literal(LiteralValue::String(field)), .. }],
            ) => self.field(id, of, field, Access::Optional),
            (_, Some(target), args) => self.method(id, name, target, args),
            (_, None, args) => self.function(id, name, None, args),
        }
    }

    /// Checks `target.name(args)`: a macro, a function in a namespace, or a method.
    fn method(
        &mut self,
        id: u64,
        name: &str,
        target: &'s IdedExpr,
        args: &'s [IdedExpr],
    ) -> CheckResult<'a> {
        if let Some(shape) = macros::find(name, args.len()) {
            return self.expand(id, shape, target, args);
        }
        if let Some(lookup) = self.lookup_named(target) {
            return self.lookup_call(id, lookup, name, args);
        }
        let Some(prefix) = dotted_name(target) else {
            return self.function(id, name, Some(target), args);
        };
        if self.is_kyverno_object(&prefix) {
            return match self.is_local(&prefix) {
                true => self.function(id, name, Some(target), args),
                false => self.kyverno_method(id, &prefix, name, args),
            };
        }
        let qualified = format!("{prefix}.{name}");
        let is_namespace =
            library::is_namespace(&prefix, self.scope.kyverno) && !self.is_local(&prefix);
        if is_namespace
            || self.is_kyverno_form(&qualified)
            || self.overloads(&qualified).next().is_some()
        {
            return self.function(id, &qualified, None, args);
        }
        self.function(id, name, Some(target), args)
    }

    pub(super) fn is_local(&self, name: &str) -> bool {
        self.locals.iter().any(|local| local.0 == name)
    }

    pub(super) fn function(
        &mut self,
        id: u64,
        name: &str,
        target: Option<&'s IdedExpr>,
        args: &'s [IdedExpr],
    ) -> CheckResult<'a> {
        if let Some(checked) = self.kyverno_function(id, name, target, args) {
            return checked;
        }
        let mut checked = Vec::new();
        if let Some(target) = target {
            checked.push(self.check(target)?);
        }
        if self.overloads(name).next().is_none() {
            let known = library::names(self.scope.kyverno).chain(macros::names());
            let known = known.map(|known| -> &str { known });
            let message = format!("undeclared reference to '{name}'{}", suggestion(name, known));
            return Err(self.error_before(id, name.len(), &message));
        }
        if let ("matches", None, [IdedExpr { expr: Expr::Literal(_), .. }, _]) =
            (name, target, args)
        {
            // cel-go takes the text for the pattern here, and may refuse it.
            self.info.portable = false;
        }
        self.info.resolves_instancetypes |= name == library::VCPUS;
        let pairs_before = self.same_type_pairs.len();
        for arg in args {
            checked.push(self.check(arg)?);
        }
        if name == "format" {
            // Its list is the one that Kubernetes lets mix types.
            self.same_type_pairs.truncate(pairs_before);
            self.check_format(id, target, &checked)?;
        }
        self.apply(id, name, target.is_some(), checked)
    }

    /// Checks a `format` template against its arguments, if both are written out.
    fn check_format(
        &self,
        id: u64,
        template: Option<&IdedExpr>,
        args: &[Typed],
    ) -> Result<(), CompileError> {
        match (template.map(|template| &template.expr), args) {
            (
                Some(Expr::Literal(LiteralValue::String(text))),
                [_, Typed { items: Some(items), .. }],
            ) => library::check_template(text, items).map_err(|why| self.error(id, why)),
            _ => Ok(()),
        }
    }

    /// The overloads of `name` that this scope may use.
    fn overloads(&self, name: &str) -> impl Iterator<Item = &'static Overload> + use<> {
        let patch_types = self.scope.patch_types;
        library::overloads(name, self.scope.kyverno)
            .filter(move |o| patch_types || o.availability != Availability::MutationsOnly)
    }

    /// Finds the overloads of `name` that take `args`, and builds the call.
    pub(super) fn apply(
        &mut self,
        id: u64,
        name: &str,
        is_method: bool,
        args: Vec<Typed<'a>>,
    ) -> CheckResult<'a> {
        let types: Vec<_> = args.iter().map(|arg| arg.ty.clone()).collect();
        let mut result = None;
        let mut functions: Vec<&'static Function> = Vec::new();
        for overload in self.overloads(name).filter(|o| o.signature.is_method == is_method) {
            let Some(ty) = self.bindings.apply(&overload.signature, &types) else { continue };
            result = Some(if result.is_none_or(|earlier| earlier == ty) { ty } else { Type::Dyn });
            self.info.portable &= overload.availability == Availability::Everywhere;
            if !functions.iter().any(|known| std::ptr::eq(*known, overload.function)) {
                functions.push(overload.function);
            }
        }
        let result = self.type_of_named_field(id, name, &args).or(result);
        let result = match (result, name, types.as_slice()) {
            (Some(result), ..) => result,
            // An audit annotation is a string or null, which cel-go's conditional cannot type.
            (None, operators::CONDITIONAL, [Type::Bool | Type::Dyn, a, b])
                if [a, b].contains(&&Type::Null) =>
            {
                self.info.portable = false;
                Type::Dyn
            }
            _ if self.linting.is_some() && lint::works_anyway(name, &types) => {
                return Ok(lint::of_any_type());
            }
            _ => return Err(self.no_overload(id, name, is_method, &types)),
        };
        self.info.reads_clock |= matches!(name, "now" | "time.now");
        self.lower(id, name, &functions, args, result)
    }

    fn no_overload(&self, id: u64, name: &str, is_method: bool, types: &[Type]) -> CompileError {
        let mut types = types.iter().map(|ty| self.bindings.settle(ty).to_string());
        let receiver =
            if is_method { types.next().unwrap_or_default() + "." } else { String::new() };
        let args = types.collect::<Vec<_>>().join(", ");
        let message =
            format!("found no matching overload for '{name}' applied to '{receiver}({args})'");
        self.error_before(id, if is_operator(name) { 0 } else { name.len() }, &message)
    }
}
