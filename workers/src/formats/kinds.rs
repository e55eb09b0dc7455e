//! Tells policies from other objects, so that a misspelt kind is not taken for the latter.

use crate::kubernetes::field::{closest, suggest};

/// The kinds of one format.
pub(super) struct Kinds {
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
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    if let Some((index, format)) = (0..).zip(formats).find(|(_, it)| it.names.contains(&kind)) {
        if format.group == group && format.versions.contains(&version) {
            return Ok(Some(index));
        }
        return Err(KindError::ApiVersion {
            kind: kind.into(),
            expected: format!("{}/{}", format.group, format.versions[0]),
            given: api_version.into(),
        });
    }
    let Some(format) = formats.iter().find(|format| format.group == group) else { return Ok(None) };
    let names = Vec::from_iter(formats.iter().flat_map(|format| format.names).copied());
    let is_misspelt = || !kind.contains("Webhook") && closest(kind, &names).is_some();
    if format.has_other_kinds && !is_misspelt() {
        return Ok(None);
    }
    Err(KindError::Unknown { kind: kind.into(), hint: suggest(kind, &names) })
}
