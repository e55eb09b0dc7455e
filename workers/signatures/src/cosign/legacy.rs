//! The simple-signing form: a JSON payload, with its signature in an annotation.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;

use crate::{Evidence, Rejection};

const MEDIA_TYPE: &str = "application/vnd.dev.cosign.simplesigning.v1+json";
const PAYLOAD_TYPE: &str = "cosign container image signature";
const SIGNATURE: &str = "dev.cosignproject.cosign/signature";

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

/// The layer's signature, which covers its whole content.
pub(super) fn signature(evidence: &Evidence) -> Result<Vec<u8>, Rejection> {
    if evidence.media_type != MEDIA_TYPE {
        return Err(Rejection::Malformed("not a simple-signing layer"));
    }
    (evidence.annotations.get(SIGNATURE))
        .and_then(|text| BASE64_STANDARD.decode(text).ok())
        .ok_or(Rejection::Malformed("no base64 signature annotation"))
}

/// Checks that the layer's content names the image `digest`.
pub(super) fn check_image(evidence: &Evidence, digest: &str) -> Result<(), Rejection> {
    let payload = (serde_json::from_slice::<Payload>(&evidence.content).ok())
        .filter(|payload| payload.critical.kind == PAYLOAD_TYPE)
        .ok_or(Rejection::Malformed("not a cosign image payload"))?;
    if payload.critical.image.digest != digest {
        return Err(Rejection::OtherImage);
    }
    Ok(())
}
