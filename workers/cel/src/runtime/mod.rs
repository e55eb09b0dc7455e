//! What the interpreter and the libraries share: inputs, errors, and metered operations on values.

mod cluster;
pub(crate) mod compare;
mod context;
mod fault;
mod inputs;
mod sort;

pub use cluster::{Cluster, ResourceQuery, Selection};
pub(crate) use context::Context;
pub(crate) use fault::{Cause, Fault, NO_OVERLOAD, TOO_DEEP, ValResult};
pub use inputs::{InputName, Inputs, Instancetypes};
pub(crate) use sort::sort_by_keys;
pub(crate) use usher_eval::CostMeter;
