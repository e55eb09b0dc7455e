//! `x509.decode`, which gives a certificate or a signing request with the fields that Go has for it.

mod extensions;
mod names;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use usher_eval::{
    json::Document,
    value::{Val, time::Time},
};
use x509_parser::{
    num_bigint::BigUint,
    oid_registry::Oid,
    prelude::{
        ASN1Time, FromDer, ParsedCriAttribute, Pem, SubjectPublicKeyInfo, X509Certificate,
        X509CertificationRequest,
    },
    public_key::PublicKey,
};

use super::{documents::import, failure};
use crate::{
    library::{Function, conversions::text_operand, function},
    runtime::{Context, ValResult},
};

pub(in crate::library) static FUNCTIONS: &[Function] =
    &[function("x509.decode", &["(string) -> dyn"], decode)];

/// The largest certificate, since writing out its numbers takes time in the square of their length.
const MAX_DER_BYTES: usize = 64 << 10;
const WORK_PER_BYTE: usize = 40;
/// Go's number for RSA.
const RSA: u8 = 1;

/// Why a text is not decoded.
#[derive(Debug, thiserror::Error)]
enum DecodeError {
    #[error("failed to decode PEM block")]
    NoPem,
    #[error("PEM block neither contains a CERTIFICATE or CERTIFICATE REQUEST")]
    OtherLabel,
    #[error("x509: the PEM block is larger than 64 KiB")]
    TooLarge,
    #[error("x509: malformed certificate")]
    Malformed,
    #[error("certificate should use rsa algorithm")]
    NotRsa,
}

fn decode<'a>(cx: &mut Context<'a>, args: &[Val<'a>]) -> ValResult<'a> {
    let text = text_operand(cx, args)?;
    cx.meter.work(5000 + text.len().min(MAX_DER_BYTES) * WORK_PER_BYTE)?;
    let document = first_block(text)
        .and_then(|fields| Document::from_value(&fields).or(Err(DecodeError::Malformed)));
    match document {
        Ok(document) => import(cx, document.root().0),
        Err(error) => Err(failure(cx, "{}", &error.to_string())),
    }
}

fn first_block(text: &str) -> Result<Value, DecodeError> {
    let block = Pem::iter_from_buffer(text.as_bytes()).next().and_then(Result::ok);
    let block = block.ok_or(DecodeError::NoPem)?;
    // The parser keeps only the first word of a label.
    let header = text.lines().find(|line| line.starts_with("-----BEGIN ")).unwrap_or_default();
    match header.trim_end() {
        _ if block.contents.len() > MAX_DER_BYTES => Err(DecodeError::TooLarge),
        "-----BEGIN CERTIFICATE-----" => certificate(&block.contents),
        "-----BEGIN CERTIFICATE REQUEST-----" => request(&block.contents),
        _ => Err(DecodeError::OtherLabel),
    }
}

fn certificate(der: &[u8]) -> Result<Value, DecodeError> {
    let Ok(([], certificate)) = X509Certificate::from_der(der) else {
        return Err(DecodeError::Malformed);
    };
    // Kyverno keeps the serial number's last 64 bits.
    let serial = certificate.serial.iter_u64_digits().next().unwrap_or(0) as i64;
    let fields = json!({
        "Raw": base64(der),
        "RawTBSCertificate": base64(certificate.tbs_certificate.as_ref()),
        "RawSubjectPublicKeyInfo": base64(certificate.public_key().raw),
        "RawSubject": base64(certificate.subject().as_raw()),
        "RawIssuer": base64(certificate.issuer().as_raw()),
        "Signature": base64(&certificate.signature_value.data),
        "PublicKeyAlgorithm": RSA,
        "PublicKey": rsa_key(certificate.public_key())?,
        "SerialNumber": serial,
        "Issuer": names::distinguished(certificate.issuer()),
        "NotBefore": time_text(certificate.validity().not_before),
        "NotAfter": time_text(certificate.validity().not_after),
    });
    extensions::of_certificate(fields, certificate.extensions())
}

fn request(der: &[u8]) -> Result<Value, DecodeError> {
    let Ok(([], request)) = X509CertificationRequest::from_der(der) else {
        return Err(DecodeError::Malformed);
    };
    let info = &request.certification_request_info;
    let fields = json!({
        "Raw": base64(der),
        "RawTBSCertificateRequest": base64(info.raw),
        "RawSubjectPublicKeyInfo": base64(info.subject_pki.raw),
        "RawSubject": base64(info.subject.as_raw()),
        "Version": info.version.0,
        "Signature": base64(&request.signature_value.data),
        "SignatureAlgorithm": signature_algorithm(&request.signature_algorithm.algorithm),
        "PublicKeyAlgorithm": RSA,
        "PublicKey": rsa_key(&info.subject_pki)?,
        "Subject": names::distinguished(&info.subject),
    });
    let requested = info.iter_attributes().flat_map(|it| match it.parsed_attribute() {
        ParsedCriAttribute::ExtensionRequest(request) => request.extensions.clone(),
        _ => Vec::new(),
    });
    extensions::of_request(fields, &Vec::from_iter(requested))
}

fn rsa_key(info: &SubjectPublicKeyInfo<'_>) -> Result<Value, DecodeError> {
    let Ok(PublicKey::RSA(key)) = info.parsed() else { return Err(DecodeError::NotRsa) };
    let exponent = key.try_exponent().or(Err(DecodeError::Malformed))?;
    Ok(json!({"N": BigUint::from_bytes_be(key.modulus).to_string(), "E": exponent}))
}

/// Go's number for a PKCS #1 signature algorithm, or 0.
fn signature_algorithm(id: &Oid<'_>) -> u8 {
    match arcs(id)[..] {
        [1, 2, 840, 113_549, 1, 1, 4] => 2,
        [1, 2, 840, 113_549, 1, 1, 5] => 3,
        [1, 2, 840, 113_549, 1, 1, 11] => 4,
        [1, 2, 840, 113_549, 1, 1, 12] => 5,
        [1, 2, 840, 113_549, 1, 1, 13] => 6,
        _ => 0,
    }
}

fn time_text(time: ASN1Time) -> Option<String> {
    Some(Time::from_nanos(i128::from(time.timestamp()) * 1_000_000_000)?.to_string())
}

/// The numbers of an object identifier.
fn arcs(id: &Oid<'_>) -> Vec<u64> {
    id.iter().into_iter().flatten().collect()
}

fn base64(bytes: &[u8]) -> String {
    BASE64_STANDARD.encode(bytes)
}

/// `object` with these fields added as null. Go writes a list that has no items as null.
fn with_nulls(mut object: Value, fields: &[&str]) -> Value {
    fields.iter().for_each(|field| object[field] = Value::Null);
    object
}

/// Adds an item to a list, which may still be null.
fn push(list: &mut Value, item: impl Into<Value>) {
    match list {
        Value::Array(items) => items.push(item.into()),
        _ => *list = Value::Array(vec![item.into()]),
    }
}
