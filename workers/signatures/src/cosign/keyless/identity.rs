//! The issuer and the subject that a keyless certificate must name.

use regex::Regex;
use sigstore_verify::crypto::parse_certificate_info;
use sigstore_verify::types::DerCertificate;
use x509_parser::asn1_rs::{Any, Oid, oid};
use x509_parser::prelude::{FromDer, GeneralName, X509Certificate};

use super::UNREADABLE;
use crate::{Rejection, SignerError, Subject};

/// The type of the `otherName` in which Fulcio writes a username.
const USERNAME: Oid<'static> = oid!(1.3.6.1.4.1.57264.1.7);

pub(super) struct Identity {
    issuer: String,
    subject: Pattern,
}

enum Pattern {
    Exact(String),
    Regex {
        whole: Regex,
        /// The regex as cosign would apply it, without anchors. It only words the refusal.
        anywhere: Regex,
    },
}

impl Identity {
    pub(super) fn new(issuer: &str, subject: Subject<'_>) -> Result<Self, SignerError> {
        let (Subject::Exact(text) | Subject::Regex(text)) = subject;
        if issuer.is_empty() || text.is_empty() {
            return Err(SignerError::EmptyIssuerOrSubject);
        }
        let compile = |pattern: &str| {
            Regex::new(pattern).map_err(|error| SignerError::InvalidSubjectRegex(error.to_string()))
        };
        let subject = match subject {
            Subject::Exact(text) => Pattern::Exact(text.into()),
            Subject::Regex(pattern) => {
                // Compiled alone first, or `a)|(b` would break out of the anchors.
                let anywhere = compile(pattern)?;
                Pattern::Regex { whole: compile(&format!(r"\A(?:{pattern})\z"))?, anywhere }
            }
        };
        Ok(Self { issuer: issuer.into(), subject })
    }

    /// Checks that a verified certificate names this identity.
    pub(super) fn check(&self, certificate: &DerCertificate) -> Result<(), Rejection> {
        let info = parse_certificate_info(certificate).map_err(|_| UNREADABLE)?;
        if info.issuer.as_ref() != Some(&self.issuer) {
            return Err(Rejection::WrongIssuer);
        }
        let subject = (info.identity.map(|it| it.as_str().to_owned()))
            .or_else(|| username(certificate))
            .ok_or(Rejection::WrongIdentity)?;
        match &self.subject {
            Pattern::Exact(text) if *text == subject => Ok(()),
            Pattern::Regex { whole, .. } if whole.is_match(&subject) => Ok(()),
            Pattern::Regex { anywhere, .. } if anywhere.is_match(&subject) => {
                Err(Rejection::PartlyMatchedIdentity)
            }
            _ => Err(Rejection::WrongIdentity),
        }
    }
}

/// The certificate's username identity. The library reads only email addresses and URIs.
fn username(certificate: &DerCertificate) -> Option<String> {
    let (_, certificate) = X509Certificate::from_der(certificate.as_bytes()).ok()?;
    let names = &certificate.subject_alternative_name().ok()??.value.general_names;
    let tagged = names.iter().find_map(|name| match name {
        GeneralName::OtherName(kind, value) if *kind == USERNAME => Some(*value),
        _ => None,
    })?;
    let (_, tagged) = Any::from_der(tagged).ok()?;
    String::from_der(tagged.data).ok().map(|(_, name)| name)
}
