//! Bodies with their names resolved and their terms flattened.
//!
//! As in OPA, a call within a term becomes a goal of its own, which goes before its expression and
//! so outside any `not`. A reference or a comprehension becomes a [`Fetch`] of its goal.

use std::rc::Rc;

use super::outline::Member;
use crate::{
    program::{Callee, Replacement},
    syntax::ast::{Collection, Position},
    value::Value,
};

/// A variable, as its index in [`Branch::variables`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Var(pub(super) usize);

pub(super) struct Variable<'s> {
    pub(super) origin: Origin<'s>,
    /// Where it first occurs.
    pub(super) at: Position,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin<'s> {
    Named(&'s str),
    /// The compiler made it, for the value of a [`Fetch`].
    Fetch,
    /// The compiler made it, for an argument, a key or the result of a call.
    Temporary,
}

/// A term without references, calls or comprehensions.
#[derive(Clone)]
pub(super) enum Plain<'p> {
    Var(Var),
    Constant(Value<'p>),
    /// A collection with a variable somewhere in it. An object has its keys and values in turn.
    Composite(Collection, Vec<Plain<'p>>),
}

impl<'p> Plain<'p> {
    pub(super) fn as_constant(&self) -> Option<Value<'p>> {
        if let Plain::Constant(value) = self { Some(*value) } else { None }
    }

    pub(super) fn as_str(&self) -> Option<&'p str> {
        self.as_constant()?.as_str()
    }
}

/// One body of a rule, followed by its `else` branches.
pub(super) struct Definition<'s, 'p> {
    pub(super) member: Member<'s>,
    pub(super) branches: Vec<Branch<'s, 'p>>,
}

pub(super) struct Branch<'s, 'p> {
    pub(super) variables: Vec<Variable<'s>>,
    /// The variables that hold a function's arguments.
    pub(super) arguments: Vec<Var>,
    pub(super) body: Body<'p>,
    /// The keys of the head that come after its group's path.
    pub(super) keys: Vec<Plain<'p>>,
    pub(super) value: Plain<'p>,
}

pub(super) struct Body<'p> {
    pub(super) goals: Vec<Goal<'p>>,
    /// The named variables that occur outside the bodies nested in this one, in order.
    pub(super) own: Vec<Var>,
    /// The named variables that occur at any depth, in order.
    pub(super) all: Vec<Var>,
}

pub(super) struct Goal<'p> {
    pub(super) fetches: Vec<Fetch<'p>>,
    pub(super) test: Test<'p>,
    pub(super) with: Replacements<'p>,
}

pub(super) type Replacements<'p> = Rc<[Replacement<'p, Plain<'p>>]>;

/// A value that a goal needs before its test.
pub(super) struct Fetch<'p> {
    pub(super) source: Fetched<'p>,
    pub(super) into: Var,
}

pub(super) enum Fetched<'p> {
    Ref { at: Position, root: Root<'p>, path: Vec<Plain<'p>> },
    Comprehension { collection: Collection, head: Vec<Plain<'p>>, body: Body<'p> },
}

pub(super) enum Root<'p> {
    Input,
    Data,
    Value(Plain<'p>),
}

pub(super) enum Test<'p> {
    /// The term is not `false`.
    Holds(Plain<'p>),
    /// `a = b`
    Unify(Plain<'p>, Plain<'p>),
    /// `a == b`, which binds nothing.
    Equal(Plain<'p>, Plain<'p>),
    /// A call whose result is unified with `output`, or else must not be `false`.
    Call {
        callee: Callee,
        args: Vec<Plain<'p>>,
        output: Option<Plain<'p>>,
    },
    Every {
        domain: Plain<'p>,
        key: Var,
        value: Var,
        body: Body<'p>,
    },
    /// `not`, over a test and the fetches that may fail within it. It binds no variable.
    Negated(Vec<Fetch<'p>>, Box<Test<'p>>),
    /// `not { … }`
    Not(Body<'p>),
}

impl Test<'_> {
    pub(super) const ALWAYS: Self = Test::Holds(Plain::Constant(Value::Bool(true)));
}
