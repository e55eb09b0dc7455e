//! How a library declares its functions, and how the compiler finds them.

use std::{collections::BTreeMap, sync::LazyLock};

use super::{LIBRARIES, Pattern};
use crate::{
    eval::{Context, NO_OVERLOAD, Outcome},
    types::Signature,
    value::Val,
};

/// Gets its receiver first. It answers [`NO_OVERLOAD`] to arguments that it does not take, and
/// charges the meter for whatever grows with them. The same arguments must give the same result.
pub(crate) type Native = for<'a> fn(&mut Context<'a>, &[Val<'a>]) -> Outcome<'a>;

/// Like [`Native`], with the second argument already compiled.
pub(crate) type RegexNative = for<'a> fn(&mut Context<'a>, &Pattern, &[Val<'a>]) -> Outcome<'a>;

/// Where a library's functions exist.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reach {
    /// In Usher, and in any expression that Kubernetes 1.34 admits.
    Everywhere,
    /// In Usher, but not in what is newly written to Kubernetes 1.34.
    Usher,
    /// Only in a scope with the patch types.
    Mutations,
}

pub(crate) struct Function {
    name: &'static str,
    /// In the notation of [`Signature`].
    signatures: &'static [&'static str],
    pub(crate) native: Native,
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

pub(crate) struct Overload {
    pub(crate) signature: Signature,
    pub(crate) function: &'static Function,
    pub(crate) reach: Reach,
}

static OVERLOADS: LazyLock<BTreeMap<&str, Vec<Overload>>> = LazyLock::new(|| {
    let mut by_name = BTreeMap::<_, Vec<_>>::new();
    for &(functions, reach) in LIBRARIES {
        for function in functions {
            let signatures = function.signatures.iter().flat_map(|text| Signature::parse(text));
            let overloads = signatures.map(|signature| Overload { signature, function, reach });
            by_name.entry(function.name).or_default().extend(overloads);
        }
    }
    by_name
});

pub(crate) fn overloads(name: &str) -> &'static [Overload] {
    OVERLOADS.get(name).map_or(&[], Vec::as_slice)
}

pub(crate) fn names() -> impl Iterator<Item = &'static str> {
    OVERLOADS.keys().copied().filter(|name| !is_operator(name))
}

/// Whether some function is called `<prefix>.<something>`.
pub(crate) fn is_namespace(prefix: &str) -> bool {
    names().any(|name| name.rsplit_once('.').is_some_and(|(namespace, _)| namespace == prefix))
}

pub(crate) fn is_operator(name: &str) -> bool {
    !name.starts_with(char::is_alphabetic)
}
