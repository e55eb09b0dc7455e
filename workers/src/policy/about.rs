//! What a policy says of itself, for those whom it refuses.

use std::fmt;

use serde::Serialize;
use usher_proto::policy::{PolicySpec, Severity};

use crate::kubernetes::field::{FieldError, FieldPath};

/// Both are repeated in every denial and every result of a report.
const MAX_DESCRIPTION_BYTES: usize = 1024;
const MAX_URL_BYTES: usize = 512;

/// A policy's `description`, `severity` and `helpURL`.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct About {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub severity: Option<Severity>,
    #[serde(rename = "helpURL", skip_serializing_if = "Option::is_none")]
    pub help_url: Option<String>,
}

/// How denials and warnings name a policy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Wording {
    /// `policy: message`.
    Usher,
    /// `[name] message`, with this name.
    Gatekeeper(String),
    /// `Policy name failed: message`, with this name.
    Kyverno(String),
}

impl Wording {
    /// Kyverno's denials have no code, and the API server then gives them this one.
    pub(crate) const KYVERNO_CODE: u16 = 400;
}

impl About {
    pub(crate) fn compile(spec: &PolicySpec) -> Result<Self, FieldError> {
        let description = spec.description.as_deref().map(str::trim).filter(|it| !it.is_empty());
        let is_short = description.is_none_or(|text| text.len() <= MAX_DESCRIPTION_BYTES);
        FieldPath::spec().field("description").require(is_short, "may be at most 1,024 bytes")?;
        let help_url = spec.help_url.as_deref().map(str::trim).filter(|it| !it.is_empty());
        FieldPath::spec().field("helpURL").require(
            help_url.is_none_or(is_web_address),
            "is not an http or https URL of at most 512 bytes, such as https://wiki.example.com/labels",
        )?;
        Ok(Self {
            description: description.map(String::from),
            severity: spec.severity,
            help_url: help_url.map(String::from),
        })
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

fn is_web_address(text: &str) -> bool {
    let is_web = |uri: http::Uri| matches!(uri.scheme_str(), Some("http" | "https"));
    let is_one_word = !text.contains(|c: char| c.is_whitespace() || c.is_control());
    text.len() <= MAX_URL_BYTES && is_one_word && text.parse().is_ok_and(is_web)
}

/// As in `Every Pod names its team, severity medium, see https://wiki.example.com/labels`.
impl fmt::Display for About {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [
            self.description.as_ref().map(|text| text.trim_end_matches('.').to_owned()),
            self.severity.map(|severity| format!("severity {}", severity.as_str())),
            self.help_url.as_ref().map(|url| format!("see {url}")),
        ];
        f.write_str(&Vec::from_iter(parts.into_iter().flatten()).join(", "))
    }
}
