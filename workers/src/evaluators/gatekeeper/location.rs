//! A mutator's `location`, such as `spec.containers[name: *].image`.

use std::{fmt, str::FromStr};

use serde_json::Value;

/// Edits recurse along a location.
const MAX_STEPS: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Location(pub(crate) Vec<Step>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    Field(String),
    /// The elements of a list whose field `key` has this string or integer. Without one, all.
    Elements {
        key: String,
        value: Option<Value>,
    },
}

/// Why a text is no location.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum LocationError {
    #[error("expected {what} {place}")]
    Expected { what: &'static str, place: String },
    #[error("has more than {MAX_STEPS} steps")]
    TooLong,
}

/// The text that is still to be read.
struct Cursor<'a>(&'a str);

impl FromStr for Location {
    type Err = LocationError;

    fn from_str(text: &str) -> Result<Self, LocationError> {
        let mut cursor = Cursor(text);
        let mut steps = Vec::new();
        loop {
            steps.push(Step::Field(cursor.word("a field")?));
            if cursor.takes('[') {
                let key = cursor.word("the name of the list's key")?;
                cursor.expect(':', "a colon")?;
                let value = if cursor.takes('*') { None } else { Some(cursor.key_value()?) };
                cursor.expect(']', "]")?;
                steps.push(Step::Elements { key, value });
            }
            if steps.len() > MAX_STEPS {
                return Err(LocationError::TooLong);
            } else if cursor.0.trim_start().is_empty() {
                return Ok(Self(steps));
            }
            cursor.expect('.', "a dot, or quotes around the field,")?;
        }
    }
}

impl Cursor<'_> {
    fn takes(&mut self, sign: char) -> bool {
        self.0 = self.0.trim_start();
        self.0.strip_prefix(sign).map(|rest| self.0 = rest).is_some()
    }

    fn expect(&mut self, sign: char, what: &'static str) -> Result<(), LocationError> {
        if self.takes(sign) { Ok(()) } else { Err(self.expected(what)) }
    }

    fn expected(&self, what: &'static str) -> LocationError {
        let place =
            if self.0.is_empty() { "at the end".into() } else { format!("at {:.32?}", self.0) };
        LocationError::Expected { what, place }
    }

    /// A bare or a quoted name.
    fn word(&mut self, what: &'static str) -> Result<String, LocationError> {
        if let Some(quote) = ['"', '\''].into_iter().find(|quote| self.takes(*quote)) {
            return self.until(quote);
        }
        let end = self.0.find(|c: char| !is_bare(c)).unwrap_or(self.0.len());
        let (word, rest) = self.0.split_at(end);
        if word.is_empty() {
            return Err(self.expected(what));
        }
        self.0 = rest;
        Ok(word.to_owned())
    }

    fn until(&mut self, quote: char) -> Result<String, LocationError> {
        let mut text = String::new();
        let mut chars = self.0.chars();
        loop {
            let next = chars.next();
            self.0 = chars.as_str();
            match next {
                Some(c) if c == quote => return Ok(text),
                Some('\\') => text.extend(chars.next()),
                Some(c) => text.push(c),
                None => return Err(self.expected("a closing quote")),
            }
        }
    }

    /// Bare digits are an integer, as a port is.
    fn key_value(&mut self) -> Result<Value, LocationError> {
        let starts_with_digit = self.0.trim_start().starts_with(|c: char| c.is_ascii_digit());
        let word = self.word("a value or *")?;
        let number = word.parse::<i64>().ok().filter(|_| starts_with_digit);
        Ok(number.map_or(word.into(), Value::from))
    }
}

fn is_bare(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '-' || c == '_'
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(position, step)| {
            let dot = if position == 0 { "" } else { "." };
            match step {
                Step::Field(name) if name.chars().all(is_bare) => write!(f, "{dot}{name}"),
                Step::Field(name) => write!(f, "{dot}{name:?}"),
                Step::Elements { key, value: Some(value) } => write!(f, "[{key}: {value}]"),
                Step::Elements { key, value: None } => write!(f, "[{key}: *]"),
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_location_is_read_as_gatekeeper_reads_it() {
        for (text, expected) in [
            ("spec.containers[name:*].image", "spec.containers[name: *].image"),
            (" spec . ports [ port : 80 ] ", "spec.ports[port: 80]"),
            ("a[k: '80'].b[k: 8x].c[k: -1]", r#"a[k: "80"].b[k: "8x"].c[k: "-1"]"#),
            (r#"metadata.labels."a.b/\"c""#, r#"metadata.labels."a.b/\"c""#),
            ("spec.", "expected a field at the end"),
            ("a/b", r#"expected a dot, or quotes around the field, at "/b""#),
            ("a[0]", r#"expected a colon at "]""#),
            ("a[k:v][k:v]", r#"expected a dot, or quotes around the field, at "[k:v]""#),
            ("a.'b", "expected a closing quote at the end"),
        ] {
            let read = text.parse::<Location>();
            assert_eq!(read.map_or_else(|it| it.to_string(), |it| it.to_string()), expected);
        }
    }
}
