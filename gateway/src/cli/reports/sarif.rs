//! SARIF 2.1.0: a result for each finding.

use std::{collections::BTreeSet, io};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::{Level, Subject};
use crate::{cli::output::print, text::one_line};

const START: &str = r#"{"$schema":"https://json.schemastore.org/sarif-2.1.0.json","version":"2.1.0","runs":[{"results":["#;
const IN_A_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_');

/// Results are printed as they come, and the rules that they name after them.
#[derive(Default)]
pub(in crate::cli) struct Sarif {
    rules: BTreeSet<String>,
}

impl Sarif {
    pub(super) fn add(&mut self, subject: &Subject) -> io::Result<()> {
        for finding in &subject.findings {
            let level = match finding.level {
                Level::Error => "error",
                Level::Warning => "warning",
                Level::Note => "note",
            };
            // Viewers show `[text](target)` as a link.
            let text = format!("{}: {}", subject.name, finding.message).replace("](", "] (");
            let text = Vec::from_iter(text.lines().map(one_line)).join("\n");
            let result = json!({
                "ruleId": finding.rule, "level": level, "message": {"text": text},
                "locations": [location(subject)],
            });
            print(&format!("{}\n{result}", if self.rules.is_empty() { START } else { "," }))?;
            self.rules.insert(finding.rule.clone());
        }
        Ok(())
    }

    pub(super) fn finish(self) -> io::Result<()> {
        let start = if self.rules.is_empty() { START } else { "" };
        let rules = self.rules.iter().map(|id| json!({"id": id, "shortDescription": {"text": id}}));
        let version = env!("CARGO_PKG_VERSION");
        let tool = json!({"driver": {"name": "usher", "version": version, "rules": Value::from_iter(rules)}});
        print(&format!("{start}\n],\"tool\":{tool}}}]}}\n"))
    }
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
