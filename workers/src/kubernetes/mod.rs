//! Facts about Kubernetes' objects, whatever is done with them.

pub mod containers;
pub mod field;
pub mod image;
pub mod names;
pub mod resources;
pub mod schema;
mod selector;

pub use selector::Selector;
