//! Gatekeeper's formats. Each object is [read](Object::read) by itself, and then all are
//! [assembled](assemble) into policies, since a constraint's meaning depends on the others.

mod assembly;
mod conflicts; // Mutators and expansions that cannot run together.
mod constraint;
pub mod definitions; // CustomResourceDefinitions.
mod expansion;
mod files;
mod ignore_label;
mod mutator;
mod object;
mod parameters; // Checking a constraint's parameters, and filling in their defaults.
mod schema; // A template's schema of the parameters.
pub mod suite;
mod sync; // Config and SyncSet.
mod template;
mod variants; // The policies that one constraint makes.

pub(super) use self::files::Gatekeeper;
pub use self::{
    assembly::assemble,
    ignore_label::{IGNORE_LABEL_POLICY, ignore_label_policy},
    object::{CONSTRAINTS_GROUP, Kind, Object, is_gatekeepers, name_of},
};
use super::{Assembled, Settings, Strictness, reading};
