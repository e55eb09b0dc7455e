//! Functions that write a value as text, and read it back.

pub(super) mod bytes;
pub(super) mod json;
pub(super) mod urls;
pub(super) mod yaml;
