//! Trusted identities: attributes that the signing certificate's subject must have.

use x509_parser::prelude::X509Name;

use crate::{IdentityError, SignerError};

const ATTRIBUTES: [(&str, &str); 10] = [
    ("C", "2.5.4.6"),
    ("ST", "2.5.4.8"),
    ("S", "2.5.4.8"),
    ("O", "2.5.4.10"),
    ("OU", "2.5.4.11"),
    ("CN", "2.5.4.3"),
    ("L", "2.5.4.7"),
    ("STREET", "2.5.4.9"),
    ("POSTALCODE", "2.5.4.17"),
    ("SERIALNUMBER", "2.5.4.5"),
];
const REQUIRED: [&str; 3] = ["C", "ST", "O"];

/// A distinguished name: each attribute's dotted OID and its value.
type Name = Vec<(&'static str, String)>;

/// The certificate subjects that a policy trusts.
pub(super) enum Identities {
    Any,
    OneOf(Vec<Name>),
}

impl Identities {
    pub(super) fn parse(identities: &[String]) -> Result<Self, SignerError> {
        match identities {
            [] => Err(SignerError::NoIdentities),
            [only] if only == "*" => Ok(Self::Any),
            _ if identities.iter().any(|it| it == "*") => Err(SignerError::WildcardAmongIdentities),
            _ => (identities.iter())
                .map(|text| {
                    parse_name(text).map_err(|reason| SignerError::InvalidIdentity {
                        identity: text.clone(),
                        reason,
                    })
                })
                .collect::<Result<_, _>>()
                .map(Self::OneOf),
        }
    }

    /// Whether `subject` has all the attributes of some trusted identity.
    pub(super) fn include(&self, subject: &X509Name<'_>) -> bool {
        // A subject with two values for an attribute is ambiguous, and matches neither.
        let has = |(oid, wanted): &(&str, String)| {
            let mut values =
                subject.iter_attributes().filter(|it| it.attr_type().to_id_string() == *oid);
            values.next().is_some_and(|it| it.as_str().is_ok_and(|it| it == wanted))
                && values.next().is_none()
        };
        match self {
            Self::Any => true,
            Self::OneOf(names) => names.iter().any(|name| name.iter().all(has)),
        }
    }
}

fn oid_of(label: &str) -> Option<&'static str> {
    ATTRIBUTES.iter().find(|(known, _)| known.eq_ignore_ascii_case(label)).map(|&(_, oid)| oid)
}

fn parse_name(text: &str) -> Result<Name, IdentityError> {
    let text = text.strip_prefix("x509.subject:").ok_or(IdentityError::MissingPrefix)?;
    let mut name = Name::new();
    for part in split(text)? {
        let (label, value) = (part.split_once('='))
            .map(|(label, value)| (label.trim(), value.trim()))
            .filter(|(_, value)| !value.is_empty())
            .ok_or(IdentityError::MalformedAttribute)?;
        let oid = oid_of(label).ok_or_else(|| IdentityError::UnknownAttribute(label.into()))?;
        if name.iter().any(|&(seen, _)| seen == oid) {
            return Err(IdentityError::RepeatedAttribute(label.into()));
        }
        name.push((oid, value.into()));
    }
    if !REQUIRED.iter().all(|label| name.iter().any(|&(oid, _)| Some(oid) == oid_of(label))) {
        return Err(IdentityError::MissingAttributes);
    }
    Ok(name)
}

/// Splits at commas, and undoes backslash escapes such as the one in `O=Example\, Inc.`.
fn split(text: &str) -> Result<Vec<String>, IdentityError> {
    let mut parts = Vec::new();
    let mut part = String::new();
    let mut chars = text.chars();
    while let Some(next) = chars.next() {
        match next {
            ',' => parts.push(std::mem::take(&mut part)),
            '+' => return Err(IdentityError::UnescapedPlus),
            '\\' => part.push(
                chars
                    .next()
                    .filter(char::is_ascii_punctuation)
                    .ok_or(IdentityError::InvalidEscape)?,
            ),
            other => part.push(other),
        }
    }
    parts.push(part);
    Ok(parts)
}
