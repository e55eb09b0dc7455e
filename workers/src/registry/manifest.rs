//! The parts of manifests and indexes that lead to signatures and attestations.

use std::collections::BTreeMap;

use bytes::Bytes;
use serde::Deserialize;
use usher_signatures::{Evidence, Form};

const BUNDLE: &str = "application/vnd.dev.sigstore.bundle";
const LEGACY: &str = "application/vnd.dev.cosign.simplesigning.v1+json";
const DSSE: &str = "application/vnd.dsse.envelope.v1+json";
const NOTATION: &str = "application/vnd.cncf.notary.signature";
/// How the type begins of a referrer that has layers in cosign's legacy form.
const LEGACY_REFERRER: &str = "application/vnd.dev.cosign.artifact.";
/// What a fallback index may say of a signature, in place of its type.
const UNTYPED: [&str; 3] =
    ["", "application/vnd.oci.empty.v1+json", "application/vnd.oci.image.config.v1+json"];
/// cosign's annotations for a predicate's type: on a bundle, and on a legacy layer.
const PREDICATE_ANNOTATIONS: [&str; 2] = ["dev.sigstore.bundle.predicateType", "predicateType"];

/// A manifest or an index.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Manifest {
    artifact_type: String,
    config: Descriptor,
    pub(super) layers: Option<Vec<Descriptor>>,
    pub(super) manifests: Option<Vec<Descriptor>>,
    pub(super) annotations: Annotations,
}

#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Descriptor {
    media_type: String,
    artifact_type: String,
    pub(super) digest: String,
    pub(super) size: i64,
    pub(super) annotations: Annotations,
}

#[derive(Clone, Default, Deserialize, serde::Serialize)]
pub(super) struct Annotations(Option<BTreeMap<String, String>>);

impl Manifest {
    /// What cannot be read holds nothing.
    pub(super) fn read(json: &[u8]) -> Self {
        serde_json::from_slice(json).unwrap_or_default()
    }

    /// The form of one of its layers, if that holds evidence.
    pub(super) fn form_of(&self, layer: &Descriptor) -> Option<Form> {
        match layer.media_type.as_str() {
            LEGACY => Some(Form::CosignLegacy),
            DSSE => Some(Form::CosignLegacyAttestation),
            kind if kind.starts_with(BUNDLE) => Some(Form::CosignBundle),
            _ => (self.artifact_type == NOTATION || self.config.media_type == NOTATION)
                .then_some(Form::Notation),
        }
    }

    /// Roughly the memory that it takes, given the length of its JSON.
    pub(super) fn weight(&self, json_bytes: usize) -> usize {
        let descriptors = self.layers.iter().chain(&self.manifests).flatten();
        let annotations: usize = descriptors.clone().map(|it| it.annotations.weight()).sum();
        json_bytes
            + (1 + descriptors.count()) * size_of::<Self>()
            + annotations
            + self.annotations.weight()
    }
}

impl Descriptor {
    /// Whether a referrer of this type may hold evidence.
    pub(super) fn may_be_evidence(&self) -> bool {
        let kind = self.artifact_type.as_str();
        [BUNDLE, LEGACY_REFERRER].iter().any(|start| kind.starts_with(start))
            || [NOTATION, DSSE].contains(&kind)
            || UNTYPED.contains(&kind)
    }

    pub(super) fn is_larger_than(&self, bytes: usize) -> bool {
        usize::try_from(self.size).is_ok_and(|size| size > bytes)
    }

    /// This layer, with its content.
    pub(super) fn evidence(&self, form: Form, content: Bytes) -> Evidence {
        Evidence {
            form,
            media_type: self.media_type.clone(),
            content: content.into(),
            annotations: self.annotations.0.clone().unwrap_or_default(),
        }
    }
}

impl Annotations {
    /// The predicate type that they name. That is only a hint of where not to look: nothing is
    /// believed on their word.
    pub(super) fn predicate_type(&self) -> Option<&str> {
        let all = self.0.as_ref()?;
        PREDICATE_ANNOTATIONS.iter().find_map(|key| all.get(*key)).map(String::as_str)
    }

    /// The memory of the map, beside its text.
    fn weight(&self) -> usize {
        self.0.as_ref().map_or(0, |all| 512 + 128 * all.len())
    }
}
