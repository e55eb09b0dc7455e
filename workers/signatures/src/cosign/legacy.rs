//! The simple-signing form: a JSON payload, with its signature in an annotation.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;

use crate::key::PublicKey;
use crate::{Evidence, Rejection, Unsupported};

const MEDIA_TYPE: &str = "application/vnd.dev.cosign.simplesigning.v1+json";
const PAYLOAD_TYPE: &str = "cosign container image signature";
const SIGNATURE: &str = "dev.cosignproject.cosign/signature";
const CERTIFICATE: &str = "dev.sigstore.cosign/certificate";

#[derive(Deserialize)]
struct Payload {
    #[serde(alias = "Critical")]
    critical: Critical,
}

#[derive(Deserialize)]
struct Critical {
    #[serde(alias = "Image")]
    image: Image,
    #[serde(rename = "type", alias = "Type")]
    kind: String,
}

#[derive(Deserialize)]
struct Image {
    // Early versions of cosign, and the example in its specification, capitalise the keys.
    #[serde(rename = "docker-manifest-digest", alias = "Docker-manifest-digest")]
    digest: String,
}

/// Checks that the layer is a signature of `digest` by `key`.
pub(crate) fn verify(key: &PublicKey, evidence: &Evidence, digest: &str) -> Result<(), Rejection> {
    if evidence.media_type != MEDIA_TYPE {
        return Err(Rejection::Malformed("not a simple-signing layer"));
    }
    let signature = (evidence.annotations.get(SIGNATURE))
        .and_then(|text| BASE64_STANDARD.decode(text).ok())
        .ok_or(Rejection::Malformed("no base64 signature annotation"))?;
    if !key.verifies_cosign(&evidence.content, &signature) {
        return Err(Rejection::WrongKey);
    }
    let payload = (serde_json::from_slice::<Payload>(&evidence.content).ok())
        .filter(|payload| payload.critical.kind == PAYLOAD_TYPE)
        .ok_or(Rejection::Malformed("not a cosign image payload"))?;
    if payload.critical.image.digest != digest {
        return Err(Rejection::OtherImage);
    }
    Ok(())
}

/// The reason why a keyless signer rejects this evidence in the legacy form.
pub(crate) fn refuse_keyless(evidence: &Evidence) -> Rejection {
    match evidence.annotations.get(CERTIFICATE) {
        Some(pem) if !pem.is_empty() => Unsupported::LegacyKeyless.into(),
        _ => Rejection::NotKeyless,
    }
}
