//! What would behave otherwise after the switch, and what to do about it.

pub(super) mod gatekeeper;
pub(super) mod kyverno;

use serde_json::Value;

/// How many names one change lists.
const MAX_NAMES: usize = 8;

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn texts(list: &Value) -> impl Iterator<Item = &str> {
    items(list).filter_map(Value::as_str)
}

/// The first of some names. `None` if there are none.
fn list<'a>(mut names: impl Iterator<Item = &'a str>) -> Option<String> {
    let shown = Vec::from_iter(names.by_ref().take(MAX_NAMES)).join(", ");
    match names.count() {
        0 => Some(shown).filter(|shown| !shown.is_empty()),
        more => Some(format!("{shown} and {more} more")),
    }
}
