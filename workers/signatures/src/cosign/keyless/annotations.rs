//! The annotations in which a legacy layer carries its certificate, log entry and timestamp.

use jiff::Timestamp;
use rustls_pki_types::CertificateDer;
use rustls_pki_types::pem::PemObject;
use serde::Deserialize;
use sigstore_verify::types::bundle::{
    InclusionPromise, LogId, Rfc3161Timestamp, VerificationMaterial, VerificationMaterialContent,
    X509Certificate,
};
use sigstore_verify::types::{
    CanonicalizedBody, DerCertificate, KindVersion, LogIndex, LogKeyId, MediaType, Sha256Hash,
    SignedTimestamp, TimestampToken, TransparencyLogEntry,
};

use super::UNREADABLE;
use super::material::Material;
use crate::{Evidence, Rejection};

const CERTIFICATE: &str = "dev.sigstore.cosign/certificate";
const CHAIN: &str = "dev.sigstore.cosign/chain";
const LOG_ENTRY: &str = "dev.sigstore.cosign/bundle";
const TIMESTAMP: &str = "dev.sigstore.cosign/rfc3161timestamp";

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct LogAnnotation {
    signed_entry_timestamp: SignedTimestamp,
    payload: LogPayload,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct LogPayload {
    body: CanonicalizedBody,
    integrated_time: i64,
    log_index: u64,
    #[serde(rename = "logID")]
    log_id: String,
}

#[derive(Deserialize)]
struct TimestampAnnotation {
    #[serde(rename = "SignedRFC3161Timestamp")]
    token: TimestampToken,
}

/// The material of a legacy layer. It is that of a version 0.1 bundle: the log has promised to
/// include the entry, and has given no proof.
pub(super) fn material(evidence: &Evidence, kind: KindVersion) -> Result<Material, Rejection> {
    let annotation = |name: &str| evidence.annotations.get(name).filter(|it| !it.is_empty());
    let mut certificates = read_pem(annotation(CERTIFICATE).ok_or(Rejection::NotKeyless)?)?;
    if certificates.is_empty() {
        return Err(UNREADABLE);
    }
    if let Some(chain) = annotation(CHAIN) {
        certificates.extend(read_pem(chain)?);
    }
    let mut parts = VerificationMaterial::new(VerificationMaterialContent::X509CertificateChain {
        certificates,
    });
    if let Some(json) = annotation(LOG_ENTRY) {
        parts.tlog_entries.push(read_log_entry(json, kind).ok_or(UNREADABLE)?);
    }
    if let Some(json) = annotation(TIMESTAMP) {
        let json: TimestampAnnotation = serde_json::from_str(json).map_err(|_| UNREADABLE)?;
        parts.timestamp_verification_data.rfc3161_timestamps =
            vec![Rfc3161Timestamp::new(json.token)];
    }
    Material::new(MediaType::Bundle0_1, parts)
}

fn read_pem(pem: &str) -> Result<Vec<X509Certificate>, Rejection> {
    CertificateDer::pem_slice_iter(pem.as_bytes())
        .map(|der| {
            Ok(X509Certificate::new(DerCertificate::from_bytes(&der.map_err(|_| UNREADABLE)?)))
        })
        .collect()
}

fn read_log_entry(json: &str, kind: KindVersion) -> Option<TransparencyLogEntry> {
    let LogAnnotation { signed_entry_timestamp, payload } = serde_json::from_str(json).ok()?;
    let index = LogIndex::new(payload.log_index).ok()?;
    let log = LogKeyId::from_bytes(Sha256Hash::from_hex(&payload.log_id).ok()?.as_slice());
    let entry = TransparencyLogEntry::new(index, LogId::new(log), kind, payload.body)
        .with_integrated_time(Timestamp::from_second(payload.integrated_time).ok()?)
        .with_inclusion_promise(InclusionPromise::new(signed_entry_timestamp));
    Some(entry)
}
