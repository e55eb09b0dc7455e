//! The signed certificate timestamp: a log's promise to publish a certificate (RFC 6962).

use jiff::Timestamp;
use sigstore_verify::crypto::sha256;
use sigstore_verify::types::{Sha256Hash, SignatureBytes};
use x509_cert::TbsCertificate;
use x509_cert::der::{Decode, Encode};
use x509_parser::extensions::{ParsedExtension, SignedCertificateTimestamp};
use x509_parser::oid_registry::OID_CT_LIST_SCT;
use x509_parser::prelude::X509Certificate;

use super::UNREADABLE;
use super::root::Trust;
use crate::{Authority, Rejection};

/// Version 1, and the signature type `certificate_timestamp`.
const PREAMBLE: [u8; 2] = [0, 0];
/// The entry type `precert_entry`.
const PRECERTIFICATE: [u8; 2] = [0, 1];

/// Checks that `leaf` has an SCT from a certificate-transparency log of `root`.
pub(super) fn verify(
    root: &Trust,
    leaf: &X509Certificate<'_>,
    issuer_key: &[u8],
) -> Result<(), Rejection> {
    let extension = leaf.get_extension_unique(&OID_CT_LIST_SCT).map_err(|_| UNREADABLE)?;
    let ParsedExtension::SCT(list) = extension.ok_or(Rejection::NoSct)?.parsed_extension() else {
        return Err(UNREADABLE);
    };
    let entry = log_entry(leaf, issuer_key).ok_or(UNREADABLE)?;
    (list.iter().find_map(|sct| check(root, sct, &entry)))
        .ok_or(Rejection::NotInRoot(Authority::CertificateLog))
}

/// What the log was given: the hash of the issuer's key, and the certificate before it had an SCT.
fn log_entry(leaf: &X509Certificate<'_>, issuer_key: &[u8]) -> Option<Vec<u8>> {
    let mut unsigned = TbsCertificate::from_der(leaf.tbs_certificate.as_ref()).ok()?;
    unsigned.extensions.as_mut()?.retain(|it| it.extn_id.as_bytes() != OID_CT_LIST_SCT.as_bytes());
    let unsigned = unsigned.to_der().ok()?;
    let [0, length @ ..] = u32::try_from(unsigned.len()).ok()?.to_be_bytes() else { return None };
    Some([&PRECERTIFICATE, sha256(issuer_key).as_slice(), &length, &unsigned].concat())
}

/// `Some` if a log of `root` signed `sct` for `entry`.
fn check(root: &Trust, sct: &SignedCertificateTimestamp<'_>, entry: &[u8]) -> Option<()> {
    let extensions = sct.extensions.0;
    let extensions_length = u16::try_from(extensions.len()).ok()?.to_be_bytes();
    let signed =
        [&PREAMBLE[..], &sct.timestamp.to_be_bytes(), entry, &extensions_length, extensions]
            .concat();
    let log = Sha256Hash::new(*sct.id.key_id);
    let time = Timestamp::from_millisecond(sct.timestamp.try_into().ok()?).ok()?;
    let signature = SignatureBytes::from_bytes(sct.signature.data);
    root.ct_keys
        .iter()
        .find_map(|keys| keys.verify_with_key_id_at(&log, time, &signed, &signature).ok())
}
