//! Notary Project signatures at the strict level, except revocation, which needs the network.

mod chain;
mod envelope;
mod identity;

use std::time::SystemTime;

use jiff::Timestamp;
use rustls_pki_types::CertificateDer;
use rustls_pki_types::pem::PemObject;

use crate::{Evidence, Rejection, SignerError};
use chain::Chain;
use envelope::Envelope;
use identity::Identities;

/// The root certificates and identities that a policy trusts.
pub(crate) struct Notation {
    roots: Vec<CertificateDer<'static>>,
    identities: Identities,
}

impl Notation {
    pub(crate) fn new(pem: &str, identities: &[String]) -> Result<Self, SignerError> {
        let roots = (CertificateDer::pem_slice_iter(pem.trim().as_bytes())
            .collect::<Result<Vec<_>, _>>()
            .ok())
        .filter(|roots| !roots.is_empty())
        .ok_or(SignerError::NoCertificates)?;
        if let Some(index) = roots.iter().position(|der| chain::parse(der).is_err()) {
            return Err(SignerError::MalformedCertificate { position: index + 1 });
        }
        Ok(Self { roots, identities: Identities::parse(identities)? })
    }

    /// Checks that the envelope is a trusted signature of `digest`, and returns the time at which
    /// the result expires.
    pub(crate) fn verify(
        &self,
        evidence: &Evidence,
        digest: &str,
        now: SystemTime,
    ) -> Result<SystemTime, Rejection> {
        let envelope = Envelope::open(evidence)?;
        let chain = Chain::anchor(&envelope.certificates, &self.roots)?;
        if !self.identities.include(chain.leaf.subject()) {
            return Err(Rejection::WrongIdentity);
        }
        if envelope.digest != digest {
            return Err(Rejection::OtherImage);
        }
        let expiry = envelope.expiry.unwrap_or(Timestamp::MAX);
        let now = Timestamp::try_from(now).unwrap_or(Timestamp::MAX);
        if now >= expiry {
            return Err(Rejection::Expired);
        }
        // The signing time is only the signer's word, so the chain must be valid now.
        if now < chain.not_before {
            return Err(Rejection::CertificateNotYetValid);
        }
        match (now > chain.not_after, envelope.timestamped) {
            (false, _) => Ok(expiry.min(chain.not_after).into()),
            (true, false) => Err(Rejection::CertificateExpired),
            (true, true) => Err(Rejection::CertificateExpiredWithTimestamp),
        }
    }
}
