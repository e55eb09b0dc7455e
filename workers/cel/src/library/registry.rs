//! How the compiler finds functions by name.

use std::{collections::BTreeMap, sync::LazyLock};

use super::{Availability, Function, LIBRARIES};
use crate::{
    program::Reach,
    types::{Signature, is_operator},
};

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

/// The overloads of `name` in a dialect. `kyverno` is `None` for Kubernetes' dialect.
pub(crate) fn overloads(
    name: &str,
    kyverno: Option<Reach>,
) -> impl Iterator<Item = &'static Overload> + use<> {
    let all = OVERLOADS.get(name).into_iter().flatten();
    all.filter(move |overload| overload.availability.is_in(kyverno))
}

/// The names of a dialect's functions, other than operators.
pub(crate) fn names(kyverno: Option<Reach>) -> impl Iterator<Item = &'static str> {
    let all = OVERLOADS.keys().copied().filter(|name| !is_operator(name));
    all.filter(move |name| overloads(name, kyverno).next().is_some())
}

/// Whether some function is called `<prefix>.<something>`.
pub(crate) fn is_namespace(prefix: &str, kyverno: Option<Reach>) -> bool {
    names(kyverno)
        .any(|name| name.rsplit_once('.').is_some_and(|(namespace, _)| namespace == prefix))
}
