//! What the evaluator and the built-in functions share: metered ways to build values, and errors.
//!
//! An evaluation owns one [`Context`]. To build a collection, take a vector from [`Context::vec`],
//! grow it with [`Context::push`], and finish it with `Value::Array(items.into_bump_slice())`,
//! [`Context::set`] or [`Context::object`]. The compiler builds a program's constants in the same
//! way, with a `Context` over the program's own `Bump`.

mod collect;
mod context;
mod fault;

pub(crate) use context::{ArenaVec, Context};
pub(crate) use fault::{Fault, ValueResult};
