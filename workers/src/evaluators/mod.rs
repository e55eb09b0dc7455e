//! What policies do: one folder for each evaluator.

pub mod capacity;
pub mod handler;
pub mod images;
pub mod mutations;
mod options;
pub mod remote;
pub mod validations;

pub use options::{CompileOptions, add_defaults};
