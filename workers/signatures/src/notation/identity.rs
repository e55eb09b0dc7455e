//! Trusted identities: attributes that the signing certificate's subject must have.

use x509_parser::prelude::X509Name;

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

/// Values by dotted OID.
type Name = Vec<(&'static str, String)>;

pub(super) enum Identities {
    Any,
    OneOf(Vec<Name>),
}

impl Identities {
    pub(super) fn parse(identities: &[String]) -> Result<Self, String> {
        match identities {
            [] => Err(r#"identities must not be empty; "*" trusts any"#.into()),
            [only] if only == "*" => Ok(Self::Any),
            _ if identities.iter().any(|it| it == "*") => {
                Err(r#""*" must be the only identity"#.into())
            }
            _ => (identities.iter())
                .map(|text| parse_name(text).map_err(|why| format!("identity {text:?}: {why}")))
                .collect::<Result<_, _>>()
                .map(Self::OneOf),
        }
    }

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

fn parse_name(text: &str) -> Result<Name, String> {
    let text = text.strip_prefix("x509.subject:").ok_or(r#"must start with "x509.subject:""#)?;
    let mut name = Name::new();
    for part in split(text)? {
        let (label, value) = (part.split_once('='))
            .map(|(label, value)| (label.trim(), value.trim()))
            .filter(|(_, value)| !value.is_empty())
            .ok_or("expected NAME=value between commas")?;
        let oid = oid_of(label).ok_or_else(|| format!("unknown attribute {label:?}"))?;
        if name.iter().any(|&(seen, _)| seen == oid) {
            return Err(format!("{label} is given twice"));
        }
        name.push((oid, value.into()));
    }
    if !REQUIRED.iter().all(|label| name.iter().any(|&(oid, _)| Some(oid) == oid_of(label))) {
        return Err("C, ST and O are required".into());
    }
    Ok(name)
}

/// Splits at commas, and undoes backslash escapes such as the one in `O=Example\, Inc.`.
fn split(text: &str) -> Result<Vec<String>, &'static str> {
    let mut parts = Vec::new();
    let mut part = String::new();
    let mut chars = text.chars();
    while let Some(next) = chars.next() {
        match next {
            ',' => parts.push(std::mem::take(&mut part)),
            '+' => return Err("a + must be escaped with a backslash"),
            '\\' => part.push(
                chars
                    .next()
                    .filter(char::is_ascii_punctuation)
                    .ok_or("a backslash may only escape punctuation")?,
            ),
            other => part.push(other),
        }
    }
    parts.push(part);
    Ok(parts)
}
