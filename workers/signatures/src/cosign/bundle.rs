//! The bundle form: a DSSE envelope around an in-toto statement.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::key::PublicKey;
use crate::{Evidence, Rejection, Unsupported};

const FAMILY: &str = "application/vnd.dev.sigstore.bundle";
const VERSIONS: [&str; 4] =
    [".v0.3+json", "+json;version=0.3", "+json;version=0.2", "+json;version=0.1"];
const IN_TOTO: &str = "application/vnd.in-toto+json";
const STATEMENT_TYPES: [&str; 2] =
    ["https://in-toto.io/Statement/v1", "https://in-toto.io/Statement/v0.1"];
const SIGNATURE_PREDICATE: &str = "https://sigstore.dev/cosign/sign/v1";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Bundle {
    media_type: String,
    dsse_envelope: Option<Dsse>,
    message_signature: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Dsse {
    payload: String,
    payload_type: String,
    signatures: Vec<DsseSignature>,
}

#[derive(Deserialize)]
struct DsseSignature {
    sig: String,
}

/// A bundle's envelope, decoded but not yet verified.
pub(super) struct Envelope {
    payload: Vec<u8>,
    signature: Vec<u8>,
}

/// An in-toto statement: the artifacts that it is about, and the type of its claim.
#[derive(Deserialize)]
pub(super) struct Statement {
    #[serde(rename = "_type")]
    kind: String,
    #[serde(rename = "predicateType")]
    predicate_type: String,
    subject: Vec<Resource>,
}

#[derive(Deserialize)]
struct Resource {
    #[serde(default)]
    digest: BTreeMap<String, String>,
}

/// Checks that the bundle is a signature of `digest` by `key`.
pub(crate) fn verify(key: &PublicKey, evidence: &Evidence, digest: &str) -> Result<(), Rejection> {
    let envelope = Envelope::read(evidence)?;
    if !key.verifies_cosign(&envelope.signed_bytes(), &envelope.signature) {
        return Err(Rejection::WrongKey);
    }
    envelope.statement()?.signs(digest)
}

fn check_media_type(media_type: &str) -> Result<(), Rejection> {
    match media_type.strip_prefix(FAMILY) {
        Some(version) if VERSIONS.contains(&version) => Ok(()),
        Some(_) => Err(Unsupported::BundleVersion.into()),
        None => Err(Rejection::Malformed("not a Sigstore bundle")),
    }
}

impl Envelope {
    pub(super) fn read(evidence: &Evidence) -> Result<Self, Rejection> {
        check_media_type(&evidence.media_type)?;
        let bundle: Bundle = serde_json::from_slice(&evidence.content)
            .map_err(|_| Rejection::Malformed("not a Sigstore bundle"))?;
        check_media_type(&bundle.media_type)?;
        if bundle.message_signature.is_some() {
            return Err(Unsupported::MessageSignature.into());
        }
        let dsse = bundle.dsse_envelope.ok_or(Rejection::Malformed("no DSSE envelope"))?;
        if dsse.payload_type != IN_TOTO {
            return Err(Rejection::Malformed("not an in-toto statement"));
        }
        let [signature] = dsse.signatures.as_slice() else {
            return Err(Rejection::Malformed("a bundle must hold exactly one signature"));
        };
        let decode = |text: &str| {
            BASE64_STANDARD.decode(text).map_err(|_| Rejection::Malformed("bad base64"))
        };
        Ok(Self { payload: decode(&dsse.payload)?, signature: decode(&signature.sig)? })
    }

    /// The bytes that the signature covers: DSSE's pre-authentication encoding.
    pub(super) fn signed_bytes(&self) -> Vec<u8> {
        let head = format!("DSSEv1 {} {IN_TOTO} {} ", IN_TOTO.len(), self.payload.len());
        [head.as_bytes(), &self.payload].concat()
    }

    pub(super) fn statement(&self) -> Result<Statement, Rejection> {
        (serde_json::from_slice::<Statement>(&self.payload).ok())
            .filter(|statement| STATEMENT_TYPES.contains(&statement.kind.as_str()))
            .ok_or(Rejection::Malformed("not an in-toto statement"))
    }
}

impl Statement {
    /// The hex digests by `algorithm` of everything that the statement is about.
    pub(super) fn digests(&self, algorithm: &str) -> impl Iterator<Item = &str> {
        self.subject.iter().filter_map(move |it| it.digest.get(algorithm)).map(String::as_str)
    }

    /// Checks that the statement is a signature of `digest`, and not an attestation.
    pub(super) fn signs(&self, digest: &str) -> Result<(), Rejection> {
        // A scan report that says "vulnerable" is signed too, and is no approval.
        if self.predicate_type != SIGNATURE_PREDICATE {
            return Err(Rejection::Attestation);
        }
        match digest.split_once(':') {
            Some((algorithm, hex)) if self.digests(algorithm).any(|it| it == hex) => Ok(()),
            _ => Err(Rejection::OtherImage),
        }
    }
}
