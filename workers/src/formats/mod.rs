//! Where policies come from. A format turns documents of its kinds into policies and exceptions.

mod bundle;
pub mod document;
mod kinds;
mod kubernetes;
mod objects;
pub mod usher;

pub use self::bundle::Bundle;
use self::{
    document::{FileError, Located},
    kinds::Kinds,
};
use crate::{
    evaluators::CompileOptions,
    policy::{Exception, Policy},
};

const FORMATS: [&dyn Format; 2] = [&usher::Usher, &kubernetes::Kubernetes];

/// A family of kinds that describe policies.
trait Format {
    fn kinds(&self) -> Kinds;

    /// Adds what `documents` hold to `loaded`. They are all the documents of the format's kinds.
    fn compile<'a>(
        &self,
        documents: &'a [Located<'a>],
        options: &CompileOptions,
        loaded: &mut Loaded<'a>,
    ) -> Result<(), FileError>;
}

/// What formats have compiled, each with the document that it is from.
#[derive(Default)]
struct Loaded<'a> {
    policies: Vec<(&'a Located<'a>, Policy)>,
    exceptions: Vec<(&'a Located<'a>, Exception)>,
    /// What has loaded, but may not do what its author expects.
    notes: Vec<FileError>,
}
