//! Regular expressions in Go's syntax, searched within the cost budget.

mod class; // Escapes and character classes.
mod pattern; // Searching within the budget.
mod syntax; // From Go's syntax to Rust's.

pub(crate) use pattern::{MAX_BYTES, Pattern};
pub(crate) use syntax::translate;
