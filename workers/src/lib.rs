//! What decides: policies, matching, and one module for each kind of validator.
//!
//! Internal to Usher. Only the `usher` crate's API is kept stable.

mod call;
pub mod capacity;
mod digest;
mod engine;
pub mod entries;
mod environment;
mod exception;
mod field;
pub mod files;
mod finding;
pub mod gate;
pub mod handlers;
pub mod hedge;
pub mod images;
pub mod matching;
mod meter;
pub mod mutations;
pub mod names;
pub mod net;
mod objects;
pub mod offline;
mod policy;
mod remote;
pub mod review;
mod set;
pub mod trace;
mod validations;
mod verdict;
pub mod wire;

pub use call::{Call, Phase, Terms};
pub use digest::fingerprint;
pub use engine::Engine;
pub use environment::{Environment, add_defaults};
pub use exception::Exception;
pub use field::{FieldError, read_spec, without_nulls};
pub use finding::{Fault, Judgement};
pub use meter::{Meter, Standing};
pub use objects::{Collection, Objects, Query};
pub use policy::Policy;
pub use set::PolicySet;
pub use verdict::{Lapse, Verdict, Violation};
