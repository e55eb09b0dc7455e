//! Semantic versions.

use ::semver::Version;

/// A semantic version without its build metadata, which no function reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Semver<'a> {
    pub release: [u64; 3],
    pub prerelease: &'a str,
}

/// Parses a version. With `normalize`, forms such as `v1.02` are accepted too.
pub fn parse_version(text: &str, normalize: bool) -> Option<Version> {
    let version = if normalize { normalized(text) } else { Version::parse(text).ok() };
    let fits = |id: &str| {
        id.is_empty() || id.contains(|c: char| !c.is_ascii_digit()) || id.parse::<u64>().is_ok()
    };
    version.filter(|version| version.pre.split('.').all(fits))
}

/// Drops a `v` and leading zeros, and fills in a missing minor or patch.
fn normalized(text: &str) -> Option<Version> {
    let mut parts: Vec<_> =
        text.strip_prefix('v').unwrap_or(text).splitn(3, '.').map(without_zeros).collect();
    parts.resize(3, "0".to_owned());
    Version::parse(&parts.join(".")).ok()
}

fn without_zeros(part: &str) -> String {
    match part.trim_start_matches('0') {
        _ if part.len() <= 1 => part.to_owned(),
        rest if rest.starts_with(|c: char| c.is_ascii_digit()) => rest.to_owned(),
        rest => format!("0{rest}"),
    }
}
