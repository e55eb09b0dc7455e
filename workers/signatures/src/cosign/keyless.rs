//! Bundles signed under a short-lived certificate, checked offline against a trusted root.

use regex::Regex;
use sigstore_verify::trust_root::TrustedRoot;
use sigstore_verify::types::{Bundle, Sha256Hash, SignatureContent};
use sigstore_verify::{Error, VerificationPolicy, Verifier};

use super::bundle::Envelope;
use crate::{Evidence, Rejection, SignerError, Subject, Unsupported};

const UNREADABLE: Rejection = Rejection::Malformed("not a valid keyless bundle");

/// A keyless identity, and the verifier for its trusted root.
pub(crate) struct Keyless {
    issuer: String,
    subject: Regex,
    verifier: Verifier,
}

impl Keyless {
    pub(crate) fn new(issuer: &str, subject: Subject<'_>, root: &str) -> Result<Self, SignerError> {
        let (Subject::Exact(text) | Subject::Regex(text)) = subject;
        if issuer.is_empty() || text.is_empty() {
            return Err(SignerError::EmptyIssuerOrSubject);
        }
        let compile = |pattern: &str| {
            Regex::new(pattern).map_err(|error| SignerError::InvalidSubjectRegex(error.to_string()))
        };
        let pattern = match subject {
            Subject::Exact(text) => regex::escape(text),
            // Compiled alone first, or `a)|(b` would break out of the anchors.
            Subject::Regex(pattern) => compile(pattern)?.to_string(),
        };
        let subject = compile(&format!(r"\A(?:{pattern})\z"))?;
        let root = TrustedRoot::from_json(root)
            .map_err(|error| SignerError::InvalidTrustedRoot(error.to_string()))?;
        if root.certificate_authorities.is_empty()
            || root.tlogs.is_empty()
            || root.ctlogs.is_empty()
        {
            return Err(SignerError::IncompleteTrustedRoot);
        }
        let verifier = Verifier::new(&root)
            .map_err(|error| SignerError::UnusableTrustedRoot(error.to_string()))?;
        Ok(Self { issuer: issuer.into(), subject, verifier })
    }

    /// Checks that the bundle is this identity's signature of `digest`. The certificate is checked
    /// at the logged time of signing, so the result does not expire.
    pub(crate) fn verify(&self, evidence: &Evidence, digest: &str) -> Result<(), Rejection> {
        let envelope = Envelope::read(evidence)?;
        let statement = envelope.statement()?;
        let bundle = (str::from_utf8(&evidence.content).ok())
            .and_then(|json| Bundle::from_json(json).ok())
            .ok_or(UNREADABLE)?;
        // Two parsers read the bundle: what one verifies must be what the other believes.
        if !matches!(&bundle.content, SignatureContent::DsseEnvelope(it) if it.pae() == envelope.signed_bytes())
        {
            return Err(UNREADABLE);
        }
        if bundle.signing_certificate().is_none() {
            return Err(Rejection::NotKeyless);
        }
        if bundle.verification_material.tlog_entries.is_empty() {
            return Err(Rejection::Unlogged);
        }

        // Verified for the digest it names, so that "another image" is said only of a good signature.
        let named = statement.digests("sha256").next().ok_or(Unsupported::KeylessDigest)?;
        let named = Sha256Hash::from_hex(named).map_err(|_| UNREADABLE)?;
        let signed = self
            .verifier
            .verify(named, &bundle, &VerificationPolicy::any_identity())
            .map_err(rejection_for)?;
        if signed.issuer() != Some(&self.issuer) {
            return Err(Rejection::WrongIssuer);
        }
        if !signed.identity().is_some_and(|it| self.subject.is_match(it.as_str())) {
            return Err(Rejection::WrongIdentity);
        }
        statement.signs(digest)
    }
}

fn rejection_for(error: Error) -> Rejection {
    match error {
        Error::SignatureInvalid { .. } => Rejection::Damaged,
        Error::Certificate(_) => Rejection::UntrustedCertificate,
        Error::TransparencyLog(_) | Error::Timestamp(_) => Rejection::Unlogged,
        _ => UNREADABLE,
    }
}
