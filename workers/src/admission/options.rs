//! How a review is to be evaluated.

use std::{sync::Arc, time::SystemTime};

use tokio::time::Instant;
use usher_cel::json::Document;

use super::access::GivenAnswer;

/// One of the two phases of admission.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub enum Phase {
    Validate,
    Mutate,
}

impl Phase {
    pub const ALL: [Self; 2] = [Self::Validate, Self::Mutate];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Validate => "validate",
            Self::Mutate => "mutate",
        }
    }
}

/// Where a review comes from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    /// The webhook with this id. An id that is empty or unknown stands for every policy.
    Webhook(String),
    /// A file. No API server can convert the object to another version.
    File,
    /// An object that is already stored, and so has had no mutating phase.
    Stored,
}

/// What policies are applied to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    /// The review's object.
    Object,
    /// The Pod that the template in the review's object would make, if it is a workload.
    Template,
    ObjectAndTemplate,
    /// The review's object, which is a Pod that has been made up from a template.
    PodOfTemplate,
}

/// Everything about one evaluation that is not in the review.
#[derive(Clone, Debug)]
pub struct Options {
    pub phase: Phase,
    pub origin: Origin,
    pub subject: Subject,
    pub deadline: Instant,
    /// What `now()` gives.
    pub now: SystemTime,
    /// Whether the decision is to say which mutator made each change.
    pub traces_changes: bool,
    /// What a test has the authorizer answer.
    pub given_answers: Option<Arc<[GivenAnswer]>>,
    /// The request as a gator suite has it, which may lack much that a review must have.
    pub suite_request: Option<Arc<Document>>,
}

impl Options {
    /// The options of a review that is for every policy.
    pub fn new(phase: Phase, deadline: Instant, now: SystemTime) -> Self {
        let origin = Origin::Webhook(String::new());
        Self {
            phase,
            origin,
            subject: Subject::Object,
            deadline,
            now,
            traces_changes: false,
            given_answers: None,
            suite_request: None,
        }
    }

    /// The id of the webhook that the review came through. Empty if there is none.
    pub fn webhook(&self) -> &str {
        if let Origin::Webhook(id) = &self.origin { id } else { "" }
    }
}
