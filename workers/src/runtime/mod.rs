//! What any server needs: queues, threads, an HTTP client and traces. It knows nothing of Kubernetes.

pub mod client;
mod connector;
mod context;
mod digest;
mod error;
mod executor;
pub mod fair_queue;
pub mod hedge;
pub mod trace;
pub mod trust;

pub(crate) use self::{
    context::WORK_PER_POLL,
    digest::sha256_hex,
    executor::{INLINE_POLLS, Slice},
};
pub use self::{
    context::{Context, Interrupted},
    digest::fingerprint,
    error::TransientError,
    executor::Executor,
};
