//! What assembling another tool's objects takes, and what it gives.

use super::Strictness;
use crate::{
    evaluators::CompileOptions,
    kubernetes::field::FieldError,
    policy::{Policy, Warning},
};

#[derive(Clone, Copy)]
pub struct Settings<'a> {
    pub options: &'a CompileOptions,
    /// Whether everything runs as Audit, beside the other tool.
    pub is_shadow: bool,
    /// What becomes of parameters that do not fit their schema, as after a change of the template.
    pub strictness: Strictness,
}

/// What one object has come to.
#[derive(Default)]
pub struct Assembled {
    pub policies: Vec<Policy>,
    pub warnings: Vec<Warning>,
    /// Why it cannot run.
    pub error: Option<FieldError>,
    /// Whether that is only because of another object, with which it is switched off.
    pub is_in_conflict: bool,
}
