//! cosign's signatures and attestations, in bundles and in the legacy forms, by key or keyless.

mod bundle;
mod dsse;
mod keyless;
mod legacy;
mod statement;

pub(crate) use keyless::Keyless;
pub use keyless::SigstoreRoot;

use crate::key::PublicKey;
use crate::{Evidence, Form, Rejection, Statement};
use bundle::Bundle;
use dsse::Envelope;
use statement::Claims;

/// A key or a keyless identity that a policy trusts.
pub(crate) enum Cosign {
    Key(PublicKey),
    Keyless(Keyless),
}

impl Cosign {
    /// Checks that the bundle is this signer's signature of `digest`.
    pub(crate) fn verify_bundle(&self, evidence: &Evidence, digest: &str) -> Result<(), Rejection> {
        let (_, claims) = self.open(evidence)?;
        // A scan report that says "vulnerable" is signed too, and is no approval.
        if !claims.is_signature() {
            return Err(Rejection::Attestation);
        }
        claims.check_image(digest)
    }

    /// Checks that the `.sig` layer is this signer's signature of `digest`.
    pub(crate) fn verify_legacy(&self, evidence: &Evidence, digest: &str) -> Result<(), Rejection> {
        let signature = legacy::signature(evidence)?;
        match self {
            Self::Key(key) => check_key(key, &evidence.content, &signature)?,
            Self::Keyless(keyless) => keyless.verify_legacy(evidence, &signature)?,
        }
        legacy::check_image(evidence, digest)
    }

    /// The statement that this signer made about `digest`.
    pub(crate) fn attested(
        &self,
        evidence: &Evidence,
        digest: &str,
    ) -> Result<Statement, Rejection> {
        let (envelope, claims) = self.open(evidence)?;
        claims.check_image(digest)?;
        Ok(Statement { predicate_type: claims.predicate_type, json: envelope.into_payload() })
    }

    /// The evidence's envelope and what its statement claims, if this signer signed it.
    fn open(&self, evidence: &Evidence) -> Result<(Envelope, Claims), Rejection> {
        let (envelope, bundle) = read(evidence)?;
        let claims = match self {
            Self::Key(key) => {
                check_key(key, envelope.signed_bytes(), envelope.signature())?;
                Claims::read(envelope.payload())?
            }
            Self::Keyless(keyless) => {
                let claims = Claims::read(envelope.payload())?;
                match bundle {
                    Some(bundle) => keyless.verify_bundle(&bundle, &envelope, &claims)?,
                    None => keyless.verify_legacy_attestation(evidence, &envelope)?,
                }
                claims
            }
        };
        Ok((envelope, claims))
    }
}

pub(crate) fn claimed_predicate_type(evidence: &Evidence) -> Option<String> {
    let (envelope, _) = read(evidence).ok()?;
    Some(Claims::read(envelope.payload()).ok()?.predicate_type)
}

/// The evidence's envelope, and the bundle around it if there is one.
fn read(evidence: &Evidence) -> Result<(Envelope, Option<Bundle<'_>>), Rejection> {
    match evidence.form {
        Form::CosignBundle => {
            Bundle::read(evidence).map(|(envelope, bundle)| (envelope, Some(bundle)))
        }
        Form::CosignLegacyAttestation => Ok((Envelope::from_layer(evidence)?, None)),
        Form::CosignLegacy | Form::Notation => Err(Rejection::NotAttestation),
    }
}

fn check_key(key: &PublicKey, message: &[u8], signature: &[u8]) -> Result<(), Rejection> {
    key.verifies_cosign(message, signature).then_some(()).ok_or(Rejection::WrongKey)
}
