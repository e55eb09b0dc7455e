//! The Notary Project's rules for a certificate's basic constraints, key usage and extended key
//! usage.

use x509_parser::extensions::ExtendedKeyUsage;
use x509_parser::prelude::X509Certificate;

use super::chain::BAD_CERTIFICATE;
use crate::Rejection::{self, UnfitCertificate};

/// What the leaf of a chain signs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    CodeSigning,
    Timestamping,
}

impl Purpose {
    /// Notation asks this only of a signer's chain, since some public timestamp roots lack it.
    fn needs_critical_key_usage(self) -> bool {
        self == Self::CodeSigning
    }
}

/// Checks that a certificate may issue others. A root is checked too, or a trusted self-signed leaf
/// could issue certificates in any name.
pub(super) fn check_issuer(
    certificate: &X509Certificate<'_>,
    authorities_below: usize,
    purpose: Purpose,
) -> Result<(), Rejection> {
    let constraints = certificate.basic_constraints().map_err(|_| BAD_CERTIFICATE)?;
    let may_issue = constraints.is_some_and(|it| {
        let depth = it.value.path_len_constraint;
        it.value.ca && depth.is_none_or(|most| authorities_below <= most as usize)
    });
    if !may_issue {
        return Err(UnfitCertificate("an issuer is not a CA, or its path length is exceeded"));
    }
    let usage = certificate.key_usage().map_err(|_| BAD_CERTIFICATE)?;
    let usage = usage.filter(|it| it.critical || !purpose.needs_critical_key_usage());
    if !usage.is_some_and(|it| it.value.key_cert_sign()) {
        return Err(UnfitCertificate("an issuer needs a critical key usage with keyCertSign"));
    }
    Ok(())
}

/// Checks that a certificate may sign for `purpose`.
pub(super) fn check_leaf(leaf: &X509Certificate<'_>, purpose: Purpose) -> Result<(), Rejection> {
    if leaf.basic_constraints().map_err(|_| BAD_CERTIFICATE)?.is_some_and(|it| it.value.ca) {
        return Err(UnfitCertificate("the signer's is a CA certificate"));
    }
    let usage = leaf.key_usage().map_err(|_| BAD_CERTIFICATE)?;
    let usage = usage.filter(|it| it.critical || !purpose.needs_critical_key_usage());
    // Bit 0 is digitalSignature, and bit 1, contentCommitment, is the only other one allowed.
    if usage.is_none_or(|it| it.value.flags & !0b10 != 0b01) {
        return Err(UnfitCertificate("its key usage must be critical and for signatures alone"));
    }
    let extended = leaf.extended_key_usage().map_err(|_| BAD_CERTIFICATE)?;
    let fits = match purpose {
        Purpose::CodeSigning => {
            extended.is_none_or(|it| !it.value.time_stamping && !has_forbidden_usage(it.value))
        }
        Purpose::Timestamping => {
            extended.is_some_and(|it| it.critical && is_for_timestamps_alone(it.value))
        }
    };
    fits.then_some(()).ok_or(UnfitCertificate("its extended key usage is for another purpose"))
}

/// Whether there is a usage that neither a signer nor a timestamp authority may have.
fn has_forbidden_usage(usage: &ExtendedKeyUsage<'_>) -> bool {
    usage.any
        || usage.server_auth
        || usage.client_auth
        || usage.email_protection
        || usage.ocsp_signing
}

fn is_for_timestamps_alone(usage: &ExtendedKeyUsage<'_>) -> bool {
    usage.time_stamping
        && !usage.code_signing
        && !has_forbidden_usage(usage)
        && usage.other.is_empty()
}
