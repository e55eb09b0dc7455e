//! The top level of an in-toto statement. The predicate is scanned, and never built.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::Rejection;

const STATEMENT_TYPES: [&str; 2] =
    ["https://in-toto.io/Statement/v1", "https://in-toto.io/Statement/v0.1"];
const SIGNATURE_PREDICATE: &str = "https://sigstore.dev/cosign/sign/v1";
/// A statement has four fields. The limit bounds the memory that an unverified statement can take.
const MAX_FIELDS: usize = 64;
const NOT_A_STATEMENT: Rejection = Rejection::Malformed("not an in-toto statement");

/// The type of a statement's predicate, and the artifacts that the statement is about.
pub(super) struct Claims {
    pub(super) predicate_type: String,
    /// Left as text, so that a long list is built only once its signature is verified.
    subjects: Box<RawValue>,
}

#[derive(Deserialize)]
struct Subject {
    #[serde(default)]
    digest: BTreeMap<String, String>,
}

impl Claims {
    pub(super) fn read(json: &[u8]) -> Result<Self, Rejection> {
        let Fields(list) = serde_json::from_slice(json).map_err(|_| NOT_A_STATEMENT)?;
        let count = list.len();
        let fields = BTreeMap::from_iter(list);
        // Another parser reads the predicate, and might choose the other of two values.
        if fields.len() != count {
            return Err(Rejection::Malformed("the statement repeats a key"));
        }
        let field = |name: &str| fields.get(name).copied().ok_or(NOT_A_STATEMENT);
        let text = |name: &str| String::deserialize(field(name)?).map_err(|_| NOT_A_STATEMENT);
        if !STATEMENT_TYPES.contains(&text("_type")?.as_str()) {
            return Err(NOT_A_STATEMENT);
        }
        Ok(Self { predicate_type: text("predicateType")?, subjects: field("subject")?.to_owned() })
    }

    /// Whether this is the statement that `cosign sign` makes.
    pub(super) fn is_signature(&self) -> bool {
        self.predicate_type == SIGNATURE_PREDICATE
    }

    /// The hex digests by `algorithm` of everything that the statement is about.
    pub(super) fn digests(&self, algorithm: &str) -> Result<Vec<String>, Rejection> {
        let subjects = Vec::<Subject>::deserialize(&*self.subjects).map_err(|_| NOT_A_STATEMENT)?;
        Ok(subjects.into_iter().filter_map(|mut it| it.digest.remove(algorithm)).collect())
    }

    /// Checks that the image `digest` is among the statement's subjects.
    pub(super) fn check_image(&self, digest: &str) -> Result<(), Rejection> {
        match digest.split_once(':') {
            Some((algorithm, hex)) if self.digests(algorithm)?.iter().any(|it| it == hex) => Ok(()),
            _ => Err(Rejection::OtherImage),
        }
    }
}

/// The fields of a JSON object, with any repeats, and with their values left as text.
struct Fields<'a>(Vec<(String, &'a RawValue)>);

impl<'de> Deserialize<'de> for Fields<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Fields(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Fields<'de> {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(field) = map.next_entry()? {
            if self.0.len() == MAX_FIELDS {
                return Err(A::Error::custom("too many fields"));
            }
            self.0.push(field);
        }
        Ok(self)
    }
}
