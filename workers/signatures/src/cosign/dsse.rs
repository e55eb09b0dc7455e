//! The DSSE envelope around an in-toto statement, which is decoded into a single buffer.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;

use crate::{Evidence, Rejection};

pub(super) const IN_TOTO: &str = "application/vnd.in-toto+json";
const LAYER_TYPE: &str = "application/vnd.dsse.envelope.v1+json";
const NOT_DSSE: Rejection = Rejection::Malformed("not a DSSE envelope");
const BAD_BASE64: Rejection = Rejection::Malformed("bad base64");

/// An envelope as it is written.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct EnvelopeJson<'a> {
    #[serde(borrow)]
    payload: Cow<'a, str>,
    payload_type: String,
    signatures: Vec<SignatureJson>,
}

#[derive(Deserialize)]
struct SignatureJson {
    sig: String,
}

/// An envelope, decoded but not yet verified.
pub(super) struct Envelope {
    /// DSSE's pre-authentication encoding: a short header, and then the payload.
    signed: Vec<u8>,
    header_length: usize,
    signature: Vec<u8>,
}

impl EnvelopeJson<'_> {
    pub(super) fn decode(&self) -> Result<Envelope, Rejection> {
        if self.payload_type != IN_TOTO {
            return Err(Rejection::Malformed("not an in-toto statement"));
        }
        let [signature] = self.signatures.as_slice() else {
            return Err(Rejection::Malformed("an envelope must hold exactly one signature"));
        };
        let signature = BASE64_STANDARD.decode(&signature.sig).map_err(|_| BAD_BASE64)?;

        // Each base64 digit is six bits. Knowing the length first saves a copy of the payload.
        let length = self.payload.trim_end_matches('=').len() * 6 / 8;
        let mut signed = format!("DSSEv1 {} {IN_TOTO} {length} ", IN_TOTO.len()).into_bytes();
        let header_length = signed.len();
        BASE64_STANDARD.decode_vec(&*self.payload, &mut signed).map_err(|_| BAD_BASE64)?;
        Ok(Envelope { signed, header_length, signature })
    }
}

impl Envelope {
    /// The envelope that is the whole content of an `.att` layer.
    pub(super) fn from_layer(evidence: &Evidence) -> Result<Self, Rejection> {
        if evidence.media_type != LAYER_TYPE {
            return Err(NOT_DSSE);
        }
        let json: EnvelopeJson<'_> =
            serde_json::from_slice(&evidence.content).map_err(|_| NOT_DSSE)?;
        json.decode()
    }

    /// The bytes that the signature covers.
    pub(super) fn signed_bytes(&self) -> &[u8] {
        &self.signed
    }

    pub(super) fn signature(&self) -> &[u8] {
        &self.signature
    }

    pub(super) fn payload(&self) -> &[u8] {
        &self.signed[self.header_length..]
    }

    pub(super) fn into_payload(mut self) -> Vec<u8> {
        self.signed.drain(..self.header_length);
        self.signed
    }
}
