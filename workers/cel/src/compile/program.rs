//! A compiled expression, with the memory that its constants live in.

use std::{fmt, sync::Arc};

use bumpalo::Bump;
use self_cell::{MutBorrow, self_cell};

use super::{CompileError, Expect, Scope, checker::Checker, parse::Syntax};
use crate::{Input, eval::node::Node, types::Type};

self_cell!(
    struct Tree {
        owner: MutBorrow<Bump>,
        #[covariant]
        dependent: Node,
    }
);

/// What the checker learns about an expression.
#[derive(Clone, Debug)]
pub(super) struct Traits {
    pub(super) result: Type,
    pub(super) reads: u8,
    pub(super) portable: bool,
    pub(super) resolves_instancetypes: bool,
    /// The most loop variables that are in scope at once.
    pub(super) locals: usize,
    /// How deep evaluation can recurse, through variables too.
    pub(super) depth: usize,
}

impl Default for Traits {
    fn default() -> Self {
        Traits {
            result: Type::Dyn,
            reads: 0,
            portable: true,
            resolves_instancetypes: false,
            locals: 0,
            depth: 0,
        }
    }
}

#[derive(Clone)]
pub struct Program {
    tree: Arc<Tree>,
    pub(super) traits: Traits,
}

impl Program {
    pub(super) fn new(
        scope: &Scope,
        syntax: &Syntax,
        expect: Expect,
    ) -> Result<Self, CompileError> {
        let mut traits = Traits::default();
        let tree = Tree::try_new(MutBorrow::new(Bump::new()), |arena| {
            let (root, learned) = Checker::new(scope, syntax, arena.borrow_mut()).finish(expect)?;
            traits = learned;
            Ok(root)
        })?;
        Ok(Program { tree: Arc::new(tree), traits })
    }

    /// Whether the expression, or a variable that it uses, names `input`.
    pub fn reads(&self, input: Input) -> bool {
        self.traits.reads & input.bit() != 0
    }

    /// Whether Kubernetes 1.34 takes this as a new webhook's match condition, and means the same.
    pub fn is_portable(&self) -> bool {
        self.traits.portable
    }

    /// Whether the expression, or a variable that it uses, calls `kubevirt.vcpus`.
    pub fn resolves_instancetypes(&self) -> bool {
        self.traits.resolves_instancetypes
    }

    pub(crate) fn root(&self) -> &Node<'_> {
        self.tree.borrow_dependent()
    }

    pub(crate) fn locals(&self) -> usize {
        self.traits.locals
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Program").field("result", &self.traits.result).finish_non_exhaustive()
    }
}
