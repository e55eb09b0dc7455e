//! Usher's wire and resource formats. No I/O.

pub mod capacity;
pub mod crd;
pub mod duration;
pub mod exception;
pub mod images;
pub mod lookup;
pub mod matching;
pub mod native;
pub mod policy;
pub mod remote;
pub mod review;
pub mod status;
pub mod unique;

/// The gRPC service between replicas, generated from `worker.proto`.
pub mod worker {
    tonic::include_proto!("usher.worker.v1");
}

/// The API group of Usher's own resources.
pub const GROUP: &str = "usher.dev";
/// The `apiVersion` of Usher's own resources.
pub const API_VERSION: &str = "usher.dev/v1";
