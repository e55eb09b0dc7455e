//! Decides whether a signature or an attestation found in a registry vouches for an image. No I/O,
//! and no clock for expiry: the caller fetches the evidence and gives the time.

mod cosign;
mod error;
mod key;
mod notation;
mod rejection;

use std::collections::BTreeMap;
use std::time::SystemTime;

pub use cosign::SigstoreRoot;
pub use error::{IdentityError, SignerError};
pub use rejection::{Authority, Rejection, Unsupported};

/// The way a signature or an attestation is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Form {
    /// A Sigstore bundle among the image's referrers.
    CosignBundle,
    /// A simple-signing layer under the `.sig` tag.
    CosignLegacy,
    /// A DSSE layer under the `.att` tag.
    CosignLegacyAttestation,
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

/// The roots and identities that a Notation signer is trusted under.
#[derive(Clone, Copy, Debug, Default)]
pub struct NotationTrust<'a> {
    /// The roots for the scheme `notary.x509`, as PEM.
    pub certificates: Option<&'a str>,
    /// The roots for the scheme `notary.x509.signingAuthority`, as PEM.
    pub signing_authorities: Option<&'a str>,
    /// The roots of timestamp authorities, as PEM.
    pub timestamp_authorities: Option<&'a str>,
    /// Whether a `notary.x509` signature needs a timestamp even before its certificates expire.
    /// This is Notation's `verifyTimestamp`: `always` if true, and `afterCertExpiry` if false.
    pub requires_timestamp: bool,
    /// The trusted subjects: `*` alone, or each `x509.subject: C=.., ST=.., O=..`.
    pub identities: &'a [String],
}

/// A verified in-toto statement.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Statement {
    pub predicate_type: String,
    /// The whole statement: a JSON object in which no top-level key is repeated.
    pub json: Vec<u8>,
}

/// A key or an identity whose signatures a policy trusts: one item of the policy's `trust`.
pub struct Signer(Tool);

enum Tool {
    Cosign(cosign::Cosign),
    Notation(notation::Notation),
}

impl Signer {
    /// A signer with this ECDSA, RSA or Ed25519 public key. Transparency-log entries are not
    /// consulted.
    pub fn cosign_key(pem: &str) -> Result<Self, SignerError> {
        let key = key::PublicKey::from_pem(pem)?;
        Ok(Self(Tool::Cosign(cosign::Cosign::Key(key))))
    }

    /// A signer with this identity, as certified and logged by the authorities of `root`.
    pub fn cosign_keyless(
        issuer: &str,
        subject: Subject<'_>,
        root: &SigstoreRoot,
    ) -> Result<Self, SignerError> {
        let keyless = cosign::Keyless::new(issuer, subject, root)?;
        Ok(Self(Tool::Cosign(cosign::Cosign::Keyless(keyless))))
    }

    /// A signer with any of the identities of `trust`, which needs `certificates` or
    /// `signing_authorities`.
    pub fn notation(trust: &NotationTrust<'_>) -> Result<Self, SignerError> {
        notation::Notation::new(trust).map(|it| Self(Tool::Notation(it)))
    }

    /// Whether this signer's tool writes this form.
    pub fn reads(&self, form: Form) -> bool {
        matches!(self.0, Tool::Notation(_)) == (form == Form::Notation)
    }

    /// Checks that `evidence` is this signer's signature of `digest` (`sha256:…`), and returns the
    /// time at which the result expires, if it does. An attestation is never a signature.
    pub fn verify(
        &self,
        evidence: &Evidence,
        digest: &str,
        now: SystemTime,
    ) -> Result<Option<SystemTime>, Rejection> {
        match (&self.0, evidence.form) {
            (Tool::Cosign(cosign), Form::CosignBundle) => {
                cosign.verify_bundle(evidence, digest).map(|()| None)
            }
            (Tool::Cosign(cosign), Form::CosignLegacy) => {
                cosign.verify_legacy(evidence, digest).map(|()| None)
            }
            (Tool::Cosign(_), Form::CosignLegacyAttestation) => Err(Rejection::Attestation),
            (Tool::Notation(notation), Form::Notation) => notation.verify(evidence, digest, now),
            _ => Err(Rejection::OtherTool),
        }
    }

    /// The statement of an attestation that this signer made about `digest`, whatever its
    /// predicate type. The result does not expire.
    pub fn attested(&self, evidence: &Evidence, digest: &str) -> Result<Statement, Rejection> {
        match &self.0 {
            _ if !self.reads(evidence.form) => Err(Rejection::OtherTool),
            Tool::Cosign(cosign) => cosign.attested(evidence, digest),
            Tool::Notation(_) => Err(Rejection::NotAttestation),
        }
    }
}

/// The predicate type that unverified evidence claims, or `None` if it holds no statement. Anyone
/// who can push may have written it. Finding it decodes and scans the whole statement.
pub fn claimed_predicate_type(evidence: &Evidence) -> Option<String> {
    cosign::claimed_predicate_type(evidence)
}
