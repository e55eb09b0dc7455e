//! Where policies come from. A format turns documents of its kinds into policies and exceptions.

mod assembled;
mod bundle;
pub mod document;
pub mod gatekeeper;
mod kinds;
mod kubernetes;
pub mod kyverno;
mod objects;
mod reading;
pub mod releases;
mod sources;
pub mod test;
pub mod usher;

pub use self::{
    assembled::{Assembled, Settings},
    bundle::{Bundle, LocatedWarning},
    reading::Strictness,
};
use self::{
    document::{FileError, Located},
    kinds::Kinds,
};
use crate::{
    evaluators::CompileOptions,
    policy::{Exception, Lint, Policy, Warning},
};

const FORMATS: [&dyn Format; 4] =
    [&usher::Usher, &kubernetes::Kubernetes, &gatekeeper::Gatekeeper, &kyverno::Kyverno];

/// A family of kinds that describe policies.
trait Format {
    fn kinds(&self) -> Kinds;

    /// Adds what `documents` hold to `loaded`. They are all the documents of the format's kinds.
    fn compile<'a>(
        &self,
        documents: &'a [Located],
        options: &CompileOptions,
        loaded: &mut Loaded<'a>,
    ) -> Result<(), FileError>;
}

/// What formats have compiled, each with the document that it is from.
#[derive(Default)]
struct Loaded<'a> {
    policies: Vec<Definition<'a>>,
    /// The policies that compile, and that nothing puts in force.
    unbound: Vec<Definition<'a>>,
    exceptions: Vec<(&'a Located, Exception)>,
    related: Vec<Related<'a>>,
}

impl<'a> Loaded<'a> {
    /// Adds what each of another tool's `documents` has come to.
    fn add_related(
        &mut self,
        documents: &'a [Located],
        all: Vec<Assembled>,
    ) -> Result<(), FileError> {
        for (document, assembled) in documents.iter().zip(all) {
            let Assembled { policies, mut warnings, error, is_in_conflict } = assembled;
            match error {
                Some(error) if is_in_conflict => {
                    warnings.push(Warning::at(&error.path, Lint::Conflict, &error.cause))
                }
                Some(error) => return Err(document.field_error(error)),
                None => {}
            }
            self.related.push(Related { document, policies, warnings });
        }
        Ok(())
    }
}

/// A document whose meaning depends on others, and that makes any number of policies.
struct Related<'a> {
    document: &'a Located,
    policies: Vec<Policy>,
    warnings: Vec<Warning>,
}

/// A policy, and the documents that it is from.
struct Definition<'a> {
    document: &'a Located,
    /// The document that has its `matchResources`, if that is another.
    binding: Option<&'a Located>,
    policy: Policy,
}
