//! Where policies come from.

mod bundle;
pub mod document;
mod kinds;
mod objects;

pub use bundle::Bundle;
