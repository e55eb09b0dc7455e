//! The outputs that `check`, `lint` and `test` have for CI systems.

mod github;
mod junit;
mod sarif;

use std::io;

use clap::ValueEnum;
use usher_workers::policy::About;

use self::{junit::Junit, sarif::Sarif};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(super) enum Format {
    /// For people
    Text,
    /// A line of JSON for each result
    Json,
    /// SARIF 2.1.0, for code scanning
    Sarif,
    /// JUnit XML
    Junit,
    /// Annotations in a GitHub workflow
    Github,
}

/// An object, a policy or a test case, with what was found in it.
pub(super) struct Subject {
    /// Empty for what is in no file.
    pub(super) file: String,
    pub(super) line: usize,
    pub(super) name: String,
    pub(super) state: State,
    pub(super) findings: Vec<Finding>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    Passed,
    Failed,
    Skipped,
    /// A test case that needs more than files.
    CannotRun,
}

pub(super) struct Finding {
    pub(super) level: Level,
    /// The name of the policy or of the warning.
    pub(super) rule: String,
    pub(super) message: String,
    /// What the policy says of itself.
    pub(super) about: About,
}

impl Finding {
    pub(super) fn new(level: Level, rule: &str, message: String) -> Self {
        Self { level, rule: rule.into(), message, about: About::default() }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Level {
    Error,
    Warning,
    Note,
}

/// Prints subjects in one of the formats for CI.
pub(super) enum CiReport {
    Sarif(Sarif),
    Junit(Junit),
    Github,
}

impl CiReport {
    /// `None` for the formats that each command writes itself.
    pub(super) fn new(format: Format, command: &'static str) -> Option<Self> {
        match format {
            Format::Text | Format::Json => None,
            Format::Sarif => Some(Self::Sarif(Sarif::default())),
            Format::Junit => Some(Self::Junit(Junit::new(command))),
            Format::Github => Some(Self::Github),
        }
    }

    pub(super) fn add(&mut self, subject: &Subject) -> io::Result<()> {
        match self {
            Self::Sarif(sarif) => sarif.add(subject),
            Self::Junit(junit) => {
                junit.add(subject);
                Ok(())
            }
            Self::Github => github::annotate(subject),
        }
    }

    pub(super) fn finish(self) -> io::Result<()> {
        match self {
            Self::Sarif(sarif) => sarif.finish(),
            Self::Junit(junit) => junit.finish(),
            Self::Github => Ok(()),
        }
    }
}
