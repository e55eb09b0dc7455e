//! The chain from a certificate to a trusted root. As the Notary Project requires, no extensions
//! are evaluated but those in `usage`.

use std::collections::VecDeque;

use jiff::Timestamp;
use rustls_pki_types::CertificateDer;
use x509_parser::prelude::{FromDer, X509Certificate};

use super::der::{Reader, SEQUENCE};
use super::usage::{self, Purpose};
use crate::Rejection::{self, UntrustedCertificate};

pub(super) const BAD_CERTIFICATE: Rejection = Rejection::Malformed("bad certificate");
/// How many certificates an envelope or a timestamp may carry. Each pair may cost a signature
/// check.
pub(super) const MAX_CERTIFICATES: usize = 8;

/// A span of time that includes both its ends.
#[derive(Clone, Copy)]
pub(super) struct Period {
    pub(super) start: Timestamp,
    pub(super) end: Timestamp,
}

impl Period {
    /// The period in which `certificate` is valid.
    pub(super) fn of(certificate: &X509Certificate<'_>) -> Self {
        // "No end" is written as the last second of 9999, which is past what a Timestamp holds.
        let time = |second| Timestamp::from_second(second).unwrap_or(Timestamp::MAX);
        let validity = certificate.validity();
        Self {
            start: time(validity.not_before.timestamp()),
            end: time(validity.not_after.timestamp()),
        }
    }

    pub(super) fn contains(self, time: Timestamp) -> bool {
        (self.start..=self.end).contains(&time)
    }

    fn overlap(self, other: Self) -> Self {
        Self { start: self.start.max(other.start), end: self.end.min(other.end) }
    }
}

/// A trusted chain, and the period in which all of it is valid.
pub(super) struct Chain<'a> {
    pub(super) leaf: X509Certificate<'a>,
    pub(super) validity: Period,
}

pub(super) fn parse(der: &[u8]) -> Result<X509Certificate<'_>, Rejection> {
    match X509Certificate::from_der(der) {
        Ok(([], certificate)) => Ok(certificate),
        _ => Err(BAD_CERTIFICATE),
    }
}

impl<'a> Chain<'a> {
    /// Verifies a signer's chain. An envelope carries its whole chain, leaf first, so a certificate
    /// of `presented` must be in `roots`.
    pub(super) fn of_signer(
        presented: &'a [CertificateDer<'a>],
        roots: &[CertificateDer<'_>],
    ) -> Result<Self, Rejection> {
        let trusted = presented.iter().position(|it| roots.contains(it));
        let Some([leaf, issuers @ ..]) = trusted.and_then(|end| presented.get(..=end)) else {
            return Err(UntrustedCertificate);
        };
        let issuers = issuers.iter().map(|der| parse(der)).collect::<Result<Vec<_>, _>>()?;
        Self::build(parse(leaf)?, &issuers, roots, Purpose::CodeSigning)
    }

    /// Verifies a chain from `leaf`, through any of `candidates`, to one of them that is in
    /// `roots`.
    pub(super) fn build(
        leaf: X509Certificate<'a>,
        candidates: &[X509Certificate<'_>],
        roots: &[CertificateDer<'_>],
        purpose: Purpose,
    ) -> Result<Self, Rejection> {
        let issuers = find_issuers(&leaf, candidates, roots).ok_or(UntrustedCertificate)?;
        for (authorities_below, issuer) in issuers.iter().enumerate() {
            usage::check_issuer(issuer, authorities_below, purpose)?;
        }
        usage::check_leaf(&leaf, purpose)?;
        let validity = issuers.into_iter().map(Period::of).fold(Period::of(&leaf), Period::overlap);
        Ok(Self { leaf, validity })
    }
}

/// The shortest list of `candidates` in which the first has signed `leaf`, each other has signed
/// the one before, and the last is in `roots`. It is empty if `leaf` itself is in `roots`.
fn find_issuers<'c, 'd>(
    leaf: &X509Certificate<'_>,
    candidates: &'c [X509Certificate<'d>],
    roots: &[CertificateDer<'_>],
) -> Option<Vec<&'c X509Certificate<'d>>> {
    let mut unused: Vec<_> = candidates.iter().collect();
    let mut paths = VecDeque::from([Vec::new()]);
    while let Some(path) = paths.pop_front() {
        let last = path.last().copied().unwrap_or(leaf);
        if roots.iter().any(|root| root.as_ref() == last.as_raw()) {
            return Some(path);
        }
        // Each candidate is used once, so certificates that sign each other cannot make a loop.
        for issuer in unused.extract_if(.., |candidate| has_signed(candidate, last)) {
            paths.push_back([path.as_slice(), &[issuer]].concat());
        }
    }
    None
}

fn has_signed(issuer: &X509Certificate<'_>, certificate: &X509Certificate<'_>) -> bool {
    if issuer.subject().as_raw() != certificate.issuer().as_raw() {
        return false;
    }
    let key = issuer.public_key();
    let key_algorithm = algorithm_at(key.raw, 0);
    let signature_algorithm = algorithm_at(certificate.as_raw(), 1);
    let signed = certificate.tbs_certificate.as_ref();
    // Only webpki's table of algorithms is used. Its rules for chains are those of TLS.
    (webpki::ALL_VERIFICATION_ALGS.iter())
        .filter(|it| key_algorithm == Some(it.public_key_alg_id().as_ref()))
        .filter(|it| signature_algorithm == Some(it.signature_alg_id().as_ref()))
        .any(|it| {
            it.verify_signature(
                &key.subject_public_key.data,
                signed,
                &certificate.signature_value.data,
            )
            .is_ok()
        })
}

/// The content of the AlgorithmIdentifier at `position` in a SEQUENCE.
fn algorithm_at(der: &[u8], position: usize) -> Option<&[u8]> {
    Some(Reader::new(der).enter(SEQUENCE)?.nth(position)?.content)
}
