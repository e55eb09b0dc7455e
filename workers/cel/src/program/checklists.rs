//! The conditions of many policies, packed together in the order in which they run. A review waits
//! longer for a policy's own scattered memory than it takes to evaluate it.

use std::{collections::HashMap, fmt};

use bumpalo::Bump;
use self_cell::{MutBorrow, self_cell};
use usher_eval::value::Val;

use super::{KindFilter, Program, Scope, Variable, node::Node, pack::Packer};

/// Conditions that are evaluated in turn, as one stage.
pub struct Checklist {
    variables: Vec<Variable>,
    conditions: Vec<Program>,
}

/// Checklists by their position, of which some may be absent.
pub struct Checklists(Table);

/// One of [`Checklists`].
#[derive(Clone, Copy)]
pub struct PackedChecklist<'a> {
    pub(crate) variables: &'a [Variable],
    pub(crate) conditions: &'a [PackedCondition<'a>],
}

#[derive(Clone, Copy)]
pub(crate) struct PackedCondition<'a> {
    pub(crate) kinds: KindFilter,
    pub(crate) root: &'a Node<'a>,
    pub(crate) locals: usize,
}

/// What the packed checklists borrow from.
struct Storage {
    checklists: Vec<Option<Checklist>>,
    arena: Bump,
    scratch: Bump,
}

type Packed<'a> = Vec<Option<PackedChecklist<'a>>>;

self_cell!(
    struct Table {
        owner: MutBorrow<Storage>,
        #[covariant]
        dependent: Packed,
    }
);

impl Checklist {
    /// The `conditions` must come from `scope`.
    pub fn new(scope: &Scope, conditions: Vec<Program>) -> Self {
        Self { variables: scope.variables().to_vec(), conditions }
    }
}

impl Checklists {
    pub fn new(checklists: Vec<Option<Checklist>>) -> Self {
        let storage = Storage { checklists, arena: Bump::new(), scratch: Bump::new() };
        Self(Table::new(MutBorrow::new(storage), |storage| pack_all(storage.borrow_mut())))
    }

    #[inline]
    pub fn get(&self, position: usize) -> Option<PackedChecklist<'_>> {
        *self.0.borrow_dependent().get(position)?
    }
}

impl fmt::Debug for Checklists {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Checklists").finish_non_exhaustive()
    }
}

fn pack_all(Storage { checklists, arena, scratch }: &Storage) -> Packed<'_> {
    let mut programs = Vec::from_iter(checklists.iter().flatten().flat_map(|it| &it.conditions));
    // The conditions for other kinds would be gaps between those that a review runs.
    programs.sort_by_key(|program| program.kinds);
    let mut packer = Packer::new(arena, scratch);
    let mut by_id = HashMap::new();
    for program in programs {
        by_id.entry(program.id()).or_insert_with(|| {
            let place = arena.alloc(Node::Const(Val::Null));
            let (root, locals) = packer.pack(program.root_as_written(), program.info().locals);
            *place = root;
            PackedCondition { kinds: program.kinds, root: place, locals }
        });
    }
    let packed = checklists.iter().map(|checklist| {
        let Checklist { variables, conditions } = checklist.as_ref()?;
        let conditions = conditions.iter().map(|program| by_id[&program.id()]);
        Some(PackedChecklist { variables, conditions: arena.alloc_slice_fill_iter(conditions) })
    });
    packed.collect()
}
