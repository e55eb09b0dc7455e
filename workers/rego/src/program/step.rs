//! The steps of a body.
//!
//! The compiler knows at each step which variables have values, so nothing is unified at run time
//! and nothing is unbound on backtracking. A step either fails or passes on to the next, and one
//! that iterates passes on once for each element. Reaching the end of a block ends its search.

use super::RuleId;
use crate::{
    builtins::{Builtin, Prepared},
    runtime::Context,
    syntax::ast::Collection,
    value::{Halt, Type, Value},
};

/// The index of a value in a rule's frame.
pub(crate) type Slot = usize;

pub(crate) type Block<'p> = Box<[Step<'p>]>;

#[derive(Clone, Copy)]
pub(crate) enum Operand<'p> {
    Slot(Slot),
    Constant(Value<'p>),
}

impl Operand<'_> {
    pub(crate) fn slot(self) -> Option<Slot> {
        if let Operand::Slot(slot) = self { Some(slot) } else { None }
    }
}

/// Constant keys that are looked up in turn.
#[derive(Clone)]
pub(crate) struct Fields<'p> {
    pub(crate) names: Box<[&'p str]>,
    pub(crate) cost: usize,
}

impl<'p> From<Vec<&'p str>> for Fields<'p> {
    fn from(names: Vec<&'p str>) -> Self {
        Fields { cost: names.iter().map(|name| 1 + name.len() / 32).sum(), names: names.into() }
    }
}

/// The order in which a loop visits an object's entries.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Order {
    /// That of the keys, as in OPA.
    Sorted,
    /// That of the document, which saves sorting where the result is a set anyway.
    Any,
}

#[derive(Clone)]
#[repr(u8)] // A tag of its own is quicker to dispatch on than one hidden in an operand.
pub(crate) enum Step<'p> {
    /// `input.a.b`
    Input {
        /// For a long path, a number that stands for all its fields but the last.
        parent: Option<usize>,
        fields: Fields<'p>,
        into: Slot,
    },
    /// `of.a.b`
    Select {
        of: Operand<'p>,
        fields: Fields<'p>,
        into: Slot,
    },
    /// `of[key]`, where the key is known.
    Index {
        of: Operand<'p>,
        key: Operand<'p>,
        into: Slot,
    },
    /// `of[key]`, for each key.
    Each {
        of: Operand<'p>,
        key: Slot,
        value: Slot,
        order: Order,
    },
    /// The value of a rule that is not a function.
    Rule {
        rule: RuleId,
        into: Slot,
    },
    /// The value of the partial rule `whole`, or at least its `part` for the keys in `args`.
    Part {
        whole: RuleId,
        part: RuleId,
        args: Box<[Operand<'p>]>,
        into: Slot,
    },
    /// The document at a path under `data`, whether rules, the store or `with` provide it.
    Data {
        path: Box<[Operand<'p>]>,
        into: Slot,
    },
    /// Each key of the document at a path under `data`, which is not built for it.
    EachDataKey {
        path: Box<[Operand<'p>]>,
        key: Slot,
    },

    Equal(Operand<'p>, Operand<'p>),
    /// Fails on `false`.
    Holds(Operand<'p>),
    /// Fails unless `of` is an array, or an object, of this length.
    HasShape {
        of: Operand<'p>,
        shape: Type,
        len: usize,
    },

    /// Makes a collection. An object's items are its keys and values in turn.
    Build {
        collection: Collection,
        items: Box<[Operand<'p>]>,
        into: Slot,
    },
    Builtin {
        builtin: &'static Builtin,
        args: Box<[Operand<'p>]>,
        into: Slot,
    },
    /// Calls a built-in function whose pattern is compiled.
    Prepared {
        prepared: Prepared,
        args: Box<[Operand<'p>]>,
        into: Slot,
    },
    Function {
        function: RuleId,
        args: Box<[Operand<'p>]>,
        into: Slot,
    },
    /// Calls a function that some `with` of the program replaces.
    Replaceable {
        callee: Callee,
        args: Box<[Operand<'p>]>,
        into: Slot,
    },

    Comprehension(Box<Comprehension<'p>>),
    /// Fails if the block has a solution.
    Not(Block<'p>),
    /// Fails unless `of` is a collection and the block has a solution for each of its elements.
    Every {
        of: Operand<'p>,
        key: Slot,
        value: Slot,
        body: Block<'p>,
    },
    With(Box<With<'p>>),

    /// Hands values to whatever runs the block, and then fails so that the search goes on.
    Yield(Box<[Operand<'p>]>),
}

#[derive(Clone)]
pub(crate) struct Comprehension<'p> {
    pub(crate) collection: Collection,
    /// Yields an element, or a key and a value.
    pub(crate) body: Block<'p>,
    /// What the body reads of the body around it.
    pub(crate) captured: Box<[Operand<'p>]>,
    pub(crate) index: Option<Box<Index<'p>>>,
    pub(crate) into: Slot,
}

/// A way to look up the solutions of a comprehension's first steps, rather than search for them.
#[derive(Clone)]
pub(crate) struct Index<'p> {
    /// Yields a row for each solution, whatever its keys: those keys, and the values of `slots`.
    pub(crate) rows: Block<'p>,
    /// What `rows` reads of the body around the comprehension.
    pub(crate) captured: Box<[Operand<'p>]>,
    /// The keys of the rows that are wanted.
    pub(crate) keys: Box<[Operand<'p>]>,
    pub(crate) slots: Box<[Slot]>,
    /// The step of the comprehension's body that follows those that the index replaces.
    pub(crate) resume_at: usize,
}

/// An expression that runs with replacements.
#[derive(Clone)]
pub(crate) struct With<'p> {
    pub(crate) replacements: Box<[Replacement<'p, Operand<'p>>]>,
    /// Yields `true` and then the slots of `outputs`, for each solution.
    pub(crate) body: Block<'p>,
    pub(crate) outputs: std::ops::Range<Slot>,
}

/// `with target as substitute`, where `V` is how a value is given.
#[derive(Clone, Copy)]
pub(crate) struct Replacement<'p, V> {
    pub(crate) target: Target<'p>,
    pub(crate) substitute: Substitute<V>,
}

#[derive(Clone, Copy)]
pub(crate) enum Target<'p> {
    Input(&'p [Value<'p>]),
    Data(&'p [Value<'p>]),
    Function(Callee),
}

#[derive(Clone, Copy)]
pub(crate) enum Substitute<V> {
    Value(V),
    Function(Callee),
}

#[derive(Clone, Copy)]
pub(crate) enum Callee {
    Builtin(&'static Builtin),
    Function(RuleId),
}

impl PartialEq for Callee {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Callee::Builtin(a), Callee::Builtin(b)) => a.name == b.name,
            (Callee::Function(a), Callee::Function(b)) => a == b,
            _ => false,
        }
    }
}

impl Collection {
    /// The collection of `items`, which for an object are its keys and values in turn.
    #[inline]
    pub(crate) fn build<'a>(
        self,
        cx: &mut Context<'a>,
        mut items: impl ExactSizeIterator<Item = Value<'a>>,
    ) -> Result<Value<'a>, Halt> {
        match self {
            Collection::Array => cx.array(items),
            Collection::Set => cx.collect(items).and_then(|elements| cx.set(elements)),
            Collection::Object => {
                let mut entries = cx.vec(items.len() / 2)?;
                while let Some(entry) = items.next().zip(items.next()) {
                    entries.push(entry);
                }
                cx.object(entries)
            }
        }
    }
}
