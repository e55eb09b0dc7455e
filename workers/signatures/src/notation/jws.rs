//! The JWS format of an envelope.

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::envelope::Parts;
use super::headers::BAD_HEADERS;
use crate::Rejection;

const NOT_JWS: Rejection = Rejection::Malformed("not a JWS envelope");

#[derive(Deserialize)]
struct Jws {
    protected: String,
    payload: String,
    signature: String,
    header: Unprotected,
}

#[derive(Deserialize)]
struct Unprotected {
    x5c: Vec<String>,
    #[serde(rename = "io.cncf.notary.timestampSignature")]
    timestamp: Option<Box<RawValue>>,
}

pub(super) fn read(content: &[u8]) -> Result<Parts, Rejection> {
    let jws: Jws = serde_json::from_slice(content).map_err(|_| NOT_JWS)?;
    let decode = |text: &str| BASE64_URL_SAFE_NO_PAD.decode(text).map_err(|_| NOT_JWS);
    let certificates = (jws.header.x5c.iter())
        .map(|text| BASE64_STANDARD.decode(text).map(Into::into).map_err(|_| NOT_JWS))
        .collect::<Result<_, _>>()?;
    Ok(Parts {
        headers: serde_json::from_slice(&decode(&jws.protected)?).map_err(|_| BAD_HEADERS)?,
        payload: decode(&jws.payload)?,
        signed: format!("{}.{}", jws.protected, jws.payload).into_bytes(),
        signature: decode(&jws.signature)?,
        certificates,
        // An unreadable timestamp becomes an empty token, which fails only where one is needed.
        timestamp: jws.header.timestamp.map(|json| decode_token(&json).unwrap_or_default()),
    })
}

fn decode_token(json: &RawValue) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(String::deserialize(json).ok()?).ok()
}
