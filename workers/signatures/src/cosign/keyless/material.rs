//! The certificate, log entries and timestamps of a signature.

use jiff::Timestamp;
use sigstore_verify::tsa::{self, verify_timestamp_for_authority};
use sigstore_verify::types::bundle::{VerificationMaterial, VerificationMaterialContent};
use sigstore_verify::types::{
    self, DerCertificate, KindVersion, MediaType, SignatureBytes, SignatureContent,
    TransparencyLogEntry,
};

use super::UNREADABLE;
use super::root::Trust;
use crate::cosign::bundle::Bundle;
use crate::{Authority, Rejection};

/// The library buffers the material as a tree, many times its size. It is usually about 10 KB.
const MAX_BYTES: usize = 4 << 20;
/// How many log entries, and how many timestamps, are looked at. Each costs a signature check.
const MAX_WITNESSES: usize = 8;

/// Unverified material that has a certificate and at least one log entry.
pub(super) struct Material {
    version: MediaType,
    parts: VerificationMaterial,
    pub(super) certificate: DerCertificate,
    /// The times of the timestamps that `keep_trusted_timestamps` has verified.
    pub(super) stamped_times: Vec<Timestamp>,
}

impl Material {
    pub(super) fn from_bundle(bundle: &Bundle<'_>) -> Result<Self, Rejection> {
        let json = bundle.material.filter(|it| it.get().len() <= MAX_BYTES).ok_or(UNREADABLE)?;
        let parts = serde_json::from_str(json.get()).map_err(|_| UNREADABLE)?;
        Self::new(bundle.media_type.parse().map_err(|_| UNREADABLE)?, parts)
    }

    pub(super) fn new(
        version: MediaType,
        mut parts: VerificationMaterial,
    ) -> Result<Self, Rejection> {
        let certificate = chain_of(&parts).first().copied().ok_or(Rejection::NotKeyless)?.clone();
        if parts.tlog_entries.is_empty() {
            return Err(Rejection::Unlogged);
        }
        parts.tlog_entries.truncate(MAX_WITNESSES);
        parts.timestamp_verification_data.rfc3161_timestamps.truncate(MAX_WITNESSES);
        Ok(Self { version, parts, certificate, stamped_times: Vec::new() })
    }

    /// Drops each timestamp that is not of `stamped` by an authority of `root`, and fails if that
    /// leaves no time of signing. Nothing signs the list, so anyone could have dropped them.
    pub(super) fn keep_trusted_timestamps(
        &mut self,
        root: &Trust,
        stamped: &[u8],
    ) -> Result<(), Rejection> {
        let timestamps = &mut self.parts.timestamp_verification_data.rfc3161_timestamps;
        if timestamps.is_empty() {
            return Ok(());
        }
        let stamped = SignatureBytes::from_bytes(stamped);
        let authorities = root.document.tsa_authorities();
        let mut cause = Rejection::NotInRoot(Authority::Timestamp);
        timestamps.retain(|timestamp| {
            for authority in &authorities {
                match verify_timestamp_for_authority(
                    &timestamp.signed_timestamp,
                    &stamped,
                    authority,
                ) {
                    Ok(time) => {
                        self.stamped_times.push(time);
                        return true;
                    }
                    // Another authority made it, or this one did outside the period in the root.
                    Err(
                        tsa::Error::SignatureInvalid(_)
                        | tsa::Error::TimestampOutsideValidity { .. },
                    ) => {}
                    Err(_) => cause = Rejection::Unlogged,
                }
            }
            false
        });
        let log_gives_time = self.log_entries().iter().any(|it| it.inclusion_promise.is_some());
        if self.stamped_times.is_empty() && !log_gives_time {
            return Err(cause);
        }
        Ok(())
    }

    /// The signing certificate, and then any issuers that came with it.
    pub(super) fn chain(&self) -> Vec<&DerCertificate> {
        chain_of(&self.parts)
    }

    pub(super) fn log_entries(&self) -> &[TransparencyLogEntry] {
        &self.parts.tlog_entries
    }

    pub(super) fn is_in_rekor_v2(&self) -> bool {
        self.log_entries().iter().all(|it| it.kind_version == KindVersion::HashedRekordV002)
    }

    /// The library's bundle of this material and `content`.
    pub(super) fn bundle(&self, content: SignatureContent) -> types::Bundle {
        types::Bundle::new(self.version, self.parts.clone(), content)
    }
}

fn chain_of(parts: &VerificationMaterial) -> Vec<&DerCertificate> {
    match &parts.content {
        VerificationMaterialContent::Certificate(only) => vec![&only.raw_bytes],
        VerificationMaterialContent::X509CertificateChain { certificates } => {
            certificates.iter().map(|it| &it.raw_bytes).collect()
        }
        _ => Vec::new(),
    }
}
