//! How the compiler finds functions by name.

use std::{collections::BTreeMap, sync::LazyLock};

use super::{Availability, Function, LIBRARIES};
use crate::types::{Signature, is_operator};

/// One signature of a function.
pub(crate) struct Overload {
    pub(crate) signature: Signature,
    pub(crate) function: &'static Function,
    pub(crate) availability: Availability,
}

static OVERLOADS: LazyLock<BTreeMap<&str, Vec<Overload>>> = LazyLock::new(|| {
    let mut by_name = BTreeMap::<_, Vec<_>>::new();
    for &(functions, availability) in LIBRARIES {
        for function in functions {
            let signatures = function.signatures.iter().flat_map(|text| Signature::parse(text));
            let overloads =
                signatures.map(|signature| Overload { signature, function, availability });
            by_name.entry(function.name).or_default().extend(overloads);
        }
    }
    by_name
});

pub(crate) fn overloads(name: &str) -> &'static [Overload] {
    OVERLOADS.get(name).map_or(&[], Vec::as_slice)
}

/// The names of all functions other than operators.
pub(crate) fn names() -> impl Iterator<Item = &'static str> {
    OVERLOADS.keys().copied().filter(|name| !is_operator(name))
}

/// Whether some function is called `<prefix>.<something>`.
pub(crate) fn is_namespace(prefix: &str) -> bool {
    names().any(|name| name.rsplit_once('.').is_some_and(|(namespace, _)| namespace == prefix))
}
