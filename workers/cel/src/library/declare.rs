//! How a library declares its functions.

use crate::{
    program::{Native, Reach, RegexNative},
    runtime::NO_OVERLOAD,
};

/// Where a library's functions exist.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Availability {
    /// Available in Usher, and in any expression that Kubernetes 1.34 admits.
    Everywhere,
    /// Available in Usher, but not in what is newly written to Kubernetes 1.34.
    Newer,
    /// Usher's own, which Kyverno's dialect does not have.
    UsherOnly,
    /// Available only in a scope with the patch types.
    MutationsOnly,
    /// Available only in Kyverno's dialect.
    Kyverno,
    /// Available only in Kyverno's dialect, and there only with this reach.
    KyvernoWith(Reach),
}

impl Availability {
    /// Whether a dialect has the functions. `kyverno` is `None` for Kubernetes' dialect.
    pub(super) fn is_in(self, kyverno: Option<Reach>) -> bool {
        match self {
            Availability::Everywhere | Availability::Newer | Availability::MutationsOnly => true,
            Availability::UsherOnly => kyverno.is_none(),
            Availability::Kyverno => kyverno.is_some(),
            Availability::KyvernoWith(reach) => kyverno == Some(reach),
        }
    }
}

/// A function's name, signatures and implementation.
pub(crate) struct Function {
    pub(super) name: &'static str,
    /// The overloads, in the notation of [`Signature`](crate::types::Signature).
    pub(super) signatures: &'static [&'static str],
    pub(crate) native: Native,
    /// The implementation for a constant pattern, which is compiled ahead.
    pub(crate) with_pattern: Option<RegexNative>,
    /// Whether a call with constant arguments may be evaluated ahead.
    pub(crate) is_foldable: bool,
}

pub(super) const fn function(
    name: &'static str,
    signatures: &'static [&'static str],
    native: Native,
) -> Function {
    Function { name, signatures, native, with_pattern: None, is_foldable: true }
}

/// A function that is checked like any other, and then compiled to a node of its own.
pub(super) const fn special_form(
    name: &'static str,
    signatures: &'static [&'static str],
) -> Function {
    function(name, signatures, |_, _| Err(NO_OVERLOAD))
}

impl Function {
    /// Keeps the compiler from evaluating a call ahead, since its arguments do not decide its result.
    pub(super) const fn never_folded(self) -> Function {
        Function { is_foldable: false, ..self }
    }

    /// Lets the compiler prepare a constant pattern, and call `native` with it.
    pub(super) const fn or_compiled(self, native: RegexNative) -> Function {
        Function { with_pattern: Some(native), ..self }
    }
}
