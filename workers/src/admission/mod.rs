//! What goes into a policy and what comes out: the review, and findings.

mod finding;
pub mod review;
pub mod synthetic;
pub mod workloads;

pub use finding::{Evaluation, TransientError};
pub(crate) use finding::{Finding, Outcome};
pub use review::{Attributes, Review};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub enum Phase {
    Validate,
    Mutate,
}

impl Phase {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Validate => "validate",
            Self::Mutate => "mutate",
        }
    }
}
