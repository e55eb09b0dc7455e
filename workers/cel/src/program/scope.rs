//! The inputs and variables that expressions are compiled against.

use std::sync::Arc;

use super::Program;
use crate::{runtime::InputName, types::Shape};

/// The names that expressions may use.
#[derive(Clone, Debug)]
pub struct Scope {
    inputs: u16,
    /// `Some` in Kyverno's dialect.
    pub(crate) kyverno: Option<Reach>,
    pub(crate) patch_types: bool,
    pub(crate) is_untrusted: bool,
    pub(crate) variables: Vec<Variable>,
    pub(crate) lookups: Vec<LookupDeclaration>,
}

/// All of a scope but its variables and lookups.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct ScopeKey {
    inputs: u16,
    kyverno: Option<Reach>,
    patch_types: bool,
    is_untrusted: bool,
}

/// Where a Kyverno policy may read other objects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reach {
    Cluster,
    /// Only in its own namespace: `resource.*` takes no namespace, and `image.GetMetadata` is
    /// refused.
    Namespace,
}

/// A set of objects, which expressions read as `lookups.<name>`.
#[derive(Clone, Debug)]
pub struct LookupDeclaration {
    pub name: String,
    /// Whether its objects can be found by key.
    pub has_keys: bool,
    /// What its objects look like. Only linting knows.
    pub shape: Arc<Shape>,
}

/// A named expression, which others use as `variables.<name>`.
#[derive(Clone, Debug)]
pub(crate) struct Variable {
    pub(crate) name: Arc<str>,
    pub(crate) program: Program,
}

impl Scope {
    /// A scope with these inputs and no variables.
    pub fn new(inputs: &[InputName]) -> Scope {
        let inputs = inputs.iter().fold(0, |bits, input| bits | input.bit());
        Scope {
            inputs,
            kyverno: None,
            patch_types: false,
            is_untrusted: false,
            variables: Vec::new(),
            lookups: Vec::new(),
        }
    }

    /// Switches to Kyverno's dialect, which has Kyverno's libraries in place of Usher's own.
    #[must_use]
    pub fn kyverno(self, reach: Reach) -> Scope {
        Scope { kyverno: Some(reach), ..self }
    }

    /// Adds `JSONPatch{..}`, `Object{..}` and `jsonpatch.escapeKey`.
    #[must_use]
    pub fn with_patch_types(self) -> Scope {
        Scope { patch_types: true, ..self }
    }

    /// Keeps a compiled expression about as small as its source, for an author who must not be able
    /// to fill the memory: no call is evaluated ahead, and patterns must be constant and small.
    #[must_use]
    pub fn untrusted(self) -> Scope {
        Scope { is_untrusted: true, ..self }
    }

    /// Adds `lookups`. [`Cluster::find`](crate::Cluster::find) is given a lookup's position here.
    #[must_use]
    pub fn with_lookups(self, lookups: Vec<LookupDeclaration>) -> Scope {
        Scope { inputs: self.inputs | InputName::Lookups.bit(), lookups, ..self }
    }

    /// A scope with the same inputs, in Kubernetes' dialect and without variables.
    pub(crate) fn of_kubernetes(&self) -> Scope {
        Scope { inputs: self.inputs, is_untrusted: self.is_untrusted, ..Scope::new(&[]) }
    }

    pub(crate) fn key(&self) -> ScopeKey {
        let Scope { inputs, kyverno, patch_types, is_untrusted, variables: _, lookups: _ } = *self;
        ScopeKey { inputs, kyverno, patch_types, is_untrusted }
    }

    pub(crate) fn variables(&self) -> &[Variable] {
        &self.variables
    }

    pub(crate) fn inputs(&self) -> impl Iterator<Item = InputName> {
        InputName::ALL.into_iter().filter(|input| self.inputs & input.bit() != 0)
    }
}
