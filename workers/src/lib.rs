//! What decides: policies, matching, and one module for each kind of validator.
//!
//! Internal to Usher. Only the `usher` crate's API is kept stable.

mod call;
mod engine;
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

pub use call::{Call, Phase};
pub use engine::Engine;
pub use field::{FieldError, read_spec};
pub use finding::{Fault, Judgement};
pub use objects::{Objects, Params};
pub use policy::Policy;
pub use set::PolicySet;
pub use verdict::{Lapse, Verdict, Violation};
