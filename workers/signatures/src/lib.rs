//! Decides whether a signature found in a registry vouches for an image. No I/O, and no clock for
//! expiry: the caller fetches the evidence and gives the time.

mod cosign;
mod error;
mod key;
mod notation;
mod rejection;

use std::collections::BTreeMap;
use std::time::SystemTime;

pub use error::{IdentityError, SignerError};
pub use rejection::{Rejection, Unsupported};

/// The way a signature is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Form {
    /// A Sigstore bundle among the image's referrers.
    CosignBundle,
    /// A simple-signing layer under the `.sig` tag.
    CosignLegacy,
    /// A Notary Project envelope among the image's referrers.
    Notation,
}

/// One layer of a signature manifest.
#[derive(Clone, Debug)]
pub struct Evidence {
    pub form: Form,
    pub media_type: String,
    /// The layer's bytes, already checked against the layer's digest.
    pub content: Vec<u8>,
    pub annotations: BTreeMap<String, String>,
}

/// The identity that a keyless certificate must name.
#[derive(Clone, Copy, Debug)]
pub enum Subject<'a> {
    /// The subject itself.
    Exact(&'a str),
    /// A regular expression that must match the whole subject.
    Regex(&'a str),
}

/// A key or an identity whose signatures a policy trusts: one item of the policy's `trust`.
pub struct Signer(SignerKind);

enum SignerKind {
    Key(key::PublicKey),
    Keyless(Box<cosign::Keyless>),
    Notation(notation::Notation),
}

impl Signer {
    /// A signer with this ECDSA, RSA or Ed25519 public key. Transparency-log entries are not
    /// consulted.
    pub fn cosign_key(pem: &str) -> Result<Self, SignerError> {
        key::PublicKey::from_pem(pem).map(|key| Self(SignerKind::Key(key)))
    }

    /// A signer with this identity, as certified and logged by the authorities of a Sigstore
    /// trusted root.
    pub fn cosign_keyless(
        issuer: &str,
        subject: Subject<'_>,
        trusted_root_json: &str,
    ) -> Result<Self, SignerError> {
        let keyless = cosign::Keyless::new(issuer, subject, trusted_root_json)?;
        Ok(Self(SignerKind::Keyless(Box::new(keyless))))
    }

    /// A signer with any of `identities` (`*`, or `x509.subject: C=.., ST=.., O=..`) under the
    /// given roots.
    pub fn notation(certificates_pem: &str, identities: &[String]) -> Result<Self, SignerError> {
        notation::Notation::new(certificates_pem, identities)
            .map(|it| Self(SignerKind::Notation(it)))
    }

    /// Whether this form is worth fetching. A keyless signer never accepts the legacy form, but
    /// reads it so that the denial can name it instead of saying "unsigned".
    pub fn reads(&self, form: Form) -> bool {
        matches!(self.0, SignerKind::Notation(_)) == (form == Form::Notation)
    }

    /// Checks that `evidence` is this signer's signature of `digest` (`sha256:…`), and returns the
    /// time at which the result expires, if it does.
    pub fn verify(
        &self,
        evidence: &Evidence,
        digest: &str,
        now: SystemTime,
    ) -> Result<Option<SystemTime>, Rejection> {
        match (&self.0, evidence.form) {
            (SignerKind::Key(key), Form::CosignBundle) => {
                cosign::bundle::verify(key, evidence, digest).map(|()| None)
            }
            (SignerKind::Key(key), Form::CosignLegacy) => {
                cosign::legacy::verify(key, evidence, digest).map(|()| None)
            }
            (SignerKind::Keyless(keyless), Form::CosignBundle) => {
                keyless.verify(evidence, digest).map(|()| None)
            }
            (SignerKind::Keyless(_), Form::CosignLegacy) => {
                Err(cosign::legacy::refuse_keyless(evidence))
            }
            (SignerKind::Notation(notation), Form::Notation) => {
                notation.verify(evidence, digest, now).map(Some)
            }
            _ => Err(Rejection::OtherTool),
        }
    }
}
