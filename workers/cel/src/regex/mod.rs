//! Regular expressions in Go's syntax, searched within the cost budget.

mod class; // Escapes and character classes.
mod pattern; // Searching within the budget.
mod syntax; // From Go's syntax to Rust's.

pub(crate) use pattern::{MAX_BYTES, Pattern};
pub(crate) use syntax::translate;

/// Whether a pattern in Go's syntax matches some part of `text`. The error says why it is no pattern.
pub fn is_match(pattern: &str, text: &str) -> Result<bool, &'static str> {
    let mut meter = crate::runtime::CostMeter::new(u64::MAX, &|| false);
    Pattern::new(pattern)?.is_match(&mut meter, text).map_err(|_| "it takes too much work")
}
