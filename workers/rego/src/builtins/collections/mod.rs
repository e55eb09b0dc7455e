//! Functions on arrays, sets and objects.

pub(super) mod aggregates;
pub(super) mod graphs;
pub(super) mod objects;
mod patch;
mod paths;
mod subset;
