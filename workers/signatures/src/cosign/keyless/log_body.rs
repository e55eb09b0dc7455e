//! What a Rekor v1 entry says was logged, in each kind of entry that holds an attestation.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::value::RawValue;
use sigstore_verify::crypto::sha256;
use sigstore_verify::types::{DerCertificate, PemContent, SignatureBytes};

use crate::cosign::dsse::Envelope;
use crate::{Rejection, Unsupported};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Body<'a> {
    kind: String,
    api_version: String,
    #[serde(borrow)]
    spec: &'a RawValue,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Dsse {
    payload_hash: Hash,
    signatures: [DsseSignature; 1],
}

#[derive(Deserialize)]
struct DsseSignature {
    signature: SignatureBytes,
    verifier: PemContent,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct InTotoV1 {
    content: InTotoV1Content,
    public_key: PemContent,
}

#[derive(Deserialize)]
struct InTotoV1Content {
    /// The hash of the whole envelope. This kind of entry holds the signature in no other way.
    hash: Hash,
}

#[derive(Deserialize)]
struct InTotoV2 {
    content: InTotoV2Content,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct InTotoV2Content {
    payload_hash: Hash,
    envelope: InTotoV2Envelope,
}

#[derive(Deserialize)]
struct InTotoV2Envelope {
    signatures: [InTotoV2Signature; 1],
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct InTotoV2Signature {
    /// The signature, which is still in base64 after one decoding.
    sig: SignatureBytes,
    public_key: PemContent,
}

#[derive(Deserialize)]
struct Hash {
    algorithm: String,
    value: String,
}

impl Hash {
    fn is_of(&self, bytes: &[u8]) -> bool {
        self.algorithm == "sha256" && self.value == sha256(bytes).to_hex()
    }
}

/// Checks that the entry's `body` records this payload, this signature and this certificate.
pub(super) fn check(
    body: &[u8],
    envelope: &Envelope,
    layer: Option<&[u8]>,
    certificate: &DerCertificate,
) -> Result<(), Rejection> {
    let body: Body<'_> = parse(body)?;
    let spec = body.spec.get().as_bytes();
    let is_signer = |pem: &PemContent| {
        let logged = str::from_utf8(pem.as_bytes()).map(DerCertificate::from_pem);
        matches!(logged, Ok(Ok(logged)) if logged == *certificate)
    };
    let matches = match (body.kind.as_str(), body.api_version.as_str()) {
        ("dsse", "0.0.1") => {
            let Dsse { payload_hash, signatures: [logged] } = parse(spec)?;
            is_signer(&logged.verifier)
                && logged.signature.as_bytes() == envelope.signature()
                && payload_hash.is_of(envelope.payload())
        }
        ("intoto", "0.0.1") => {
            let InTotoV1 { content, public_key } = parse(spec)?;
            is_signer(&public_key) && layer.is_some_and(|it| content.hash.is_of(it))
        }
        ("intoto", "0.0.2") => {
            let InTotoV2 { content } = parse(spec)?;
            let [logged] = &content.envelope.signatures;
            is_signer(&logged.public_key)
                && logged.sig.as_bytes() == BASE64_STANDARD.encode(envelope.signature()).as_bytes()
                && content.payload_hash.is_of(envelope.payload())
        }
        _ => return Err(Unsupported::LogEntryKind.into()),
    };
    matches.then_some(()).ok_or(Rejection::OtherLogEntry)
}

fn parse<'a, T: Deserialize<'a>>(json: &'a [u8]) -> Result<T, Rejection> {
    serde_json::from_slice(json).map_err(|_| Rejection::Unlogged)
}
