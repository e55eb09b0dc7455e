//! Tells policies from other objects, so that a misspelt kind is not taken for the latter.

use crate::kubernetes::field::{closest, suggest};

/// The kinds of one format.
pub(super) enum Kinds {
    Listed(ListedKinds),
    /// The types that this function takes, by apiVersion and kind. The format finds mistakes in them.
    Open(fn(&str, &str) -> bool),
}

pub(super) struct ListedKinds {
    pub(super) group: &'static str,
    /// The preferred version first.
    pub(super) versions: &'static [&'static str],
    pub(super) names: &'static [&'static str],
    /// The group also has kinds that are not policies.
    pub(super) has_other_kinds: bool,
}

/// A type that is nearly one of a format's.
#[derive(Debug, thiserror::Error)]
pub(super) enum KindError {
    #[error("{kind} needs apiVersion {expected}, not {given:?}")]
    ApiVersion { kind: String, expected: String, given: String },
    #[error("unknown kind {kind:?}; {hint}")]
    Unknown { kind: String, hint: String },
}

/// The index of the format that a type belongs to. `None` for an object that is not a policy.
pub(super) fn format_of(
    api_version: &str,
    kind: &str,
    formats: &[Kinds],
) -> Result<Option<usize>, KindError> {
    let mut listed = Vec::new();
    for (index, kinds) in formats.iter().enumerate() {
        match kinds {
            Kinds::Open(takes) if takes(api_version, kind) => return Ok(Some(index)),
            Kinds::Open(_) => {}
            Kinds::Listed(kinds) => listed.push((index, kinds)),
        }
    }
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    if let Some((index, format)) = listed.iter().find(|(_, it)| it.names.contains(&kind)) {
        if format.group == group && format.versions.contains(&version) {
            return Ok(Some(*index));
        }
        return Err(KindError::ApiVersion {
            kind: kind.into(),
            expected: format!("{}/{}", format.group, format.versions[0]),
            given: api_version.into(),
        });
    }
    let Some((_, format)) = listed.iter().find(|(_, it)| it.group == group) else {
        return Ok(None);
    };
    let names = Vec::from_iter(listed.iter().flat_map(|(_, format)| format.names).copied());
    let is_misspelt = || !kind.contains("Webhook") && closest(kind, &names).is_some();
    if format.has_other_kinds && !is_misspelt() {
        return Ok(None);
    }
    Err(KindError::Unknown { kind: kind.into(), hint: suggest(kind, &names) })
}
