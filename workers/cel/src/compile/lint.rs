//! Checks an expression again with the types that schemas give to its inputs.
//!
//! This is more lenient than Kubernetes' `status.typeChecking`, which also reports what is badly
//! typed and yet works, such as joining a Pod's containers with its ephemeral containers.

use std::sync::Arc;

use cel::common::ast::operators as op;
use usher_eval::value::Val;

use super::{
    CompileError, Expect,
    checker::{Checker, Typed},
    error::suggestion,
    parse,
};
use crate::{
    program::{
        LookupDeclaration, Program, Scope, Variable,
        node::{Node, Root},
    },
    runtime::InputName,
    types::{Shape, Type},
};

/// How many mistakes are reported for one expression.
const MAX_MISTAKES: usize = 16;

/// Something in an expression that compiles, and cannot be what its author meant.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mistake {
    pub kind: MistakeKind,
    pub error: CompileError,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MistakeKind {
    /// It reads a field that no schema has.
    UnknownField,
    /// It uses a value as one of another type.
    WrongType,
    /// It builds a change that is always refused.
    NeverApplies,
    /// It names a part of an apply configuration otherwise than its place. Only Kubernetes minds.
    TypeName,
}

/// Finds the mistakes in one policy's expressions, which have compiled without schemas.
pub struct Linter {
    scope: Scope,
    object: Arc<Shape>,
    params: Arc<Shape>,
}

/// The state of linting one expression.
pub(super) struct Linting {
    pub(super) object: Arc<Shape>,
    params: Arc<Shape>,
    pub(super) expect: Expect,
    mistakes: Vec<Mistake>,
}

impl Linter {
    /// A linter for a policy whose `object` and `oldObject` have one shape, and `params` the other.
    pub fn new(object: Arc<Shape>, params: Arc<Shape>) -> Self {
        Self { scope: Scope::new(&InputName::ALL).with_patch_types(), object, params }
    }

    #[must_use]
    pub fn with_lookups(self, lookups: Vec<LookupDeclaration>) -> Self {
        Self { scope: self.scope.with_lookups(lookups), ..self }
    }

    /// Lints a variable, and declares it for the expressions that are linted later.
    pub fn variable(&mut self, name: &str, source: &str) -> Vec<Mistake> {
        let (program, mistakes) = self.check(source, Expect::Any);
        self.scope.variables.extend(program.map(|program| Variable { name: name.into(), program }));
        mistakes
    }

    pub fn expression(&self, source: &str, expect: Expect) -> Vec<Mistake> {
        self.check(source, expect).1
    }

    fn check(&self, source: &str, expect: Expect) -> (Option<Program>, Vec<Mistake>) {
        let mut mistakes = Vec::new();
        let program = parse::on_deep_stack(|| {
            let syntax = parse::parse(source)?;
            let object = self.object.clone();
            let params = self.params.clone();
            let linting = Linting { object, params, expect, mistakes: Vec::new() };
            Program::build(
                self.scope.variables(),
                |storage| {
                    let mut checker = Checker::new(&self.scope, &syntax, storage);
                    checker.linting = Some(linting);
                    let finished = checker.finish(expect);
                    mistakes.extend(checker.linting.into_iter().flat_map(|it| it.mistakes));
                    finished
                },
                || None,
            )
        });
        let kind = MistakeKind::WrongType;
        let program = program.map_err(|error| mistakes.push(Mistake { kind, error })).ok();
        (program, mistakes)
    }
}

impl<'a> Checker<'_, 'a> {
    /// Records a mistake, unless an earlier one says the same.
    pub(super) fn report(&mut self, kind: MistakeKind, error: CompileError) {
        let Some(Linting { mistakes, .. }) = &mut self.linting else { return };
        let is_said = |earlier: &Mistake| earlier.error.message() == error.message();
        if mistakes.len() < MAX_MISTAKES && !mistakes.iter().any(is_said) {
            mistakes.push(Mistake { kind, error });
        }
    }

    /// Passes an error on or, when linting, records it and gives a value of any type in its place.
    pub(super) fn recover(&mut self, error: CompileError) -> Result<Typed<'a>, CompileError> {
        if self.linting.is_none() {
            return Err(error);
        }
        self.report(MistakeKind::WrongType, error);
        Ok(of_any_type())
    }

    /// The type of an input that Kubernetes does not declare.
    pub(super) fn type_of_input(&self, input: InputName) -> Type {
        match (&self.linting, input) {
            (Some(linting), InputName::Object | InputName::OldObject) => linting.object.to_type(),
            (Some(linting), InputName::Params) => linting.params.to_type(),
            _ => Type::Dyn,
        }
    }

    pub(super) fn type_of_schema_field(&mut self, id: u64, shape: &Shape, name: &str) -> Type {
        shape.field(name).map(|field| field.to_type()).unwrap_or_else(|| {
            self.report(MistakeKind::UnknownField, self.error(id, &undefined_field(shape, name)));
            Type::Dyn
        })
    }

    /// The result of a call that names a field as text: `a['b']` or `'b' in a`.
    pub(super) fn type_of_named_field(
        &mut self,
        id: u64,
        function: &str,
        args: &[Typed<'a>],
    ) -> Option<Type> {
        let (container, key) = match (function, args) {
            (op::INDEX | op::OPT_INDEX, [container, key]) | (op::IN, [key, container]) => {
                (container, key)
            }
            _ => return None,
        };
        let (Type::Object(shape), Node::Const(Val::Str(name))) = (&container.ty, &key.node) else {
            return None;
        };
        let field = self.type_of_schema_field(id, shape, name);
        Some(match function {
            op::IN => Type::Bool,
            op::OPT_INDEX => Type::optional(field),
            _ => field,
        })
    }
}

/// A part of an expression of which nothing is known.
pub(super) fn of_any_type<'a>() -> Typed<'a> {
    Typed::new(Node::at(Root::InputName(InputName::Object)), Type::Dyn)
}

pub(super) fn undefined_field(shape: &Shape, name: &str) -> String {
    let of = if shape.name.is_empty() { String::new() } else { format!(" of {}", shape.name) };
    format!("undefined field '{name}'{of}{}", suggestion(name, shape.field_names()))
}

/// Whether a call that no overload takes does what its author meant all the same.
pub(super) fn works_anyway(function: &str, types: &[Type]) -> bool {
    let is_number = |ty: &Type| matches!(ty, Type::Int | Type::Uint | Type::Double);
    match (function, types) {
        (op::EQUALS | op::NOT_EQUALS, _) => {
            types.contains(&Type::Null) || types.iter().all(is_number)
        }
        (op::IN, [item, Type::List(items)]) => is_number(item) && is_number(items),
        (op::CONDITIONAL, [Type::Bool | Type::Dyn, _, _])
        | (op::ADD, [Type::List(_), Type::List(_)])
        | ("or" | "orValue", [Type::Optional(_), _]) => true,
        _ => false,
    }
}
