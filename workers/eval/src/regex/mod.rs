//! Regular expressions in Go's syntax, searched within the cost budget.

mod class; // Escapes and character classes.
mod matches; // Successive matches, and their groups.
mod pattern; // Searching within the budget.
mod sample; // Making up a text that matches.
mod syntax; // From Go's syntax to Rust's.

pub use matches::{Groups, Matches};
pub use pattern::{MAX_BYTES, Pattern, SearchError};
pub use sample::SampleError;
pub use syntax::{TOO_DEEP, TOO_LARGE, Translated, translate};

/// Whether a pattern in Go's syntax matches some part of `text`. The error says why it is no pattern.
pub fn is_match(pattern: &str, text: &str) -> Result<bool, &'static str> {
    let mut meter = crate::meter::CostMeter::new(u64::MAX, &|| false);
    Pattern::new(pattern)?.is_match(&mut meter, text).map_err(|_| "it takes too much work")
}
