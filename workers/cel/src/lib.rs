//! Kubernetes' dialect of CEL, and Kyverno's, evaluated over borrowed JSON.
//!
//! A [`Scope`] compiles expressions once, into [`Program`]s. For each request, an [`Evaluation`]
//! runs them against [`Inputs`] that borrow from a [`json::Document`].
//!
//! The modules are layers, listed here from the bottom up. Each imports only from those before it.
//! The interpreter and the libraries know nothing of each other: the compiler looks functions up,
//! and leaves pointers to them in the program.

mod types;

mod runtime;

mod program;

mod eval;
mod library;

mod compile;

pub use compile::{CompileError, Expect, Linter, Mistake, MistakeKind, fields_read, names_used};
pub use eval::{Checked, CommonValues, CommonVariables, Evaluation, KnownValues, Reading};
pub use program::{
    Checklist, Checklists, KindFilter, LookupDeclaration, PackedChecklist, Program, Reach,
    ResourceRead, Scope,
};
pub use runtime::{Cluster, InputName, Inputs, Instancetypes, ResourceQuery, Selection};
pub use types::{Form, Shape};
pub use usher_eval::{
    Arena, EvalError, json,
    regex::is_match,
    value::{
        Value,
        access::{AccessCheck, AccessDecision},
        canonical_quantity, image, same_text,
    },
};
