//! Durations as Kubernetes writes them: `50ms`, `2s`, `1h30m`.

use std::{borrow::Cow, fmt, str::FromStr, time::Duration};

use jiff::{SignedDuration, fmt::friendly};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

/// A duration that is read and written in Go's syntax, and is never negative.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct GoDuration(pub Duration);

/// A text that is not a duration, or is a negative duration.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not a duration such as 500ms, 2s or 1h30m")]
pub struct ParseDurationError {
    text: String,
}

impl FromStr for GoDuration {
    type Err = ParseDurationError;

    fn from_str(text: &str) -> Result<Self, ParseDurationError> {
        if text == "0" {
            return Ok(Self(Duration::ZERO));
        }
        let signed = text.parse::<SignedDuration>().ok();
        signed
            .and_then(|signed| Duration::try_from(signed).ok())
            .map(Self)
            .ok_or_else(|| ParseDurationError { text: text.to_owned() })
    }
}

impl TryFrom<String> for GoDuration {
    type Error = ParseDurationError;

    fn try_from(text: String) -> Result<Self, ParseDurationError> {
        text.parse()
    }
}

impl fmt::Display for GoDuration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let printer = friendly::SpanPrinter::new().spacing(friendly::Spacing::None);
        f.write_str(&printer.unsigned_duration_to_string(&self.0))
    }
}

impl From<GoDuration> for String {
    fn from(duration: GoDuration) -> String {
        duration.to_string()
    }
}

impl JsonSchema for GoDuration {
    fn schema_name() -> Cow<'static, str> {
        "Duration".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string"})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_and_writes_go_durations() {
        for (text, millis) in [("50ms", 50), ("2s", 2_000), ("1m30s", 90_000), ("2h", 7_200_000)] {
            let duration: GoDuration = text.parse().unwrap();
            assert_eq!(duration.0, Duration::from_millis(millis));
            assert_eq!(duration.to_string(), text);
        }
        assert_eq!("1.5s".parse(), Ok(GoDuration(Duration::from_millis(1_500))));
    }

    #[test]
    fn refuses_a_missing_unit_and_a_negative() {
        for text in ["10", "-1s", "", "soon"] {
            assert!(text.parse::<GoDuration>().is_err(), "{text}");
        }
        let error = "soon".parse::<GoDuration>().unwrap_err();
        assert_eq!(error.to_string(), r#""soon" is not a duration such as 500ms, 2s or 1h30m"#);
    }
}
