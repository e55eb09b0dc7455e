//! Errors in a resource, tied to the field that has them.

use std::fmt;

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_path_to_error::Segment;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    Field(String),
    Item(usize),
}

/// A path such as `spec.validations[0].expression`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct FieldPath(Vec<Step>);

impl FieldPath {
    pub(crate) fn spec() -> Self {
        Self::default().field("spec")
    }

    pub(crate) fn field(&self, name: &str) -> Self {
        self.then(Step::Field(name.to_owned()))
    }

    pub(crate) fn item(&self, index: usize) -> Self {
        self.then(Step::Item(index))
    }

    fn then(&self, step: Step) -> Self {
        Self(self.0.iter().cloned().chain([step]).collect())
    }

    pub(crate) fn steps(&self) -> &[Step] {
        &self.0
    }

    pub(crate) fn error(&self, cause: impl fmt::Display) -> FieldError {
        FieldError {
            path: self.clone(),
            cause: cause.to_string(),
            line_in_text: 0,
            is_unsupported: false,
        }
    }

    /// The error for what is valid in another tool's format, and that Usher does not run.
    pub(crate) fn unsupported(&self, cause: impl fmt::Display) -> FieldError {
        FieldError { is_unsupported: true, ..self.error(cause) }
    }

    pub(crate) fn require(&self, holds: bool, cause: &str) -> Result<(), FieldError> {
        if holds { Ok(()) } else { Err(self.error(cause)) }
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(position, step)| match step {
            Step::Field(name) if position == 0 => write!(f, "{}", name.escape_debug()),
            Step::Field(name) => write!(f, ".{}", name.escape_debug()),
            Step::Item(index) => write!(f, "[{index}]"),
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{path}: {cause}")]
pub struct FieldError {
    pub(crate) path: FieldPath,
    pub(crate) cause: String,
    /// The line within a field that holds a program. 0 if it is about the whole field.
    pub(crate) line_in_text: usize,
    /// Whether it is no mistake, but something that Usher does not run.
    pub is_unsupported: bool,
}

impl FieldError {
    pub(crate) fn in_text(self, line: usize) -> Self {
        Self { line_in_text: line, ..self }
    }
}

/// Reads a resource's `spec` strictly: an ignored misspelling would switch a rule off.
pub fn read_spec<T: DeserializeOwned>(spec: &Value) -> Result<T, FieldError> {
    read_map(spec, &FieldPath::spec())
}

/// Reads the map that is at `at`, as strictly.
pub(crate) fn read_map<T: DeserializeOwned>(map: &Value, at: &FieldPath) -> Result<T, FieldError> {
    at.require(map.is_object(), "is missing, or is not a map")?;
    serde_path_to_error::deserialize(without_nulls(map)).map_err(|error| {
        let path = error.path().iter().fold(at.clone(), |path, segment| match segment {
            Segment::Seq { index } => path.item(*index),
            Segment::Map { key } => path.field(key),
            Segment::Enum { .. } | Segment::Unknown => path,
        });
        path.error(reword(&error.inner().to_string()))
    })
}

/// The value without its null fields, which Kubernetes takes for absent ones.
pub fn without_nulls(value: &Value) -> Value {
    match value {
        Value::Object(fields) => {
            let present = fields.iter().filter(|(_, value)| !value.is_null());
            present.map(|(key, value)| (key.clone(), without_nulls(value))).collect()
        }
        Value::Array(items) => items.iter().map(without_nulls).collect(),
        scalar => scalar.clone(),
    }
}

/// Turns serde's wording into a policy author's.
fn reword(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    let what = match message.split(" `").next() {
        Some("unknown field") => "field",
        Some("unknown variant") => "value",
        Some(
            "invalid type: boolean" | "invalid type: integer" | "invalid type: floating point",
        ) if message.ends_with("expected a string") => {
            return format!("{message}; put it in quotes");
        }
        _ => {
            let (wording, name) = message.split_once("expected struct ").unzip();
            return match (wording, name) {
                (Some(wording), Some(_)) => format!("{wording}expected a map"),
                _ => message.replace("a sequence", "a list"),
            };
        }
    };
    let given = quoted.next().unwrap_or_default();
    format!("unknown {what} {given:?}; {}", suggest(given, &quoted.collect::<Vec<_>>()))
}

/// The known word that was probably meant, or else all of them.
pub(crate) fn suggest(given: &str, known: &[&str]) -> String {
    match closest(given, known) {
        Some(word) => format!("did you mean {word:?}?"),
        None => format!("expected one of {}", known.join(", ")),
    }
}

/// The ending of a message about an unknown name. It is empty if no other is likely to be meant.
pub fn did_you_mean(meant: Option<&str>) -> String {
    meant.map(|name| format!("; did you mean {name:?}?")).unwrap_or_default()
}

pub fn closest<'a>(given: &str, known: &[&'a str]) -> Option<&'a str> {
    let distance = |word: &str| strsim::osa_distance(&given.to_lowercase(), &word.to_lowercase());
    let nearest = known.iter().copied().min_by_key(|word| distance(word))?;
    (distance(nearest) <= nearest.len().div_ceil(3)).then_some(nearest)
}
