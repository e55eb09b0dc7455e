//! Gatekeeper's constraints and mutators, as they run.

mod cel; // A template's CEL engine.
mod constraint;
mod edit; // What a mutator does at its location.
mod expansion;
mod image;
mod inventory;
mod location;
mod mutator;
mod rego; // A template's Rego engine.
mod subject; // The request as a template sees it.

use std::sync::Arc;

use usher_cel::json::Document;

pub use self::subject::bare_request;
pub(crate) use self::{
    cel::{CelEngine, CelSource},
    constraint::{Constraint, Engine},
    edit::{Edit, PathCondition, Setter},
    expansion::{Expander, Expansion},
    image::ImageParts,
    inventory::{KindPattern, SyncedKind},
    location::{Location, Step},
    mutator::Mutator,
    rego::{RegoEngine, RegoSource},
};
use crate::{
    admission::Finding,
    host::Query,
    policy::{evaluator::Stop, input::Input},
};

/// The status of a constraint's denial.
const FORBIDDEN: u16 = 403;
/// The status with which Gatekeeper refuses a request that it cannot mutate or expand.
const INTERNAL_ERROR: u16 = 500;

fn violation(code: u16, message: String, summary: &'static str) -> Finding {
    Finding::Violation { code, message, summary: summary.into(), validation: None }
}

/// The request's Namespace. Unless it `is_needed`, one that is not at hand is not fetched.
fn namespace_of(input: &Input<'_>, is_needed: bool) -> Result<Option<Arc<Document>>, Stop> {
    let name = input.request.namespace;
    match is_needed {
        _ if !input.request.is_namespaced() => Ok(None),
        true => input.ask(Query::Namespace(name.to_owned())),
        false => Ok(input.host.objects().namespace(name)),
    }
}

/// Why a namespaceSelector could not be tested.
fn unknown_namespace(name: &str) -> String {
    format!(
        "unable to match: its namespaceSelector needs the Namespace {name:?}, which is not known"
    )
}
