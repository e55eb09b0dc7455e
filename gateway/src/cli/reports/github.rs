//! GitHub's workflow commands, which put annotations on a pull request's lines.

use std::io;

use super::{Level, Subject};
use crate::{cli::output::print, text::one_line};

pub(super) fn annotate(subject: &Subject) -> io::Result<()> {
    for finding in &subject.findings {
        let command = match finding.level {
            Level::Error => "error",
            Level::Warning => "warning",
            Level::Note => "notice",
        };
        let place = match subject.file.as_str() {
            "" | "-" => String::new(),
            file => {
                format!("file={},line={},", property(file.trim_start_matches("./")), subject.line)
            }
        };
        let title = property(&finding.rule);
        let message = data(&format!("{}: {}", subject.name, finding.message));
        print(&format!("::{command} {place}title={title}::{message}\n"))?;
    }
    Ok(())
}

fn data(text: &str) -> String {
    Vec::from_iter(text.replace('%', "%25").split('\n').map(one_line)).join("%0A")
}

fn property(text: &str) -> String {
    data(text).replace(':', "%3A").replace(',', "%2C")
}
