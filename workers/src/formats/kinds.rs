//! Tells policies from other objects, so that a misspelt kind is not taken for the latter.

use usher_proto::native;

use super::document::Manifest;
use crate::kubernetes::field::{closest, suggest};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    Policy,
    Exception,
    Validating,
    ValidatingBinding,
    Mutating,
    MutatingBinding,
    Other,
}

const KINDS: [(&str, Kind); 6] = [
    ("AdmissionPolicy", Kind::Policy),
    ("AdmissionException", Kind::Exception),
    ("ValidatingAdmissionPolicy", Kind::Validating),
    ("ValidatingAdmissionPolicyBinding", Kind::ValidatingBinding),
    ("MutatingAdmissionPolicy", Kind::Mutating),
    ("MutatingAdmissionPolicyBinding", Kind::MutatingBinding),
];

impl Kind {
    pub(super) fn of(manifest: &Manifest) -> Result<Self, String> {
        let (api_version, name) = manifest.type_of()?;
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let names = KINDS.map(|(name, _)| name);
        match KINDS.iter().find(|(known, _)| *known == name).map(|(_, kind)| *kind) {
            Some(own @ (Self::Policy | Self::Exception))
                if api_version == usher_proto::API_VERSION =>
            {
                Ok(own)
            }
            Some(Self::Policy | Self::Exception) => Err(format!(
                "{name} needs apiVersion {}, not {api_version:?}",
                usher_proto::API_VERSION
            )),
            Some(kind)
                if group == native::GROUP && ["v1", "v1beta1", "v1alpha1"].contains(&version) =>
            {
                Ok(kind)
            }
            Some(_) => {
                Err(format!("{name} needs apiVersion {}/v1, not {api_version:?}", native::GROUP))
            }
            None if group == usher_proto::GROUP
                || (group == native::GROUP
                    && !name.contains("Webhook")
                    && closest(name, &names).is_some()) =>
            {
                Err(format!("unknown kind {name:?}; {}", suggest(name, &names)))
            }
            None => Ok(Self::Other),
        }
    }
}
