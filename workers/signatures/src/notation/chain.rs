//! The chain from a signing certificate to a trusted root, and Notation's rules for that chain.

use std::time::Duration;

use jiff::Timestamp;
use rustls_pki_types::{CertificateDer, UnixTime};
use webpki::{EndEntityCert, KeyUsage};
use x509_parser::prelude::{FromDer, X509Certificate};

use crate::Rejection::{self, UnfitCertificate, UntrustedCertificate};

/// id-kp-codeSigning, 1.3.6.1.5.5.7.3.3.
const CODE_SIGNING: &[u8] = &[0x2b, 6, 1, 5, 5, 7, 3, 3];
const MALFORMED: Rejection = Rejection::Malformed("bad certificate");
const NOT_FOR_CODE: Rejection =
    UnfitCertificate("its extended key usage is not for code signing alone");
const IS_CA: Rejection = UnfitCertificate("the signer's is a CA certificate");

/// A trusted chain, and the period in which all of it is valid.
pub(super) struct Chain<'a> {
    pub(super) leaf: X509Certificate<'a>,
    pub(super) not_before: Timestamp,
    pub(super) not_after: Timestamp,
}

pub(super) fn parse(der: &[u8]) -> Result<X509Certificate<'_>, Rejection> {
    match X509Certificate::from_der(der) {
        Ok(([], certificate)) => Ok(certificate),
        _ => Err(MALFORMED),
    }
}

impl<'a> Chain<'a> {
    /// Verifies the chain from the leaf to a trusted certificate. An envelope carries its whole
    /// chain, leaf first, so a certificate of `presented` must be in `roots`.
    pub(super) fn anchor(
        presented: &'a [CertificateDer<'a>],
        roots: &[CertificateDer<'_>],
    ) -> Result<Self, Rejection> {
        let trusted = presented.iter().position(|it| roots.contains(it));
        let Some([leaf_der, issuers @ ..]) = trusted.and_then(|end| presented.get(..=end)) else {
            return Err(UntrustedCertificate);
        };
        let leaf = parse(leaf_der)?;
        let authorities = issuers.iter().map(|der| parse(der)).collect::<Result<Vec<_>, _>>()?;
        let mut start = 0;
        let mut end = i64::MAX;
        for validity in authorities.iter().chain([&leaf]).map(|it| it.validity()) {
            start = start.max(validity.not_before.timestamp());
            end = end.min(validity.not_after.timestamp());
        }

        // Parsing also refuses critical extensions that nothing here would honour.
        let end_entity = EndEntityCert::try_from(leaf_der).map_err(|_| MALFORMED)?;
        if let [intermediates @ .., root] = issuers {
            let anchors = [webpki::anchor_from_trusted_cert(root).map_err(|_| MALFORMED)?];
            // Verified as of its start, so that "expired" is said only of a genuine chain.
            let time = UnixTime::since_unix_epoch(Duration::from_secs(start.unsigned_abs()));
            let usage = KeyUsage::required_if_present(CODE_SIGNING);
            let algorithms = webpki::ALL_VERIFICATION_ALGS;
            match end_entity.verify_for_usage(
                algorithms,
                &anchors,
                intermediates,
                time,
                usage,
                None,
                None,
            ) {
                Ok(_) => {}
                Err(webpki::Error::RequiredEkuNotFoundContext(_)) => return Err(NOT_FOR_CODE),
                Err(webpki::Error::CaUsedAsEndEntity) => return Err(IS_CA),
                Err(_) => return Err(UntrustedCertificate),
            }
        }
        for (below, authority) in authorities.iter().enumerate() {
            check_authority(authority, below)?;
        }
        check_leaf(&leaf)?;

        // "No end" is written as the last second of 9999, which is past what a Timestamp holds.
        let time = |second| Timestamp::from_second(second).unwrap_or(Timestamp::MAX);
        Ok(Self { leaf, not_before: time(start), not_after: time(end.max(0)) })
    }
}

/// Checks that a certificate may issue others. webpki reads neither key usage nor a root's
/// constraints, so without this check a trusted self-signed leaf could issue certificates in any
/// name.
fn check_authority(
    certificate: &X509Certificate<'_>,
    authorities_below: usize,
) -> Result<(), Rejection> {
    let constraints = certificate.basic_constraints().map_err(|_| MALFORMED)?;
    let usage = certificate.key_usage().map_err(|_| MALFORMED)?;
    let may_issue = constraints.is_some_and(|it| {
        let depth = it.value.path_len_constraint;
        it.value.ca && depth.is_none_or(|most| authorities_below <= most as usize)
    });
    if !may_issue {
        return Err(UnfitCertificate("an issuer is not a CA, or its path length is exceeded"));
    }
    if !usage.is_some_and(|it| it.critical && it.value.key_cert_sign()) {
        return Err(UnfitCertificate("an issuer needs a critical key usage with keyCertSign"));
    }
    Ok(())
}

/// Checks that a certificate is for signing code, and for nothing else.
fn check_leaf(leaf: &X509Certificate<'_>) -> Result<(), Rejection> {
    if leaf.basic_constraints().map_err(|_| MALFORMED)?.is_some_and(|it| it.value.ca) {
        return Err(IS_CA);
    }
    // Bit 0 is digitalSignature, and bit 1, contentCommitment, is the only other one allowed.
    let usage = leaf.key_usage().map_err(|_| MALFORMED)?;
    if !usage.is_some_and(|it| it.critical && it.value.flags & !0b10 == 0b01) {
        return Err(UnfitCertificate("its key usage must be critical and for signatures alone"));
    }
    if let Some(extension) = leaf.extended_key_usage().map_err(|_| MALFORMED)? {
        let it = extension.value;
        let other = it.any || it.server_auth || it.client_auth || it.email_protection;
        if !it.code_signing || other || it.time_stamping || it.ocsp_signing {
            return Err(NOT_FOR_CODE);
        }
    }
    Ok(())
}
