//! SARIF 2.1.0: a result for each finding.

use std::{collections::BTreeMap, io};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use usher_proto::policy::Severity;
use usher_workers::{kubernetes::field::without_nulls, policy::About};

use super::{Level, Subject};
use crate::{cli::output::print, text::one_line};

const START: &str = r#"{"$schema":"https://json.schemastore.org/sarif-2.1.0.json","version":"2.1.0","runs":[{"results":["#;
const IN_A_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_');

/// Results are printed as they come, and the rules that they name after them.
#[derive(Default)]
pub(in crate::cli) struct Sarif {
    rules: BTreeMap<String, About>,
}

impl Sarif {
    pub(super) fn add(&mut self, subject: &Subject) -> io::Result<()> {
        for finding in &subject.findings {
            let level = match finding.level {
                Level::Error => "error",
                Level::Warning => "warning",
                Level::Note => "note",
            };
            let text = plain(&format!("{}: {}", subject.name, finding.message));
            let result = json!({
                "ruleId": finding.rule, "level": level, "message": {"text": text},
                "locations": [location(subject)],
            });
            print(&format!("{}\n{result}", if self.rules.is_empty() { START } else { "," }))?;
            let about = self.rules.entry(finding.rule.clone()).or_default();
            if about.is_empty() {
                about.clone_from(&finding.about);
            }
        }
        Ok(())
    }

    pub(super) fn finish(self) -> io::Result<()> {
        let start = if self.rules.is_empty() { START } else { "" };
        let rules = self.rules.iter().map(|(id, about)| rule(id, about));
        let version = env!("CARGO_PKG_VERSION");
        let tool = json!({"driver": {"name": "usher", "version": version, "rules": Value::from_iter(rules)}});
        print(&format!("{start}\n],\"tool\":{tool}}}]}}\n"))
    }
}

fn rule(id: &str, About { description, severity, help_url }: &About) -> Value {
    let summary = plain(description.as_deref().unwrap_or(id));
    let properties = severity.map(|severity| {
        // GitHub reads a score, and has no class below low.
        let score = match severity {
            Severity::Info | Severity::Low => "2.0",
            Severity::Medium => "5.5",
            Severity::High => "8.0",
            Severity::Critical => "9.5",
        };
        json!({"severity": severity, "security-severity": score})
    });
    without_nulls(
        &json!({"id": id, "shortDescription": {"text": summary}, "helpUri": help_url, "properties": properties}),
    )
}

/// The text without control characters or `[text](target)`, which viewers show as a link.
fn plain(text: &str) -> String {
    Vec::from_iter(text.replace("](", "] (").lines().map(one_line)).join("\n")
}

fn location(subject: &Subject) -> Value {
    let mut location =
        json!({"logicalLocations": [{"fullyQualifiedName": one_line(&subject.name)}]});
    if !subject.file.is_empty() {
        let scheme = if subject.file.starts_with('/') { "file://" } else { "" };
        let path = utf8_percent_encode(subject.file.trim_start_matches("./"), IN_A_PATH);
        location["physicalLocation"] = json!({
            "artifactLocation": {"uri": format!("{scheme}{path}")},
            "region": {"startLine": subject.line.max(1)},
        });
    }
    location
}
