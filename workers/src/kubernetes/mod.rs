//! Facts about Kubernetes' objects, whatever is done with them.

pub(crate) mod config_data;
pub mod containers;
mod defaults;
pub mod field;
mod field_mask;
pub mod image;
pub mod mutation;
pub mod names;
pub mod resources;
pub mod schema;
mod selector;

pub(crate) use field_mask::FieldMask;
pub use selector::Selector;
