//! Kyverno's CEL policies. Each object is [read](Object::read) by itself, and then all are
//! [assembled](assemble), which gives each policy its exceptions.

mod assembly;
mod autogen; // A policy on Pods, rewritten for their workloads.
pub mod definitions; // CustomResourceDefinitions.
mod exception;
mod files;
mod kinds;
mod object;
mod policy;
mod rules; // The resource rules that are in effect.
mod spec;
mod tenancy; // What a namespaced policy may do.
pub mod test;
mod variant; // One form of a policy, compiled.

pub use self::{
    assembly::assemble,
    kinds::{GROUP, Kind, is_for_tests, is_kyvernos},
    object::{Object, name_of, policy_name_of},
    tenancy::MAX_PER_NAMESPACE,
};
pub(super) use self::{files::Kyverno, kinds::is_namespaced};
