//! The tree that a program runs. Its parts borrow from the program's arenas.

use bumpalo::Bump;
use usher_eval::{regex::Pattern, value::Val};

use super::{Native, RegexNative};
use crate::runtime::{Fault, InputName};

/// The most arguments that any function takes, its receiver included.
pub(crate) const MAX_ARGS: usize = 4;

/// One operation of a compiled expression.
#[derive(Clone, Copy)]
pub(crate) enum Node<'a> {
    Const(Val<'a>),
    Path(Path<'a>),
    /// `has(path.field)`.
    Has(Path<'a>, &'a str),
    /// An input, less what Kubernetes hides of it.
    Trimmed(InputName),
    /// `a[b]`; if optional, `a[?b]` or `a.?b`.
    Index {
        operands: &'a [Node<'a>; 2],
        optional: bool,
    },
    Not(&'a Node<'a>),
    /// A chain of `||` if `decisive` is true, and of `&&` if not.
    Logic {
        decisive: bool,
        terms: &'a [Node<'a>],
    },
    Guarded(&'a Guarded<'a>),
    Conditional(&'a [Node<'a>; 3]),
    Equal {
        operands: &'a [Node<'a>; 2],
        negated: bool,
    },
    /// Equality with a short string, a bool or null.
    Is {
        path: Path<'a>,
        constant: Val<'a>,
        negated: bool,
    },
    /// Membership of a constant list of strings.
    OneOf(&'a Node<'a>, &'a [&'a str]),
    /// `a.or(b)`; if it unwraps, `a.orValue(b)`.
    Otherwise {
        operands: &'a [Node<'a>; 2],
        unwrap: bool,
    },
    Call(&'a Call<'a>),
    /// A call whose pattern is constant, and so already compiled.
    Regex(RegexNative, &'a Pattern, &'a [Node<'a>]),
    List(&'a [Element<'a>]),
    /// A map, or a struct of this name.
    Map(Option<&'a str>, &'a [(Node<'a>, Element<'a>)]),
    Loop(&'a Loop<'a>),
    /// The body of a `cel.bind`, with the slot of the local that will remember the bound value.
    Bind(usize, &'a Node<'a>),
    /// A use of a name that `cel.bind` has bound: its slot, and the expression that the first use
    /// evaluates.
    Bound(usize, &'a Node<'a>),
}

/// A value and the fields selected from it, walked without copying.
#[derive(Clone, Copy)]
pub(crate) struct Path<'a> {
    pub(crate) root: Root<'a>,
    pub(crate) fields: &'a [Field<'a>],
}

/// The value that a path starts from.
#[derive(Clone, Copy)]
pub(crate) enum Root<'a> {
    InputName(InputName),
    Local(usize),
    Variable(usize),
    Computed(&'a Node<'a>),
    /// The local in which an enclosing [`Guarded`] has left its field, and the number of selections
    /// that this stands for.
    Found {
        slot: u32,
        depth: u32,
    },
}

/// One field of a path.
#[derive(Clone, Copy)]
pub(crate) struct Field<'a> {
    pub(crate) name: &'a str,
    /// The error for an absent field. It is made ahead, so that a missing key costs nothing to
    /// report.
    pub(crate) missing: Fault<'a>,
}

/// `has(path.field) && rest`, or if `decisive`, `!has(path.field) || rest`. The field is looked up once,
/// though `rest` mostly names it again.
#[derive(Clone, Copy)]
pub(crate) struct Guarded<'a> {
    pub(crate) path: Path<'a>,
    pub(crate) field: &'a str,
    pub(crate) decisive: bool,
    /// The local that holds the field's value for `rest`.
    pub(crate) slot: usize,
    pub(crate) rest: Node<'a>,
    /// The terms as they were written, for when `path` leads to no map.
    pub(crate) terms: &'a [Node<'a>],
}

/// A call to a library function.
#[derive(Clone, Copy)]
pub(crate) struct Call<'a> {
    pub(crate) name: &'a str,
    /// The implementations that the argument types allow, tried in order.
    pub(crate) candidates: &'a [Native],
    pub(crate) args: &'a [Node<'a>],
}

/// An item of a list literal or a value of a map literal. An optional element is left out if it has
/// no value.
#[derive(Clone, Copy)]
pub(crate) struct Element<'a> {
    pub(crate) value: Node<'a>,
    pub(crate) optional: bool,
}

/// A macro that binds variables, such as `all` or `map`.
#[derive(Clone, Copy)]
pub(crate) struct Loop<'a> {
    pub(crate) kind: LoopKind,
    pub(crate) range: Node<'a>,
    /// The index of the local that holds the loop's variable. A second variable is in the next
    /// local.
    pub(crate) slot: usize,
    pub(crate) two_variables: bool,
    pub(crate) filter: Option<Node<'a>>,
    pub(crate) body: Node<'a>,
}

/// What a loop computes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum LoopKind {
    All,
    Exists,
    ExistsOne,
    List,
    Map,
    MapEntries,
    SortBy,
    OptMap,
    OptFlatMap,
}

impl<'a> Node<'a> {
    pub(crate) fn at(root: Root<'a>) -> Self {
        Node::Path(Path { root, fields: &[] })
    }

    pub(crate) fn into_path(self, arena: &'a Bump) -> Path<'a> {
        match self {
            Node::Path(path) => path,
            other => Path { root: Root::Computed(arena.alloc(other)), fields: &[] },
        }
    }
}
