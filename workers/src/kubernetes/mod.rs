//! Facts about Kubernetes' objects, whatever is done with them.

pub(crate) mod config_data;
pub mod containers;
mod defaults;
pub mod field;
pub mod image;
pub mod mutation;
pub mod names;
pub mod resources;
pub mod schema;
mod selector;

pub use selector::Selector;
