//! A compiled program: what the compiler makes and the evaluator runs.

mod step;

use std::{collections::BTreeMap, fmt};

use bumpalo::Bump;
use self_cell::{MutBorrow, self_cell};

pub(crate) use self::step::{
    Block, Callee, Comprehension, Fields, Index, Operand, Order, Replacement, Slot, Step,
    Substitute, Target, With,
};
use crate::value::Value;

/// Modules that are compiled together.
pub struct Program {
    pub(crate) code: OwnedCode,
    pub(crate) packages: Vec<Vec<String>>,
    pub(crate) reads: Reads,
}

self_cell!(
    /// The code, with the memory that its constants borrow from.
    pub(crate) struct OwnedCode {
        owner: MutBorrow<Bump>,
        #[covariant]
        dependent: Code,
    }
);

/// A rule of a [`Program`], with all its definitions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RuleId(pub(crate) usize);

/// A reference into `data` or `input`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Read {
    pub module: String,
    pub line: usize,
    /// The segments after the root. `None` stands for one that is not a constant string.
    pub path: Vec<Option<String>>,
}

/// What a program's result depends on.
#[derive(Default)]
pub(crate) struct Reads {
    pub(crate) data: Vec<Read>,
    pub(crate) input: Vec<Read>,
    pub(crate) clock: bool,
}

impl Program {
    /// The package of the module with this index, such as `["lib", "exempt"]`.
    pub fn package(&self, module: usize) -> &[String] {
        self.packages.get(module).map_or(&[], Vec::as_slice)
    }

    /// The rule called `name` in the package of the module with this index. A function is no rule.
    pub fn rule(&self, module: usize, name: &str) -> Option<RuleId> {
        let code = self.code.borrow_dependent();
        let path = self.packages.get(module)?.iter().map(String::as_str).chain([name]);
        let id = code.root.find(path)?.rule?;
        code.rules.get(id.0).filter(|rule| !rule.kind.is_function()).map(|_| id)
    }

    /// Each reference into `data` that rules do not wholly answer.
    pub fn data_reads(&self) -> &[Read] {
        &self.reads.data
    }

    /// Each reference into `input`.
    pub fn input_reads(&self) -> &[Read] {
        &self.reads.input
    }

    /// Whether the program calls `time.now_ns`.
    pub fn reads_clock(&self) -> bool {
        self.reads.clock
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Program").field("packages", &self.packages).finish_non_exhaustive()
    }
}

pub(crate) struct Code<'p> {
    /// The rules and functions, indexed by [`RuleId`].
    pub(crate) rules: Vec<Rule<'p>>,
    pub(crate) root: Node<'p>,
}

/// A place under `data` that a package or a rule's head names.
#[derive(Default)]
pub(crate) struct Node<'p> {
    pub(crate) rule: Option<RuleId>,
    pub(crate) children: BTreeMap<&'p str, Node<'p>>,
}

impl<'p> Node<'p> {
    pub(crate) fn find<'k>(&self, path: impl IntoIterator<Item = &'k str>) -> Option<&Node<'p>> {
        path.into_iter().try_fold(self, |node, key| node.children.get(key))
    }
}

/// All the definitions of one document or function.
pub(crate) struct Rule<'p> {
    /// The module and the line of the first definition, for messages.
    pub(crate) location: String,
    pub(crate) kind: Kind,
    /// How many slots a frame needs. A function's arguments are in the first.
    pub(crate) slots: usize,
    /// Each definition's body, followed by its `else` branches.
    pub(crate) definitions: Box<[Box<[Block<'p>]>]>,
    pub(crate) default: Option<Block<'p>>,
    /// The value that every definition has, if they agree on a constant. The bodies then yield
    /// nothing, and the first solution ends the search, as OPA's early exit does.
    pub(crate) constant: Option<Value<'p>>,
}

/// What a rule makes, and so what its bodies yield.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// `p := value`. Bodies yield the value.
    Complete,
    /// `f(x) := value`. Bodies yield the value.
    Function { arity: usize },
    /// `p contains member`. Bodies yield a member.
    Set,
    /// `p[key] := value`. Bodies yield a key and a value.
    Object,
    /// `p[a].b[c]`, with any rules beneath. Bodies yield an array of keys, a value and a [`Leaf`].
    Nested,
}

impl Kind {
    pub(crate) fn is_function(self) -> bool {
        matches!(self, Kind::Function { .. })
    }

    /// Whether each definition contributes only a part of the value.
    pub(crate) fn is_partial(self) -> bool {
        matches!(self, Kind::Set | Kind::Object | Kind::Nested)
    }
}

/// How a value that a [`Kind::Nested`] rule yields is put at its keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Leaf {
    Value,
    Member,
    Default,
}

impl From<Leaf> for Value<'_> {
    fn from(leaf: Leaf) -> Self {
        Value::Int(leaf as i64)
    }
}
