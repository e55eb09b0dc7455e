//! Open Policy Agent's Rego, evaluated over borrowed JSON.

#![allow(dead_code, unused_imports, reason = "the evaluator is yet to use the built-ins")]

mod value;

mod runtime;

mod builtins;

pub use usher_eval::{Arena, EvalError};
pub use value::Value;
