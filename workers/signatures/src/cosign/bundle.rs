//! The bundle form: a DSSE envelope, and beside it the material to verify it with.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::dsse::{Envelope, EnvelopeJson};
use crate::{Evidence, Rejection, Unsupported};

const FAMILY: &str = "application/vnd.dev.sigstore.bundle";
const VERSIONS: [&str; 4] =
    [".v0.3+json", "+json;version=0.3", "+json;version=0.2", "+json;version=0.1"];
const NOT_A_BUNDLE: Rejection = Rejection::Malformed("not a Sigstore bundle");

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct BundleJson<'a> {
    media_type: String,
    #[serde(borrow)]
    verification_material: Option<&'a RawValue>,
    #[serde(borrow)]
    dsse_envelope: Option<EnvelopeJson<'a>>,
    message_signature: Option<IgnoredAny>,
}

/// What a bundle holds beside its envelope.
pub(super) struct Bundle<'a> {
    pub(super) media_type: String,
    /// The certificate, log entries and timestamps. Only a keyless signer parses them.
    pub(super) material: Option<&'a RawValue>,
}

impl<'a> Bundle<'a> {
    pub(super) fn read(evidence: &'a Evidence) -> Result<(Envelope, Self), Rejection> {
        check_media_type(&evidence.media_type)?;
        let json: BundleJson<'_> =
            serde_json::from_slice(&evidence.content).map_err(|_| NOT_A_BUNDLE)?;
        check_media_type(&json.media_type)?;
        if json.message_signature.is_some() {
            return Err(Unsupported::MessageSignature.into());
        }
        let envelope = json.dsse_envelope.ok_or(Rejection::Malformed("no DSSE envelope"))?;
        let bundle = Self { media_type: json.media_type, material: json.verification_material };
        Ok((envelope.decode()?, bundle))
    }
}

fn check_media_type(media_type: &str) -> Result<(), Rejection> {
    match media_type.strip_prefix(FAMILY) {
        Some(version) if VERSIONS.contains(&version) => Ok(()),
        Some(_) => Err(Unsupported::BundleVersion.into()),
        None => Err(NOT_A_BUNDLE),
    }
}
