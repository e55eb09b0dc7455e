//! How a library declares its functions.

use crate::{
    program::{Native, RegexNative},
    runtime::NO_OVERLOAD,
};

/// Where a library's functions exist.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Availability {
    /// Available in Usher, and in any expression that Kubernetes 1.34 admits.
    Everywhere,
    /// Available in Usher, but not in what is newly written to Kubernetes 1.34.
    UsherOnly,
    /// Available only in a scope with the patch types.
    MutationsOnly,
}

/// A function's name, signatures and implementation.
pub(crate) struct Function {
    pub(super) name: &'static str,
    /// The overloads, in the notation of [`Signature`](crate::types::Signature).
    pub(super) signatures: &'static [&'static str],
    pub(crate) native: Native,
    /// The implementation for a constant pattern, which is compiled ahead.
    pub(crate) with_pattern: Option<RegexNative>,
}

pub(super) const fn function(
    name: &'static str,
    signatures: &'static [&'static str],
    native: Native,
) -> Function {
    Function { name, signatures, native, with_pattern: None }
}

/// A function that is checked like any other, and then compiled to a node of its own.
pub(super) const fn special_form(
    name: &'static str,
    signatures: &'static [&'static str],
) -> Function {
    function(name, signatures, |_, _| Err(NO_OVERLOAD))
}

impl Function {
    /// Lets the compiler prepare a constant pattern, and call `native` with it.
    pub(super) const fn or_compiled(self, native: RegexNative) -> Function {
        Function { with_pattern: Some(native), ..self }
    }
}
