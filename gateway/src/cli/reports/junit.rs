//! JUnit XML: a test case for each subject.

use std::io;

use super::{State, Subject};
use crate::{cli::output::print, text::one_line};

/// The cases so far. They are held back, since the counts come before them.
pub(in crate::cli) struct Junit {
    suite: &'static str,
    cases: String,
    tests: usize,
    failures: usize,
    errors: usize,
    skipped: usize,
}

impl Junit {
    pub(super) fn new(suite: &'static str) -> Self {
        Self { suite, cases: String::new(), tests: 0, failures: 0, errors: 0, skipped: 0 }
    }

    pub(super) fn add(&mut self, subject: &Subject) {
        self.tests += 1;
        self.failures += usize::from(subject.state == State::Failed);
        self.errors += usize::from(subject.state == State::CannotRun);
        self.skipped += usize::from(subject.state == State::Skipped);
        let findings = subject.findings.iter().map(|it| format!("{}: {}", it.rule, it.message));
        let lines =
            Vec::from_iter(findings.flat_map(|text| Vec::from_iter(text.lines().map(escape))));
        let first = lines.first().map_or("", String::as_str);
        let all = lines.join("\n");
        let body = match subject.state {
            State::Failed => format!("<failure message=\"{first}\">{all}</failure>"),
            State::CannotRun => format!("<error message=\"{first}\">{all}</error>"),
            State::Skipped => format!("<skipped message=\"{first}\">{all}</skipped>"),
            State::Passed if lines.is_empty() => String::new(),
            State::Passed => format!("<system-out>{all}</system-out>"),
        };
        let file = escape(&subject.file);
        let (class, place) = match file.as_str() {
            "" => (self.suite, String::new()),
            file => (file, format!(" file=\"{file}\" line=\"{}\"", subject.line)),
        };
        let name = escape(&subject.name);
        self.cases += &format!(
            "    <testcase classname=\"{class}\" name=\"{name}\"{place}>{body}</testcase>\n"
        );
    }

    pub(super) fn finish(self) -> io::Result<()> {
        let Self { suite, cases, tests, failures, errors, skipped } = self;
        let counts = format!(
            "name=\"{suite}\" tests=\"{tests}\" failures=\"{failures}\" errors=\"{errors}\""
        );
        print("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n")?;
        print(&format!("<testsuites {counts}>\n  <testsuite {counts} skipped=\"{skipped}\">\n"))?;
        print(&cases)?;
        print("  </testsuite>\n</testsuites>\n")
    }
}

/// The text for an attribute or an element, less the characters that XML cannot hold at all.
fn escape(text: &str) -> String {
    quick_xml::escape::escape(one_line(text).replace(['\u{fffe}', '\u{ffff}'], " ")).into_owned()
}
