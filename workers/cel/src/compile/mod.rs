//! Parses an expression, checks its types, and builds the tree that runs.

mod calls; // Functions and operators.
mod changes; // Linting what a mutation writes.
mod checker; // One pass over the syntax, which the other modules extend.
mod cluster; // `lookups` and `authorizer`.
mod error;
mod kyverno; // The calls that only Kyverno's dialect has.
mod lint;
mod literals; // Lists, maps and structs.
mod lower; // The cheapest node for a call.
mod macros;
mod names; // Identifiers and fields.
mod parse;
mod presence; // Whether a condition can fail.
mod shared; // One program for equal expressions.
mod uses; // Which fields and names an expression uses.

use crate::{
    program::{Program, Scope, Storage, Variable},
    types::{JSON_PATCH, Type},
};
use checker::Checker;
pub use error::CompileError;
pub use lint::{Linter, Mistake, MistakeKind};
pub use uses::{fields_read, names_used};

/// The type that an expression must evaluate to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Expect {
    Bool,
    String,
    StringOrNull,
    /// A string or an int, or a list of either.
    Keys,
    JsonPatches,
    ApplyConfiguration,
    Any,
}

impl Expect {
    /// The types that are accepted. The list is empty if any type will do.
    fn types(self) -> Vec<Type> {
        match self {
            Expect::Bool => vec![Type::Bool],
            Expect::String => vec![Type::String],
            Expect::StringOrNull => vec![Type::String, Type::Null],
            Expect::Keys => {
                vec![Type::list(Type::String), Type::list(Type::Int), Type::String, Type::Int]
            }
            Expect::JsonPatches => vec![Type::list(Type::Named(JSON_PATCH.into()))],
            Expect::ApplyConfiguration => vec![Type::Named("Object".into())],
            Expect::Any => Vec::new(),
        }
    }
}

impl Scope {
    /// Compiles `source`, and declares it as `variables.<name>` for the expressions compiled later.
    pub fn add_variable(&mut self, name: &str, source: &str) -> Result<(), CompileError> {
        let program = self.compile(source, Expect::Any)?;
        self.variables.push(Variable { name: name.into(), program });
        Ok(())
    }

    /// Parses and type-checks `source`, and builds the program that evaluates it.
    pub fn compile(&self, source: &str, expect: Expect) -> Result<Program, CompileError> {
        shared::get_or_compile(self, source, expect, || self.compile_anew(source, expect))
    }

    fn compile_anew(&self, source: &str, expect: Expect) -> Result<Program, CompileError> {
        parse::on_deep_stack(|| {
            let syntax = parse::parse(source)?;
            Program::build(
                self.variables(),
                |storage| {
                    let (root, mut info) = Checker::new(self, &syntax, storage).finish(expect)?;
                    if self.kyverno.is_some() && info.portable {
                        // Kyverno's dialect accepts more than Kubernetes' does.
                        info.portable = is_portable(&self.of_kubernetes(), &syntax);
                    }
                    Ok((root, info))
                },
                || presence::required_fields(&syntax.root),
            )
        })
    }
}

fn is_portable(scope: &Scope, syntax: &parse::Syntax) -> bool {
    let storage = Storage::default();
    Checker::new(scope, syntax, &storage).finish(Expect::Bool).is_ok_and(|(_, info)| info.portable)
}
