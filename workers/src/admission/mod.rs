//! What goes into a policy and what comes out: the review, its options, and findings.

pub mod access;
mod finding;
mod options;
pub mod review;
pub mod synthetic;
pub mod workloads;

pub use self::{
    finding::{Finding, Mismatch},
    options::{Options, Origin, Phase, Subject},
    review::{Attributes, Review},
};
