//! Gatekeeper's patterns for names.

use serde::{Deserialize, Serialize};
use serde_json::json;

/// A name, perhaps with `*` at its start, its end or both.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Glob(String);

/// A text that is no [`Glob`].
#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a name, with * only at its start or its end")]
pub struct GlobError(String);

impl TryFrom<String> for Glob {
    type Error = GlobError;

    fn try_from(text: String) -> Result<Self, GlobError> {
        let glob = Self(text);
        let (_, stem, _) = glob.parts();
        let is_odd = |c: char| c == '*' || c.is_whitespace() || c.is_control();
        if stem.contains(is_odd) { Err(GlobError(glob.0)) } else { Ok(glob) }
    }
}

impl Glob {
    /// Whether the start is open, the text between the stars, and whether the end is open.
    fn parts(&self) -> (bool, &str, bool) {
        let after_start = self.0.strip_prefix('*');
        let rest = after_start.unwrap_or(&self.0);
        let before_end = rest.strip_suffix('*');
        (after_start.is_some(), before_end.unwrap_or(rest), before_end.is_some())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The one name that it matches, if it has no star.
    pub(crate) fn exact(&self) -> Option<&str> {
        (!self.0.contains('*')).then_some(&self.0)
    }

    pub fn matches(&self, name: &str) -> bool {
        match self.parts() {
            (true, stem, true) => name.contains(stem),
            (true, stem, false) => name.ends_with(stem),
            (false, stem, true) => name.starts_with(stem),
            (false, stem, false) => name == stem,
        }
    }

    /// Whether it matches every name that starts with `prefix`.
    pub(crate) fn matches_generated(&self, prefix: &str) -> bool {
        self.0.ends_with('*') && self.matches(prefix)
    }

    /// CEL that is true if it matches the string that `name` gives.
    pub(crate) fn in_cel(&self, name: &str) -> String {
        match self.parts() {
            (true, stem, true) => format!("{name}.contains({})", json!(stem)),
            (true, stem, false) => format!("{name}.endsWith({})", json!(stem)),
            (false, stem, true) => format!("{name}.startsWith({})", json!(stem)),
            (false, stem, false) => format!("{name} == {}", json!(stem)),
        }
    }
}

pub(crate) fn any_matches(globs: &[Glob], name: &str) -> bool {
    globs.iter().any(|glob| glob.matches(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_stands_only_at_an_end() {
        let glob = |text: &str| Glob::try_from(text.to_owned());
        for (text, expected) in [
            ("kube-*", true),
            ("*-system", true),
            ("*be-sy*", true),
            ("*", true),
            ("kube", false),
            ("*kube", false),
            ("", false),
        ] {
            assert_eq!(glob(text).unwrap().matches("kube-system"), expected, "{text}");
        }
        assert!(glob("ku*em").is_err());
        assert!(glob("web-*").unwrap().matches_generated("web-"));
        assert!(!glob("*-").unwrap().matches_generated("web-"));
    }
}
