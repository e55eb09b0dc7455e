//! What any server needs: queues, threads, an HTTP client and traces. It knows nothing of Kubernetes.

pub mod client;
pub mod digest;
pub mod fair_queue;
pub mod hedge;
pub mod trace;
pub mod trust;

pub use digest::fingerprint;
