//! What the layers hand to one another.

use std::time::Duration;

use bytes::Bytes;
use http::Response;
use http_body_util::Full;
use usher_workers::{
    admission::{Options, Phase, Subject, review::LARGE_BYTES},
    engine::Decision,
    runtime::TransientError,
};

/// A response whose body is complete.
pub(super) type FullResponse = Response<Full<Bytes>>;
/// What the lower half of the stack answers.
pub(super) type Admitted = Result<Decision, TransientError>;

/// The limits of the request path.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub(crate) review_bytes: usize,
    pub(crate) buffered_bytes: usize,
    pub(crate) read_timeout: Duration,
    pub(crate) concurrency: usize,
    pub(crate) queue: usize,
    pub(crate) decisions_per_second: usize,
}

/// What is known of a review before its body is read.
pub(super) struct RequestInfo {
    pub(super) options: Options,
    /// The Content-Length, to which hyper holds the body.
    pub(super) length: Option<usize>,
}

/// How a request has ended. The layer that makes a response leaves this in its extensions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Outcome {
    Allowed,
    Denied,
    NotNow,
    FailedOpen,
    /// It was no review, or was past a limit.
    Rejected,
    /// Usher itself has failed: it has not loaded, or has panicked.
    Error,
    /// The caller hung up first.
    Abandoned,
}

impl Limits {
    /// The part of the buffer that is kept for reviews of an ordinary size.
    pub(super) fn ordinary_bytes(self) -> usize {
        (self.buffered_bytes / 4).max(LARGE_BYTES)
    }
}

/// The first part of the path of a webhook for templates. It is not a phase's, since a replica of the
/// first release would then apply the workload's own policies a second time.
pub(crate) const WORKLOADS: &str = "workloads";

/// The phase and the subject that a path is for, and its webhook's id, which may be empty.
pub(super) fn parse_path(path: &str) -> Option<(Phase, Subject, &str)> {
    let path = path.strip_prefix('/')?;
    match path.split_once('/').unwrap_or((path, "")) {
        ("validate", webhook) => Some((Phase::Validate, Subject::ObjectAndTemplate, webhook)),
        (WORKLOADS, webhook) => Some((Phase::Validate, Subject::Template, webhook)),
        ("mutate", webhook) => Some((Phase::Mutate, Subject::Object, webhook)),
        _ => None,
    }
}
