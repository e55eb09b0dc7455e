//! An envelope of either format, and its integrity under the certificate that it carries.

use jiff::Timestamp;
use rustls_pki_types::CertificateDer;
use serde::Deserialize;

use super::chain::{self, MAX_CERTIFICATES};
use super::headers::{Headers, Scheme};
use super::{cose, jws};
use crate::key::PublicKey;
use crate::{Evidence, Rejection};

const UNFIT_ALGORITHM: Rejection =
    Rejection::Malformed("the algorithm does not fit the certificate's key");

/// What a JWS or COSE envelope holds, decoded but not checked.
pub(super) struct Parts {
    pub(super) headers: Headers,
    pub(super) payload: Vec<u8>,
    /// The bytes that the signature covers: the headers and the payload, as the format joins them.
    pub(super) signed: Vec<u8>,
    pub(super) signature: Vec<u8>,
    pub(super) certificates: Vec<CertificateDer<'static>>,
    pub(super) timestamp: Option<Vec<u8>>,
}

#[derive(Deserialize)]
struct Payload {
    #[serde(rename = "targetArtifact")]
    target: Descriptor,
}

#[derive(Deserialize)]
struct Descriptor {
    digest: String,
}

/// The content of an envelope, as signed by the holder of its first certificate. Whether that
/// holder is trusted has not been checked.
pub(super) struct Envelope {
    pub(super) certificates: Vec<CertificateDer<'static>>,
    pub(super) digest: String,
    pub(super) scheme: Scheme,
    pub(super) expiry: Option<Timestamp>,
    pub(super) signature: Vec<u8>,
    /// An unverified RFC 3161 token for `signature`.
    pub(super) timestamp: Option<Vec<u8>>,
}

impl Envelope {
    /// Parses the envelope, and verifies its signature under its own first certificate.
    pub(super) fn open(evidence: &Evidence) -> Result<Self, Rejection> {
        let parts = match evidence.media_type.as_str() {
            "application/jose+json" => jws::read(&evidence.content)?,
            "application/cose" => cose::read(&evidence.content)?,
            _ => return Err(Rejection::Malformed("not a JWS or COSE envelope")),
        };
        let scheme = parts.headers.check()?;

        if parts.certificates.len() > MAX_CERTIFICATES {
            return Err(Rejection::Malformed("too many certificates"));
        }
        let leaf = chain::parse(
            parts.certificates.first().ok_or(Rejection::Malformed("no certificate"))?,
        )?;
        let key = PublicKey::from_info(leaf.public_key()).ok_or(UNFIT_ALGORITHM)?;
        let (_, algorithm) = key
            .notation_algorithm()
            .filter(|(name, _)| *name == parts.headers.alg)
            .ok_or(UNFIT_ALGORITHM)?;
        if !key.verifies(algorithm, &parts.signed, &parts.signature) {
            return Err(Rejection::Damaged);
        }

        let payload: Payload = serde_json::from_slice(&parts.payload)
            .map_err(|_| Rejection::Malformed("not a Notation payload"))?;
        Ok(Self {
            certificates: parts.certificates,
            digest: payload.target.digest,
            scheme,
            expiry: parts.headers.expiry,
            signature: parts.signature,
            timestamp: parts.timestamp,
        })
    }
}
