//! Open Policy Agent's Rego, evaluated over borrowed JSON.
//!
//! [`Program::compile`] compiles modules once. For each request, an [`Evaluation`] gives the value
//! of a rule for [`Inputs`] that borrow from a JSON document.
//!
//! The modules are layers, listed here from the bottom up. Each imports only from those before it.

mod syntax;
mod value;

mod runtime;

mod builtins;

mod program;

mod compile;
mod eval;

pub use compile::{CompileError, CompileErrorKind, Module};
pub use eval::{Evaluation, Inputs, Store, Stored};
pub use program::{Program, Read, RuleId};
pub use syntax::Version;
pub use usher_eval::{Arena, EvalError};
pub use value::Value;
