//! The COSE format of an envelope.

use coset::cbor::Value;
use coset::iana::{self, EnumI64, HeaderParameter};
use coset::{
    Algorithm, AsCborValue, CborSerializable, ContentType, CoseSign1, Header, Label,
    RegisteredLabelWithPrivate, TaggedCborSerializable,
};
use jiff::Timestamp;
use rustls_pki_types::CertificateDer;
use serde::de::IgnoredAny;

use super::envelope::Parts;
use super::headers::{
    AUTHENTIC_SIGNING_TIME, BAD_HEADERS, EXPIRY, Headers, PLUGIN, SCHEME, SIGNING_TIME,
};
use crate::{Rejection, Unsupported};

const TIMESTAMP: &str = "io.cncf.notary.timestampSignature";
/// CBOR's tag for seconds since 1970.
const EPOCH_TIME: u64 = 1;
/// An envelope is parsed into a tree many times its size. With a timestamp, it is about 10 KB.
const MAX_BYTES: usize = 256 << 10;
const NOT_COSE: Rejection = Rejection::Malformed("not a COSE envelope");

pub(super) fn read(content: &[u8]) -> Result<Parts, Rejection> {
    if content.len() > MAX_BYTES {
        return Err(Rejection::Malformed("the COSE envelope is too large"));
    }
    let message = parse(content).ok_or(NOT_COSE)?;
    let timestamp = field(&message.unprotected, TIMESTAMP);
    Ok(Parts {
        headers: headers(&message.protected.header)?,
        signed: message.tbs_data(&[]),
        certificates: certificates(&message.unprotected).ok_or(NOT_COSE)?,
        timestamp: timestamp.map(|it| it.as_bytes().cloned().unwrap_or_default()),
        payload: message.payload.ok_or(NOT_COSE)?,
        signature: message.signature,
    })
}

fn parse(content: &[u8]) -> Option<CoseSign1> {
    let Value::Tag(CoseSign1::TAG, message) = Value::from_slice(content).ok()? else { return None };
    let [protected, unprotected, ..] = message.as_array()?.as_slice() else { return None };
    let protected = Value::from_slice(protected.as_bytes()?).ok()?;
    // coset follows countersignatures within countersignatures to any depth, so a small envelope
    // could overflow the stack. Notation writes none.
    let countersignature = Value::from(HeaderParameter::CounterSignature.to_i64());
    let mut fields = protected.as_map()?.iter().chain(unprotected.as_map()?);
    if fields.any(|(label, _)| *label == countersignature) {
        return None;
    }
    CoseSign1::from_cbor_value(*message).ok()
}

fn headers(header: &Header) -> Result<Headers, Rejection> {
    let crit = header.crit.iter().map(|label| match label {
        RegisteredLabelWithPrivate::Text(name) => Ok(name.clone()),
        _ => Err(Unsupported::CriticalHeader),
    });
    let Some(ContentType::Text(cty)) = &header.content_type else { return Err(BAD_HEADERS) };
    let time = |name| field(header, name).map(|it| epoch_time(it).ok_or(BAD_HEADERS)).transpose();
    Ok(Headers {
        alg: header.alg.as_ref().and_then(name_in_jws).ok_or(BAD_HEADERS)?.into(),
        cty: cty.clone(),
        crit: crit.collect::<Result<_, _>>()?,
        scheme: field(header, SCHEME).and_then(Value::as_text).ok_or(BAD_HEADERS)?.into(),
        signing_time: time(SIGNING_TIME)?,
        authentic_signing_time: time(AUTHENTIC_SIGNING_TIME)?,
        expiry: time(EXPIRY)?,
        plugin: field(header, PLUGIN).map(|_| IgnoredAny),
    })
}

fn certificates(header: &Header) -> Option<Vec<CertificateDer<'static>>> {
    let x5chain = Label::Int(HeaderParameter::X5Chain.to_i64());
    let (_, chain) = header.rest.iter().find(|(label, _)| *label == x5chain)?;
    chain.as_array()?.iter().map(|it| Some(it.as_bytes()?.clone().into())).collect()
}

fn field<'a>(header: &'a Header, name: &str) -> Option<&'a Value> {
    let is_named = |label: &Label| matches!(label, Label::Text(text) if text == name);
    header.rest.iter().find(|(label, _)| is_named(label)).map(|(_, value)| value)
}

fn epoch_time(value: &Value) -> Option<Timestamp> {
    let (EPOCH_TIME, seconds) = value.as_tag()? else { return None };
    Timestamp::from_second(seconds.as_integer()?.try_into().ok()?).ok()
}

fn name_in_jws(algorithm: &Algorithm) -> Option<&'static str> {
    let Algorithm::Assigned(algorithm) = algorithm else { return None };
    match algorithm {
        iana::Algorithm::ES256 => Some("ES256"),
        iana::Algorithm::ES384 => Some("ES384"),
        iana::Algorithm::ES512 => Some("ES512"),
        iana::Algorithm::PS256 => Some("PS256"),
        iana::Algorithm::PS384 => Some("PS384"),
        iana::Algorithm::PS512 => Some("PS512"),
        _ => None,
    }
}
