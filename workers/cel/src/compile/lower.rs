//! Picks the node for a call whose types are known, and evaluates constant calls ahead.

use bumpalo::Bump;
use cel::common::ast::operators as op;
use usher_eval::{json::Json, regex::Pattern, value::Val};

use super::{
    CompileError,
    checker::{CheckResult, Checker, Typed},
};
use crate::{
    library::Function,
    program::node::{Call, Node},
    types::Type,
};

/// The longest string for a [`Node::Is`]. Comparing with a string this short costs 1 in Kubernetes,
/// or little more.
const SHORT_STRING_BYTES: usize = 64;

/// The memory that the constant patterns of one expression may take, once compiled.
const MAX_PATTERN_BYTES: usize = 32 << 20;
const MAX_UNTRUSTED_PATTERN_BYTES: usize = 64 << 10;

/// The conversion functions. cel-go converts a literal when it builds the program, so a failure is
/// a compile error.
const CONVERSIONS: [&str; 10] =
    ["bool", "bytes", "double", "duration", "dyn", "int", "string", "timestamp", "type", "uint"];

impl<'a> Checker<'_, 'a> {
    /// Builds the node for a call, and evaluates it now if all its arguments are constant.
    pub(super) fn lower(
        &mut self,
        id: u64,
        name: &str,
        functions: &[&'static Function],
        args: Vec<Typed<'a>>,
        ty: Type,
    ) -> CheckResult<'a> {
        let is_literal = CONVERSIONS.contains(&name) && args.iter().all(|arg| arg.is_literal);
        let is_constant = !args.is_empty()
            && functions.iter().all(|function| function.is_foldable)
            && args.iter().all(|arg| matches!(arg.node, Node::Const(_)));
        if let (op::INDEX | op::OPT_INDEX, [_, Typed { node: Node::Const(key), .. }]) =
            (name, &*args)
        {
            // cel-go cannot build a program around any other constant.
            self.info.portable &= key.is_index();
        }
        let pattern = self.pattern(id, functions, &args)?;
        let args = &*self.arena.alloc_slice_fill_iter(args.iter().map(|arg| arg.node));
        let node = match (pattern, functions.first().and_then(|function| function.with_pattern)) {
            (Some(pattern), Some(native)) => {
                Node::Regex(native, self.patterns.push_get(Box::new(pattern)), args)
            }
            _ => special_form(name, args, self.arena)
                .unwrap_or_else(|| self.general(name, functions, args)),
        };
        if !is_constant || self.scope.is_untrusted {
            return Ok(Typed::new(node, ty));
        }
        match self.constant_folder.eval(&node) {
            Ok(value) => Ok(Typed { is_literal, ..Typed::literal(value, ty) }),
            Err(fault) if is_literal && self.refuses_bad_literals() && !fault.is_fatal() => {
                Err(self.error_before(id, name.len(), &format!("invalid {name} argument: {fault}")))
            }
            Err(_) => Ok(Typed::new(node, ty)),
        }
    }

    /// Whether a literal that is no valid pattern, duration or the like is a compile error. In
    /// Kyverno it fails only when it is evaluated.
    fn refuses_bad_literals(&self) -> bool {
        self.scope.kyverno.is_none()
    }

    fn general(
        &self,
        name: &str,
        functions: &[&'static Function],
        args: &'a [Node<'a>],
    ) -> Node<'a> {
        Node::Call(self.arena.alloc(Call {
            name: self.arena.alloc_str(name),
            candidates: self.arena.alloc_slice_fill_iter(functions.iter().map(|it| it.native)),
            args,
        }))
    }

    /// The call's compiled regular expression, if the expression is a constant.
    fn pattern(
        &mut self,
        id: u64,
        functions: &[&'static Function],
        args: &[Typed<'a>],
    ) -> Result<Option<Pattern>, CompileError> {
        let [Function { with_pattern: Some(_), .. }] = functions else { return Ok(None) };
        let Some(arg) = args.get(1) else { return Ok(None) };
        let is_untrusted = self.scope.is_untrusted;
        let max_bytes = if is_untrusted { MAX_UNTRUSTED_PATTERN_BYTES } else { MAX_PATTERN_BYTES };
        let source = match arg.node {
            Node::Const(Val::Str(source)) => source,
            _ if is_untrusted => return Err(self.error(id, "the pattern must be written out here")),
            _ => return Ok(None),
        };
        match Pattern::new(source) {
            Ok(pattern) => {
                self.pattern_bytes += pattern.bytes();
                if self.pattern_bytes > max_bytes {
                    return Err(self.error(id, "the expression's patterns are too large"));
                }
                Ok(Some(pattern))
            }
            Err(why) if (arg.is_literal && self.refuses_bad_literals()) || is_untrusted => {
                Err(self.error(id, &format!("error parsing regexp: {why}")))
            }
            Err(_) => Ok(None),
        }
    }
}

/// The dedicated node for a call to `name`, if it has one.
fn special_form<'a>(name: &str, args: &'a [Node<'a>], arena: &'a Bump) -> Option<Node<'a>> {
    Some(match (name, args) {
        ("dyn", [operand]) => *operand,
        (op::LOGICAL_NOT, [operand]) => Node::Not(operand),
        (op::LOGICAL_AND | op::LOGICAL_OR, _) => {
            Node::Logic { decisive: name == op::LOGICAL_OR, terms: args }
        }
        (op::CONDITIONAL, _) => Node::Conditional(args.as_array()?),
        (op::EQUALS | op::NOT_EQUALS, _) => equality(args.as_array()?, name == op::NOT_EQUALS),
        (op::INDEX | op::OPT_INDEX, _) => {
            Node::Index { operands: args.as_array()?, optional: name == op::OPT_INDEX }
        }
        ("or" | "orValue", _) => {
            Node::Otherwise { operands: args.as_array()?, unwrap: name != "or" }
        }
        (op::IN, [operand, list]) => Node::OneOf(operand, constant_strings(list, arena)?),
        _ => return None,
    })
}

fn equality<'a>(operands: &'a [Node<'a>; 2], negated: bool) -> Node<'a> {
    match *operands {
        [Node::Path(path), Node::Const(constant)] if is_simple(&constant) => {
            Node::Is { path, constant, negated }
        }
        _ => Node::Equal { operands, negated },
    }
}

fn is_simple(constant: &Val) -> bool {
    match constant {
        Val::Str(text) => text.len() <= SHORT_STRING_BYTES,
        other => matches!(other, Val::Bool(_) | Val::Null),
    }
}

/// The items of `list`, if it is a constant, non-empty list of strings.
pub(super) fn constant_strings<'a>(list: &Node<'a>, arena: &'a Bump) -> Option<&'a [&'a str]> {
    let Node::Const(Val::List(items @ [_, ..])) = list else { return None };
    let texts = items.iter().map(|item| Json(item).as_str()).collect::<Option<Vec<_>>>()?;
    Some(arena.alloc_slice_copy(&texts))
}
