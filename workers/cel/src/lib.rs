//! Kubernetes' dialect of CEL, evaluated over borrowed JSON.
//!
//! A [`Scope`] compiles expressions once, into [`Program`]s. For each request, an [`Evaluation`]
//! runs them against [`Inputs`] that borrow from a [`json::Document`].
//!
//! The modules are layers, listed here from the bottom up. Each imports only from those before it.
//! The interpreter and the libraries know nothing of each other: the compiler looks functions up,
//! and leaves pointers to them in the program.

mod value;

pub mod json;
mod types;

mod runtime;

mod regex;

mod program;

mod eval;
mod library;

mod compile;

pub use compile::{CompileError, Expect};
pub use eval::{Arena, Evaluation};
pub use program::{Program, Scope};
pub use runtime::{EvalError, InputName, Inputs, Instancetypes};
pub use value::{Value, same_text};
