//! Kubernetes' dialect of CEL, evaluated over borrowed JSON.
//!
//! A [`Scope`] compiles expressions once, into [`Program`]s. For each request, an [`Evaluation`]
//! runs them against [`Inputs`] that borrow from a [`json::Document`].

mod compile; // From source text to a checked, folded tree.
mod eval; // Running that tree within a budget.
pub mod json;
mod library; // The functions that expressions may call.
mod types; // What the compiler knows of a value.
mod value; // What expressions compute with.

pub use compile::{CompileError, Expect, Program, Scope};
pub use eval::{Arena, EvalError, Evaluation, InputName, Inputs};
pub use library::Instancetypes;
pub use value::Value;
pub use value::same_text;
