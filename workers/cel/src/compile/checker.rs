//! Gives each part of an expression its type and its node, in one pass.

use bumpalo::Bump;
use cel::common::ast::{Expr, IdedExpr, LiteralValue};
use elsa::FrozenVec;
use usher_eval::{regex::Pattern, value::Val};

use super::{CompileError, Expect, kyverno::KyvernoState, lint::Linting, parse::Syntax};
use crate::{
    eval::Interpreter,
    program::{ExprInfo, Scope, Storage, node::Node},
    runtime::{CostMeter, Inputs},
    types::{Bindings, Type},
};

/// How deep an expression may nest, with its variables. It is above the parser's limit, which does
/// not see through variables. With the deepest value or pattern on top, a debug build then needs up
/// to 1.7 MiB of stack.
const MAX_DEPTH: usize = 300;

/// The cost that one expression may spend on computing its constants. The remaining constants are
/// computed at run time.
const FOLDING_BUDGET: u64 = 10_000;

pub(super) type CheckResult<'a> = Result<Typed<'a>, CompileError>;

/// A checked part of an expression: its node and its type.
pub(super) struct Typed<'a> {
    pub(super) node: Node<'a>,
    pub(super) ty: Type,
    /// Whether cel-go, which folds less than we do, also has this as a constant.
    pub(super) is_literal: bool,
    /// The type of each item, if this is a list that is written out.
    pub(super) items: Option<Vec<Type>>,
}

impl<'a> Typed<'a> {
    pub(super) fn new(node: Node<'a>, ty: Type) -> Self {
        Typed { node, ty, is_literal: false, items: None }
    }

    pub(super) fn literal(value: Val<'a>, ty: Type) -> Self {
        Typed { is_literal: true, ..Typed::new(Node::Const(value), ty) }
    }
}

/// The state of type-checking one expression.
pub(super) struct Checker<'s, 'a> {
    pub(super) scope: &'s Scope,
    syntax: &'s Syntax,
    pub(super) arena: &'a Bump,
    pub(super) patterns: &'a FrozenVec<Box<Pattern>>,
    /// The interpreter that evaluates constant parts at compile time.
    pub(super) constant_folder: Interpreter<'a>,
    pub(super) bindings: Bindings,
    /// The loop variables in scope, each at the index of its slot.
    pub(super) locals: Vec<(&'s str, Type)>,
    /// Pairs of types that Kubernetes requires to be equal, once all types are inferred.
    pub(super) same_type_pairs: Vec<[Type; 2]>,
    pub(super) info: ExprInfo,
    /// The memory that the expression's compiled patterns take.
    pub(super) pattern_bytes: usize,
    /// `None` unless the expression is being linted.
    pub(super) linting: Option<Linting>,
    pub(super) kyverno: KyvernoState<'a>,
    /// How deep the part that is being checked lies in the expression.
    pub(super) depth: usize,
}

impl<'s, 'a> Checker<'s, 'a> {
    pub(super) fn new(scope: &'s Scope, syntax: &'s Syntax, storage: &'a Storage) -> Self {
        let Storage { arena, patterns } = storage;
        let meter = CostMeter::new(FOLDING_BUDGET, &|| false);
        Checker {
            scope,
            syntax,
            arena,
            patterns,
            constant_folder: Interpreter::new(arena, &[], arena.alloc(Inputs::default()), meter),
            bindings: Bindings::default(),
            locals: Vec::new(),
            same_type_pairs: Vec::new(),
            info: ExprInfo { portable: !syntax.quotes_fields, ..ExprInfo::default() },
            pattern_bytes: 0,
            linting: None,
            kyverno: KyvernoState::default(),
            depth: 0,
        }
    }

    /// Checks the whole expression, and that its type is as expected.
    pub(super) fn finish(&mut self, expect: Expect) -> Result<(Node<'a>, ExprInfo), CompileError> {
        let Typed { node, ty, .. } = self.check(&self.syntax.root)?;
        let result = self.bindings.settle(&ty);
        let wanted = expect.types();
        let fits = |wanted: &Type| match result {
            Type::Null => *wanted == Type::Null,
            _ => self.bindings.accepts(wanted, &result),
        };
        if !wanted.is_empty() && !wanted.iter().any(fits) {
            let names: Vec<_> = wanted.iter().map(Type::to_string).collect();
            let message = format!("must evaluate to {}, not {result}", names.join(" or "));
            return Err(CompileError::new(1, 1, &message));
        }
        let same = |[a, b]: &[Type; 2]| self.bindings.settle(a) == self.bindings.settle(b);
        let portable =
            self.info.portable && result == Type::Bool && self.same_type_pairs.iter().all(same);
        Ok((node, ExprInfo { result, portable, ..self.info.clone() }))
    }

    pub(super) fn check(&mut self, expr: &'s IdedExpr) -> CheckResult<'a> {
        self.depth += 1;
        self.record_depth(expr.id, 0)?;
        let outer_locals = self.locals.len();
        let checked = match &expr.expr {
            Expr::Literal(literal) => Ok(self.literal(literal)),
            Expr::Ident(name) => self.identifier(expr.id, name),
            Expr::Select(select) => self.selection(expr, select),
            Expr::Call(call) => self.call(expr.id, call),
            Expr::List(list) => self.list(list),
            Expr::Map(map) => self.map(map),
            Expr::Struct(object) => self.object(expr.id, object),
            Expr::Comprehension(_) | Expr::Unspecified => Err(self.error(expr.id, "Syntax error")),
        };
        self.depth -= 1;
        self.locals.truncate(outer_locals);
        let mut typed = checked.or_else(|error| self.recover(error))?;
        typed.ty = self.bindings.resolve(&typed.ty);
        Ok(typed)
    }

    pub(super) fn check_as(&mut self, expr: &'s IdedExpr, wanted: &Type) -> CheckResult<'a> {
        let typed = self.check(expr)?;
        self.require(expr.id, wanted, &typed.ty)?;
        Ok(typed)
    }

    /// Fails unless a value of type `given` may stand where `wanted` is needed.
    pub(super) fn require(
        &mut self,
        id: u64,
        wanted: &Type,
        given: &Type,
    ) -> Result<(), CompileError> {
        if self.bindings.accepts(wanted, given) {
            return Ok(());
        }
        Err(self.error(id, &format!("expected type '{wanted}' but found '{given}'")))
    }

    /// Records that evaluation goes `further` levels below the present level, and fails if that is
    /// too deep.
    pub(super) fn record_depth(&mut self, id: u64, further: usize) -> Result<(), CompileError> {
        self.info.depth = self.info.depth.max(self.depth + further);
        if self.info.depth <= MAX_DEPTH {
            return Ok(());
        }
        let message = format!("the expression and its variables nest more than {MAX_DEPTH} levels");
        Err(self.error(id, &message))
    }

    pub(super) fn error(&self, id: u64, message: &str) -> CompileError {
        self.error_before(id, 0, message)
    }

    /// An error placed `bytes` before the node `id`. The parser places a call at its parenthesis,
    /// and the error should point at its name.
    pub(super) fn error_before(&self, id: u64, bytes: usize, message: &str) -> CompileError {
        let info = &self.syntax.info;
        let offset = info.offset_for(id).map_or(0, |(start, _)| start as usize);
        CompileError::at_byte(&info.source, offset.saturating_sub(bytes), message)
    }

    fn literal(&self, literal: &LiteralValue) -> Typed<'a> {
        let (value, ty) = match literal {
            LiteralValue::Null => (Val::Null, Type::Null),
            LiteralValue::Boolean(value) => (Val::Bool(**value), Type::Bool),
            LiteralValue::Int(value) => (Val::Int(**value), Type::Int),
            LiteralValue::UInt(value) => (Val::Uint(**value), Type::Uint),
            LiteralValue::Double(value) => (Val::Double(**value), Type::Double),
            LiteralValue::String(text) => (Val::Str(self.arena.alloc_str(text)), Type::String),
            LiteralValue::Bytes(bytes) => {
                (Val::Bytes(self.arena.alloc_slice_copy(bytes)), Type::Bytes)
            }
        };
        Typed::literal(value, ty)
    }
}
