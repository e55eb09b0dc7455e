//! What decides: policies, matching, and one module for each kind of validator.
//!
//! Internal to Usher. Only the `usher` crate's API is kept stable.

mod call;
mod digest;
mod engine;
pub mod entries;
mod field;
pub mod files;
mod finding;
pub mod gate;
pub mod matching;
pub mod mutations;
pub mod names;
mod objects;
pub mod offline;
mod policy;
pub mod review;
mod set;
mod validations;
mod verdict;

pub use call::{Call, Phase, Terms};
pub use digest::fingerprint;
pub use engine::Engine;
pub use field::{FieldError, read_spec};
pub use finding::{Fault, Judgement};
pub use objects::{Collection, Objects, Query};
pub use policy::Policy;
pub use set::PolicySet;
pub use verdict::{Lapse, Verdict, Violation};
