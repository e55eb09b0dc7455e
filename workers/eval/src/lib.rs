//! What the CEL and Rego evaluators share.
//!
//! A [`json::Document`] is parsed once, and both read it in place. An evaluation builds its values
//! in an [`Arena`], and charges a [`CostMeter`] before it takes time or memory.
//!
//! The modules are layers, listed here from the bottom up. Each imports only from those before it.

mod arena;
mod error;
pub mod value;

pub mod json;
mod meter;

pub mod regex;
pub mod yaml;

pub use arena::Arena;
pub use error::{EvalError, Stop};
pub use meter::{CostMeter, RemainingCost};
