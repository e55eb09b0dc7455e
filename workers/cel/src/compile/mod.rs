//! Parses an expression, checks its types, and builds the tree that runs.

mod calls; // Functions and operators.
mod checker; // One pass over the syntax, which the other modules extend.
mod error;
mod literals; // Lists, maps and structs.
mod lower; // The cheapest node for a call.
mod macros;
mod names; // Identifiers and fields.
mod parse;
mod presence; // Whether a condition can fail.
mod program;

use std::sync::Arc;

use crate::{
    InputName,
    types::{JSON_PATCH, Type},
};
pub use error::CompileError;
pub use program::Program;

/// What an expression is to evaluate to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expect {
    Bool,
    String,
    StringOrNull,
    JsonPatches,
    ApplyConfiguration,
    Any,
}

impl Expect {
    /// Empty if any type will do.
    fn types(self) -> Vec<Type> {
        match self {
            Expect::Bool => vec![Type::Bool],
            Expect::String => vec![Type::String],
            Expect::StringOrNull => vec![Type::String, Type::Null],
            Expect::JsonPatches => vec![Type::list(Type::Named(JSON_PATCH.into()))],
            Expect::ApplyConfiguration => vec![Type::Named("Object".into())],
            Expect::Any => Vec::new(),
        }
    }
}

/// The names that expressions may use.
#[derive(Clone, Debug)]
pub struct Scope {
    inputs: u8,
    patch_types: bool,
    variables: Vec<Variable>,
}

#[derive(Clone, Debug)]
pub(crate) struct Variable {
    pub(crate) name: Arc<str>,
    pub(crate) program: Program,
}

impl Scope {
    pub fn new(inputs: &[InputName]) -> Scope {
        let inputs = inputs.iter().fold(0, |bits, input| bits | input.bit());
        Scope { inputs, patch_types: false, variables: Vec::new() }
    }

    /// Adds `JSONPatch{..}`, `Object{..}` and `jsonpatch.escapeKey`.
    #[must_use]
    pub fn with_patch_types(self) -> Scope {
        Scope { patch_types: true, ..self }
    }

    /// Declares `variables.<name>` for what is compiled from now on.
    pub fn add_variable(&mut self, name: &str, source: &str) -> Result<(), CompileError> {
        let program = self.compile(source, Expect::Any)?;
        self.variables.push(Variable { name: name.into(), program });
        Ok(())
    }

    pub fn compile(&self, source: &str, expect: Expect) -> Result<Program, CompileError> {
        parse::on_deep_stack(|| Program::new(self, &parse::parse(source)?, expect))
    }

    pub(crate) fn variables(&self) -> &[Variable] {
        &self.variables
    }

    fn inputs(&self) -> impl Iterator<Item = InputName> {
        InputName::ALL.into_iter().filter(|input| self.inputs & input.bit() != 0)
    }
}
