//! Regular expressions, and the globs and templates that are translated to them.

mod cache;
pub(super) mod glob;
mod intersection;
pub(super) mod regex;
