//! The macros that bind variables: `all`, `map`, `transformMap` and their kin.

use bumpalo::Bump;
use cel::common::ast::{Expr, IdedExpr};

use super::{
    CompileError,
    checker::{CheckResult, Checker, Typed},
    lower::constant_strings,
};
use crate::{
    program::node::{Loop, LoopKind, Node, Path, Root},
    types::Type,
};

/// The arguments that follow the variables.
#[derive(Clone, Copy, PartialEq, Eq)]
enum MacroArgs {
    Body,
    Filter,
    FilterAndBody,
}

/// One form of a macro: its name, its kind of loop, how many variables it binds, and the arguments
/// that follow them.
#[derive(Clone, Copy)]
pub(super) struct Macro(&'static str, LoopKind, usize, MacroArgs);

const MACROS: &[Macro] = &[
    Macro("all", LoopKind::All, 1, MacroArgs::Body),
    Macro("all", LoopKind::All, 2, MacroArgs::Body),
    Macro("exists", LoopKind::Exists, 1, MacroArgs::Body),
    Macro("exists", LoopKind::Exists, 2, MacroArgs::Body),
    Macro("exists_one", LoopKind::ExistsOne, 1, MacroArgs::Body),
    Macro("exists_one", LoopKind::ExistsOne, 2, MacroArgs::Body),
    Macro("existsOne", LoopKind::ExistsOne, 2, MacroArgs::Body),
    Macro("filter", LoopKind::List, 1, MacroArgs::Filter),
    Macro("map", LoopKind::List, 1, MacroArgs::Body),
    Macro("map", LoopKind::List, 1, MacroArgs::FilterAndBody),
    Macro("transformList", LoopKind::List, 2, MacroArgs::Body),
    Macro("transformList", LoopKind::List, 2, MacroArgs::FilterAndBody),
    Macro("transformMap", LoopKind::Map, 2, MacroArgs::Body),
    Macro("transformMap", LoopKind::Map, 2, MacroArgs::FilterAndBody),
    Macro("transformMapEntry", LoopKind::MapEntries, 2, MacroArgs::Body),
    Macro("transformMapEntry", LoopKind::MapEntries, 2, MacroArgs::FilterAndBody),
    Macro("sortBy", LoopKind::SortBy, 1, MacroArgs::Body),
    Macro("optMap", LoopKind::OptMap, 1, MacroArgs::Body),
    Macro("optFlatMap", LoopKind::OptFlatMap, 1, MacroArgs::Body),
];

pub(super) fn find(name: &str, args: usize) -> Option<Macro> {
    MACROS.iter().copied().find(|Macro(known, _, variables, takes)| {
        *known == name && args == variables + 1 + usize::from(*takes == MacroArgs::FilterAndBody)
    })
}

pub(super) fn names() -> impl Iterator<Item = &'static str> {
    MACROS.iter().map(|shape| shape.0).chain(["has"])
}

impl<'s, 'a> Checker<'s, 'a> {
    /// Checks a use of a macro, and builds its loop.
    pub(super) fn expand(
        &mut self,
        id: u64,
        Macro(_, kind, variables, takes): Macro,
        target: &'s IdedExpr,
        args: &'s [IdedExpr],
    ) -> CheckResult<'a> {
        let range = self.check(target)?;
        let (key, value) = self.step_types(target.id, kind, &range.ty)?;
        let is_list = matches!(range.ty, Type::List(_) | Type::Optional(_));
        let first = if variables == 1 && is_list { value.clone() } else { key.clone() };

        let slot = self.locals.len();
        for (arg, ty) in args.iter().zip([first.clone(), value]).take(variables) {
            self.declare(arg, ty, slot)?;
        }
        let filter = match args.get(variables).filter(|_| takes != MacroArgs::Body) {
            Some(filter) => Some(self.check_as(filter, &Type::Bool)?.node),
            None => None,
        };
        let body = match args.last().filter(|_| takes != MacroArgs::Filter) {
            Some(body) => self.check(body)?,
            None => Typed::new(Node::at(Root::Local(slot)), first.clone()),
        };
        self.locals.truncate(slot);

        let ty = self.loop_type(args.last().map_or(id, |body| body.id), kind, first, body.ty)?;
        let two_variables = variables == 2;
        let each = Loop { kind, range: range.node, slot, two_variables, filter, body: body.node };
        Ok(Typed::new(membership(each, self.arena), ty))
    }

    pub(super) fn declare(
        &mut self,
        arg: &'s IdedExpr,
        ty: Type,
        slot: usize,
    ) -> Result<(), CompileError> {
        let Expr::Ident(name) = &arg.expr else {
            return Err(self.error(arg.id, "argument must be a simple name"));
        };
        if name == "__result__" {
            return Err(self.error(arg.id, "iteration variable overwrites accumulator variable"));
        }
        if self.locals.get(slot).is_some_and(|first| first.0 == name) {
            return Err(self.error(arg.id, &format!("duplicate variable name: {name}")));
        }
        self.locals.push((name, ty));
        self.info.locals = self.info.locals.max(self.locals.len());
        Ok(())
    }

    /// The types of each step's index or key, and of its value.
    fn step_types(
        &mut self,
        id: u64,
        kind: LoopKind,
        range: &Type,
    ) -> Result<(Type, Type), CompileError> {
        let over_optional = matches!(kind, LoopKind::OptMap | LoopKind::OptFlatMap);
        match range {
            Type::Optional(value) if over_optional => Ok((Type::Dyn, (**value).clone())),
            Type::Null if over_optional => Ok((Type::Dyn, Type::Dyn)),
            Type::List(item) if !over_optional => Ok((Type::Int, (**item).clone())),
            Type::Map(parts) if !over_optional && kind != LoopKind::SortBy => {
                Ok((parts[0].clone(), parts[1].clone()))
            }
            Type::Object(_) if !over_optional => Ok((Type::String, Type::Dyn)),
            open if open.is_open() => {
                self.require(id, open, &Type::Dyn).map(|()| (Type::Dyn, Type::Dyn))
            }
            _ if over_optional => {
                Err(self.error(id, &format!("expected an optional but found '{range}'")))
            }
            _ => {
                let message =
                    format!("expression of type '{range}' cannot be range of a comprehension");
                Err(self.error(id, &message))
            }
        }
    }

    /// The type of a loop's result, from the types of its first variable and its body.
    fn loop_type(
        &mut self,
        id: u64,
        kind: LoopKind,
        first: Type,
        body: Type,
    ) -> Result<Type, CompileError> {
        let shape = match kind {
            LoopKind::List => return Ok(Type::list(body)),
            LoopKind::Map => return Ok(Type::map(first, body)),
            LoopKind::OptMap => return Ok(Type::optional(body)),
            LoopKind::SortBy => {
                // Keys must be what `sort` takes, and like it this is new in 1.34.
                let keys = Typed::new(Node::at(Root::Local(0)), Type::list(body));
                return self.apply(id, "sort", true, vec![keys]).map(|_| Type::list(first));
            }
            LoopKind::All | LoopKind::Exists | LoopKind::ExistsOne => Type::Bool,
            LoopKind::MapEntries => Type::map(self.bindings.fresh(), self.bindings.fresh()),
            LoopKind::OptFlatMap => Type::optional(self.bindings.fresh()),
        };
        self.require(id, &shape, &body)?;
        Ok(if kind == LoopKind::OptFlatMap && body == Type::Dyn { body } else { shape })
    }
}

/// The node for a loop, which is a membership test where that means the same. Policies often write
/// `x in [..]` as `[..].exists(k, x == k)`, and its negation with `all`.
fn membership<'a>(each: Loop<'a>, arena: &'a Bump) -> Node<'a> {
    let is_membership = match &each.body {
        Node::Equal { operands, negated } if !each.two_variables => {
            each.kind == if *negated { LoopKind::All } else { LoopKind::Exists }
                && matches!(operands, [
                    Node::Path(Path { root: Root::InputName(_), .. }),
                    Node::Path(Path { root: Root::Local(slot), fields }),
                ] if *slot == each.slot && fields.is_empty())
        }
        _ => false,
    };
    match (constant_strings(&each.range, arena), each) {
        (Some(choices), Loop { body: Node::Equal { operands: [operand, _], negated }, .. })
            if is_membership =>
        {
            let test = Node::OneOf(operand, choices);
            if negated { Node::Not(arena.alloc(test)) } else { test }
        }
        (_, each) => Node::Loop(arena.alloc(each)),
    }
}
