//! Verification by sigstore-verify, and its errors as rejections. It is asked to accept any
//! identity, which is checked afterwards.

use sigstore_verify::types::bundle::MessageSignature;
use sigstore_verify::types::{
    Artifact, Bundle, DsseEnvelope, DsseSignature, KeyId, PayloadBytes, Sha256Hash, SignatureBytes,
    SignatureContent,
};
use sigstore_verify::{CertificateError, Error, TransparencyLogError, VerificationPolicy};

use super::UNREADABLE;
use super::material::Material;
use super::root::Trust;
use crate::cosign::dsse::{Envelope, IN_TOTO};
use crate::{Authority, Rejection};

/// Checks that the material vouches for an envelope about `image`.
pub(super) fn verify_envelope(
    root: &Trust,
    material: &Material,
    envelope: &Envelope,
    image: Sha256Hash,
) -> Result<(), Rejection> {
    let signature =
        DsseSignature::new(SignatureBytes::from_bytes(envelope.signature()), KeyId::default());
    let envelope =
        DsseEnvelope::new(IN_TOTO, PayloadBytes::from_bytes(envelope.payload()), signature);
    verify(root, &material.bundle(SignatureContent::DsseEnvelope(envelope)), image.into())
}

/// Checks that the material vouches for `signature` of `message`.
pub(super) fn verify_message(
    root: &Trust,
    material: &Material,
    message: &[u8],
    signature: &[u8],
) -> Result<(), Rejection> {
    verify(root, &message_bundle(material, signature), message.into())
}

/// Checks that the material has the parts that its version of the bundle format requires, and that
/// each inclusion proof ends at the root hash of its checkpoint.
pub(super) fn check_structure(material: &Material, signature: &[u8]) -> Result<(), Rejection> {
    sigstore_verify::bundle::validate_bundle(&message_bundle(material, signature))
        .map_err(|_| UNREADABLE)
}

fn message_bundle(material: &Material, signature: &[u8]) -> Bundle {
    let signature = MessageSignature::new(SignatureBytes::from_bytes(signature));
    material.bundle(SignatureContent::MessageSignature(signature))
}

fn verify(root: &Trust, bundle: &Bundle, artifact: Artifact<'_>) -> Result<(), Rejection> {
    let mut policy = VerificationPolicy::any_identity();
    if !root.requires_sct() {
        policy = policy.skip_sct();
    }
    root.verifier.verify(artifact, bundle, &policy).map(drop).map_err(rejection_for)
}

fn rejection_for(error: Error) -> Rejection {
    match error {
        Error::SignatureInvalid { .. } => Rejection::Damaged,
        Error::Certificate(error) => match error {
            CertificateError::ChainInvalid(_) | CertificateError::NoValidAuthority { .. } => {
                Rejection::NotInRoot(Authority::Certificate)
            }
            CertificateError::NotYetValid { .. } => Rejection::LoggedBeforeValidity,
            CertificateError::Expired { .. } => Rejection::LoggedAfterExpiry,
            CertificateError::SctMissing => Rejection::NoSct,
            CertificateError::Sct(_) => Rejection::NotInRoot(Authority::CertificateLog),
            _ => UNREADABLE,
        },
        Error::TransparencyLog(error) => match error {
            TransparencyLogError::UnknownLog { .. }
            | TransparencyLogError::LogKeyNotValidAt { .. } => {
                Rejection::NotInRoot(Authority::TransparencyLog)
            }
            TransparencyLogError::EntryMismatch(_) => Rejection::OtherLogEntry,
            _ => Rejection::Unlogged,
        },
        Error::Timestamp(_) => Rejection::Unlogged,
        _ => UNREADABLE,
    }
}
