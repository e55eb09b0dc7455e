//! Notary Project signatures at the strict level, except revocation, which needs the network.

mod chain;
mod cose;
mod der;
mod envelope;
mod headers;
mod identity;
mod jws;
mod timestamp;
mod token;
mod usage;

use std::time::SystemTime;

use jiff::Timestamp;
use rustls_pki_types::CertificateDer;
use rustls_pki_types::pem::PemObject;

use crate::{Evidence, NotationTrust, Rejection, SignerError};
use chain::{Chain, Period};
use envelope::Envelope;
use headers::Scheme;
use identity::Identities;

/// The trusted certificates for one purpose. Empty if the policy gives none.
type Store = Vec<CertificateDer<'static>>;

/// The root certificates and identities that a policy trusts.
pub(crate) struct Notation {
    certificates: Store,
    signing_authorities: Store,
    timestamp_authorities: Store,
    requires_timestamp: bool,
    identities: Identities,
}

impl Notation {
    pub(crate) fn new(trust: &NotationTrust<'_>) -> Result<Self, SignerError> {
        if trust.certificates.is_none() && trust.signing_authorities.is_none() {
            return Err(SignerError::NoRoots);
        }
        if trust.requires_timestamp && trust.timestamp_authorities.is_none() {
            return Err(SignerError::NoTimestampAuthorities);
        }
        let named = |store, pem| {
            read_store(pem)
                .map_err(|reason| SignerError::InvalidStore { store, reason: reason.into() })
        };
        Ok(Self {
            certificates: read_store(trust.certificates)?,
            signing_authorities: named("signing authorities", trust.signing_authorities)?,
            timestamp_authorities: named("timestamp authorities", trust.timestamp_authorities)?,
            requires_timestamp: trust.requires_timestamp,
            identities: Identities::parse(trust.identities)?,
        })
    }

    /// Checks that the envelope is a trusted signature of `digest`, and returns the time at which
    /// the result expires, if it does.
    pub(crate) fn verify(
        &self,
        evidence: &Evidence,
        digest: &str,
        now: SystemTime,
    ) -> Result<Option<SystemTime>, Rejection> {
        let envelope = Envelope::open(evidence)?;
        let roots = match envelope.scheme {
            Scheme::X509 => &self.certificates,
            Scheme::SigningAuthority { .. } if self.signing_authorities.is_empty() => {
                return Err(Rejection::NoSigningAuthority);
            }
            Scheme::SigningAuthority { .. } => &self.signing_authorities,
        };
        let chain = Chain::of_signer(&envelope.certificates, roots)?;
        if !self.identities.include(chain.leaf.subject()) {
            return Err(Rejection::WrongIdentity);
        }
        if envelope.digest != digest {
            return Err(Rejection::OtherImage);
        }
        let now = Timestamp::try_from(now).unwrap_or(Timestamp::MAX);
        if envelope.expiry.is_some_and(|expiry| now >= expiry) {
            return Err(Rejection::Expired);
        }
        let chain_expiry = match envelope.scheme {
            Scheme::X509 => self.check_time(&envelope, chain.validity, now)?,
            Scheme::SigningAuthority { signed_at } if chain.validity.contains(signed_at) => None,
            Scheme::SigningAuthority { .. } => return Err(Rejection::SignedOutsideValidity),
        };
        let expiry = envelope.expiry.into_iter().chain(chain_expiry).min();
        // A time that the system cannot represent is one that its clock will not reach.
        Ok(expiry.and_then(|it| SystemTime::try_from(it).ok()))
    }

    /// Checks that a `notary.x509` chain is valid now, or was when the signature was timestamped:
    /// the signing time is only the signer's word. Returns the time at which that stops holding.
    fn check_time(
        &self,
        envelope: &Envelope,
        validity: Period,
        now: Timestamp,
    ) -> Result<Option<Timestamp>, Rejection> {
        if self.requires_timestamp {
            return self.check_timestamp(envelope, validity).map(|()| None);
        }
        if now < validity.start {
            return Err(Rejection::CertificateNotYetValid);
        }
        match self.check_timestamp(envelope, validity) {
            Ok(()) => Ok(None),
            Err(_) if now <= validity.end => Ok(Some(validity.end)),
            Err(Rejection::NoTimestamp) => Err(Rejection::CertificateExpired),
            Err(rejection) => Err(rejection),
        }
    }

    /// Checks that a trusted authority timestamped the signature within `validity`.
    fn check_timestamp(&self, envelope: &Envelope, validity: Period) -> Result<(), Rejection> {
        let token = envelope.timestamp.as_ref().ok_or(Rejection::NoTimestamp)?;
        if self.timestamp_authorities.is_empty() {
            return Err(Rejection::CertificateExpiredWithTimestamp);
        }
        let stamped = timestamp::verify(token, &envelope.signature, &self.timestamp_authorities)?;
        if !validity.contains(stamped.start) || !validity.contains(stamped.end) {
            return Err(Rejection::SignedOutsideValidity);
        }
        Ok(())
    }
}

fn read_store(pem: Option<&str>) -> Result<Store, SignerError> {
    let Some(pem) = pem else { return Ok(Store::new()) };
    let store =
        (CertificateDer::pem_slice_iter(pem.trim().as_bytes()).collect::<Result<Store, _>>().ok())
            .filter(|store| !store.is_empty())
            .ok_or(SignerError::NoCertificates)?;
    match store.iter().position(|der| chain::parse(der).is_err()) {
        Some(index) => Err(SignerError::MalformedCertificate { position: index + 1 }),
        None => Ok(store),
    }
}
