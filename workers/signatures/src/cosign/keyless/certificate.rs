//! The chain from a short-lived certificate to a certificate authority of the trusted root.

use std::time::Duration;

use jiff::Timestamp;
use rustls_pki_types::{CertificateDer, UnixTime};
use sigstore_verify::crypto::WEBPKI_VERIFICATION_ALGS;
use sigstore_verify::types::DerCertificate;
use webpki::{EndEntityCert, KeyUsage, VerifiedPath};
use x509_cert::der::{AnyRef, Encode, Tag};

use super::UNREADABLE;
use super::root::Trust;
use crate::{Authority, Rejection};

/// id-kp-codeSigning, 1.3.6.1.5.5.7.3.3.
const CODE_SIGNING: &[u8] = &[0x2b, 6, 1, 5, 5, 7, 3, 3];

/// Checks that the first certificate of `chain` could sign code at `time`, and returns the
/// SubjectPublicKeyInfo of its issuer.
pub(super) fn verify(
    root: &Trust,
    chain: &[&DerCertificate],
    time: Timestamp,
) -> Result<Vec<u8>, Rejection> {
    let trusted: Vec<_> = (root.document.certificate_authorities.iter())
        .filter(|authority| authority.valid_for.is_none_or(|period| period.contains(time)))
        .flat_map(|authority| &authority.cert_chain.certificates)
        .map(|it| CertificateDer::from(it.raw_bytes.as_bytes()))
        .collect();
    let anchors: Vec<_> =
        trusted.iter().filter_map(|it| webpki::anchor_from_trusted_cert(it).ok()).collect();

    let chain: Vec<_> = chain.iter().map(|it| CertificateDer::from(it.as_bytes())).collect();
    let (leaf, intermediates) = chain.split_first().ok_or(UNREADABLE)?;
    let leaf = EndEntityCert::try_from(leaf).map_err(|_| UNREADABLE)?;
    let seconds = u64::try_from(time.as_second()).map_err(|_| Rejection::LoggedBeforeValidity)?;
    let time = UnixTime::since_unix_epoch(Duration::from_secs(seconds));
    let usage = KeyUsage::required(CODE_SIGNING);
    match leaf.verify_for_usage(
        WEBPKI_VERIFICATION_ALGS,
        &anchors,
        intermediates,
        time,
        usage,
        None,
        None,
    ) {
        Ok(path) => issuer_key(&path).ok_or(UNREADABLE),
        Err(webpki::Error::CertExpired { .. }) => Err(Rejection::LoggedAfterExpiry),
        Err(webpki::Error::CertNotValidYet { .. }) => Err(Rejection::LoggedBeforeValidity),
        Err(_) => Err(Rejection::NotInRoot(Authority::Certificate)),
    }
}

fn issuer_key(path: &VerifiedPath<'_>) -> Option<Vec<u8>> {
    if let Some(issuer) = path.intermediate_certificates().next() {
        return Some(issuer.subject_public_key_info().to_vec());
    }
    // An anchor keeps its key without the outer SEQUENCE.
    AnyRef::new(Tag::Sequence, &path.anchor().subject_public_key_info).ok()?.to_der().ok()
}
