//! Evidence signed under a short-lived certificate, checked offline against a trusted root. The
//! certificate is judged at the logged time of signing, so a result does not expire.
//!
//! sigstore-verify checks everything but attestations that are logged in Rekor v1. It would build
//! a tree of their predicates, and it lacks the entry kind `intoto` 0.0.1. For those, `attestation`
//! takes the same steps.

mod annotations;
mod attestation;
mod certificate;
mod identity;
mod library;
mod log_body;
mod log_entry;
mod material;
mod root;
mod sct;

use sigstore_verify::types::{KindVersion, Sha256Hash};

use super::bundle::Bundle;
use super::dsse::Envelope;
use super::statement::Claims;
use crate::{Evidence, Rejection, SignerError, Subject};
use identity::Identity;
use material::Material;
pub use root::SigstoreRoot;

/// The largest statement that the library may parse. `cosign sign` writes a few hundred bytes.
const MAX_SIGNATURE_STATEMENT: usize = 64 << 10;
const UNREADABLE: Rejection = Rejection::Malformed("not a valid keyless signature");

/// A keyless identity, and the root that must vouch for it.
pub(crate) struct Keyless {
    identity: Identity,
    root: SigstoreRoot,
}

impl Keyless {
    pub(crate) fn new(
        issuer: &str,
        subject: Subject<'_>,
        root: &SigstoreRoot,
    ) -> Result<Self, SignerError> {
        Ok(Self { identity: Identity::new(issuer, subject)?, root: root.clone() })
    }

    /// Checks that this identity signed a bundle's envelope.
    pub(super) fn verify_bundle(
        &self,
        bundle: &Bundle<'_>,
        envelope: &Envelope,
        claims: &Claims,
    ) -> Result<(), Rejection> {
        let root = self.root.trust();
        let mut material = Material::from_bundle(bundle)?;
        material.keep_trusted_timestamps(root, envelope.signature())?;
        if let Some(image) = signed_image(envelope, claims) {
            library::verify_envelope(root, &material, envelope, image)?;
        } else if material.is_in_rekor_v2() {
            // Rekor v2 logs an envelope as a plain signature of the envelope's signed bytes.
            library::verify_message(
                root,
                &material,
                envelope.signed_bytes(),
                envelope.signature(),
            )?;
        } else {
            attestation::verify(root, &material, envelope, None)?;
        }
        self.identity.check(&material.certificate)
    }

    /// Checks that this identity made `signature` of a `.sig` layer.
    pub(super) fn verify_legacy(
        &self,
        evidence: &Evidence,
        signature: &[u8],
    ) -> Result<(), Rejection> {
        let root = self.root.trust();
        let mut material = annotations::material(evidence, KindVersion::HashedRekordV001)?;
        material.keep_trusted_timestamps(root, signature)?;
        library::verify_message(root, &material, &evidence.content, signature)?;
        self.identity.check(&material.certificate)
    }

    /// Checks that this identity signed the envelope of an `.att` layer.
    pub(super) fn verify_legacy_attestation(
        &self,
        evidence: &Evidence,
        envelope: &Envelope,
    ) -> Result<(), Rejection> {
        let root = self.root.trust();
        // The kind given here decides nothing: `log_body` reads it from what the log has signed.
        let mut material = annotations::material(evidence, KindVersion::DsseV001)?;
        // In this form, cosign timestamps the whole layer and not the signature.
        material.keep_trusted_timestamps(root, &evidence.content)?;
        attestation::verify(root, &material, envelope, Some(&evidence.content))?;
        self.identity.check(&material.certificate)
    }
}

/// The image that a statement of `cosign sign` names. The signature is verified for that image, so
/// that "another image" is said only of a good signature.
fn signed_image(envelope: &Envelope, claims: &Claims) -> Option<Sha256Hash> {
    if !claims.is_signature() || envelope.payload().len() > MAX_SIGNATURE_STATEMENT {
        return None;
    }
    Sha256Hash::from_hex(claims.digests("sha256").ok()?.first()?).ok()
}
