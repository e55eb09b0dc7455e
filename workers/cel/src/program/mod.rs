//! A compiled expression, with the memory that its constants live in.

mod checklists;
mod kinds;
mod managed_fields;
mod native;
pub(crate) mod node;
mod pack;
mod reads;
mod scope;

use std::{
    collections::BTreeSet,
    fmt,
    sync::{Arc, Weak},
};

use bumpalo::Bump;
use elsa::FrozenVec;
use self_cell::{MutBorrow, self_cell};
use usher_eval::regex::Pattern;

use crate::{runtime::InputName, types::Type};
pub use checklists::{Checklist, Checklists, PackedChecklist};
pub use kinds::KindFilter;
pub(crate) use native::{Native, RegexNative};
use node::Node;
use pack::Packer;
pub(crate) use reads::ClusterReads;
pub use reads::ResourceRead;
pub use scope::{LookupDeclaration, Reach, Scope};
pub(crate) use scope::{ScopeKey, Variable};

/// The most memory that is set aside for a packed tree before its size is known.
const MAX_FIRST_CHUNK_BYTES: usize = 4 << 10;

/// What a tree borrows from as it is built.
#[derive(Default)]
pub(crate) struct Storage {
    pub(crate) arena: Bump,
    pub(crate) patterns: FrozenVec<Box<Pattern>>,
}

struct Roots<'a> {
    packed: Node<'a>,
    /// The number of locals that the packed tree needs.
    locals: usize,
    as_written: &'a Node<'a>,
}

self_cell!(
    /// A tree, with the storage that it was built in and the arena that it was packed into.
    struct Tree {
        owner: MutBorrow<(Storage, Bump)>,
        #[covariant]
        dependent: Roots,
    }
);

/// What the checker learns about an expression.
#[derive(Clone, Debug)]
pub(crate) struct ExprInfo {
    /// The type of the expression's value.
    pub(crate) result: Type,
    /// The inputs that the expression reads, as a set of [`InputName::bit`].
    pub(crate) reads: u16,
    pub(crate) cluster_reads: ClusterReads,
    pub(crate) portable: bool,
    pub(crate) resolves_instancetypes: bool,
    pub(crate) reads_clock: bool,
    pub(crate) uses_variables: bool,
    /// The most loop variables that are in scope at once.
    pub(crate) locals: usize,
    /// How deep evaluation can recurse, through variables too.
    pub(crate) depth: usize,
}

impl Default for ExprInfo {
    fn default() -> Self {
        ExprInfo {
            result: Type::Dyn,
            reads: 0,
            cluster_reads: ClusterReads::default(),
            portable: true,
            resolves_instancetypes: false,
            reads_clock: false,
            uses_variables: false,
            locals: 0,
            depth: 0,
        }
    }
}

/// A compiled expression. Its clones share one tree.
#[derive(Clone)]
pub struct Program {
    compiled: Arc<Compiled>,
    /// It is kept here so that a program can be passed over without a look at its memory.
    kinds: KindFilter,
}

/// A program that may have been dropped.
pub(crate) struct WeakProgram {
    compiled: Weak<Compiled>,
    kinds: KindFilter,
}

struct Compiled {
    tree: Tree,
    info: ExprInfo,
    required_fields: Option<BTreeSet<String>>,
    may_read_managed_fields: bool,
}

impl WeakProgram {
    pub(crate) fn upgrade(&self) -> Option<Program> {
        Some(Program { compiled: self.compiled.upgrade()?, kinds: self.kinds })
    }
}

impl Program {
    /// The program whose tree `check` makes in the given storage. `required_fields` is called only
    /// if the expression is portable.
    pub(crate) fn build<E>(
        variables: &[Variable],
        check: impl for<'a> FnOnce(&'a Storage) -> Result<(Node<'a>, ExprInfo), E>,
        required_fields: impl FnOnce() -> Option<BTreeSet<String>>,
    ) -> Result<Self, E> {
        let mut info = ExprInfo::default();
        let tree = Tree::try_new(MutBorrow::new(Default::default()), |memory| {
            let (storage, packed) = memory.borrow_mut();
            let (root, learned) = check(storage)?;
            info = learned;
            *packed = Bump::with_capacity(
                (storage.arena.allocated_bytes() / 4).min(MAX_FIRST_CHUNK_BYTES),
            );
            let as_written = storage.arena.alloc(root);
            let (packed, locals) =
                Packer::new(packed, &storage.arena).pack(as_written, info.locals);
            Ok(Roots { packed, locals, as_written })
        })?;
        let required_fields = info.portable.then(required_fields).flatten();
        let root = tree.borrow_dependent().as_written;
        let kinds = KindFilter::of_condition(root);
        let may_read_managed_fields = managed_fields::may_read(root, variables);
        let compiled = Arc::new(Compiled { tree, info, required_fields, may_read_managed_fields });
        Ok(Program { compiled, kinds })
    }

    pub(crate) fn downgrade(&self) -> WeakProgram {
        WeakProgram { compiled: Arc::downgrade(&self.compiled), kinds: self.kinds }
    }

    /// A number that only this program and its clones have, for as long as it lives.
    #[inline]
    pub(crate) fn id(&self) -> usize {
        Arc::as_ptr(&self.compiled).addr()
    }

    pub(crate) fn info(&self) -> &ExprInfo {
        &self.compiled.info
    }

    /// Whether the expression is known to be true for an object of this kind, whatever else holds.
    #[inline]
    pub fn is_true_for(&self, kind: KindFilter) -> bool {
        !self.kinds.overlaps(kind)
    }

    /// Whether the expression, or a variable that it uses, may see what is in the
    /// `metadata.managedFields` of `object` or `oldObject`.
    pub fn may_read_managed_fields(&self) -> bool {
        self.compiled.may_read_managed_fields
    }

    /// Whether the expression, or a variable that it uses, names `input`.
    pub fn reads(&self, input: InputName) -> bool {
        self.compiled.info.reads & input.bit() != 0
    }

    /// Whether Kubernetes 1.34 accepts the expression as a new webhook's match condition, and gives
    /// it the same meaning.
    pub fn is_portable(&self) -> bool {
        self.compiled.info.portable
    }

    /// Whether the expression, or a variable that it uses, calls `kubevirt.vcpus`.
    pub fn resolves_instancetypes(&self) -> bool {
        self.compiled.info.resolves_instancetypes
    }

    /// Whether the expression, or a variable that it uses, calls `now` or `time.now`.
    pub fn reads_clock(&self) -> bool {
        self.compiled.info.reads_clock
    }

    /// The resources that the expression, or a variable that it uses, names with constants in
    /// `resource.Get` and `resource.List`. They are sorted and distinct.
    pub fn resources_read(&self) -> &[ResourceRead] {
        self.compiled.info.cluster_reads.resources()
    }

    /// Whether the expression, or a variable that it uses, reads a resource that
    /// [`Program::resources_read`] does not list, as when only a request reveals its name.
    pub fn reads_unnamed_resource(&self) -> bool {
        self.compiled.info.cluster_reads.has_unnamed_resource
    }

    /// Whether the expression, or a variable that it uses, calls `image.GetMetadata`.
    pub fn reads_image_metadata(&self) -> bool {
        self.compiled.info.cluster_reads.has_image_metadata
    }

    /// The fields, such as `request.name`, whose presence ensures that this portable condition does
    /// not fail. `None` if no set of fields is known to ensure it.
    pub fn required_fields(&self) -> Option<impl Iterator<Item = &str>> {
        Some(self.compiled.required_fields.as_ref()?.iter().map(String::as_str))
    }

    pub(crate) fn root(&self) -> &Node<'_> {
        &self.compiled.tree.borrow_dependent().packed
    }

    /// The tree with the same meaning, in which each path is whole.
    pub(crate) fn root_as_written(&self) -> &Node<'_> {
        self.compiled.tree.borrow_dependent().as_written
    }

    pub(crate) fn locals(&self) -> usize {
        self.compiled.tree.borrow_dependent().locals
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Program")
            .field("result", &self.compiled.info.result)
            .finish_non_exhaustive()
    }
}
