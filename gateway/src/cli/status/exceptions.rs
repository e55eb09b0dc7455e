//! The exceptions, as `usher status` shows them.

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;
use usher_proto::exception::{ExceptionStatus, state};

use crate::{api::text, text::unless_none};

const MAX_SHOWN: usize = 20;

/// An item of `exceptions` in `usher status -o json`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Exception {
    name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    namespace: String,
    policy_names: Value,
    state: String,
    ends_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<String>,
}

impl Exception {
    pub(super) fn of(object: &Value, now: Timestamp) -> Self {
        let status: ExceptionStatus =
            serde_json::from_value(object["status"].clone()).unwrap_or_default();
        let is_current = object["metadata"]["generation"] == status.observed_generation;
        let written_end = status.ends_at.as_deref().filter(|_| is_current);
        let ends_at = written_end.unwrap_or(text(object, "/spec/expiresAt")).parse().ok();
        // A status stays as the last leader left it.
        let state = match ends_at {
            Some(end) if end <= now => state::EXPIRED.into(),
            _ if is_current => status.state,
            _ => "Pending".into(),
        };
        Self {
            name: text(object, "/metadata/name").into(),
            namespace: text(object, "/metadata/namespace").into(),
            policy_names: object["spec"]["policyNames"].clone(),
            message: status.message.filter(|_| is_current),
            state,
            ends_at,
        }
    }

    fn line(&self) -> String {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        let end = self
            .ends_at
            .map(|end| format!(" until {end:.0}"))
            .filter(|_| self.state != state::NOT_IN_FORCE);
        let message = self.message.as_ref().map(|message| format!(": {message}"));
        format!(
            "{}{slash}{}  {}{}{}",
            self.namespace,
            self.name,
            self.state,
            end.unwrap_or_default(),
            message.unwrap_or_default()
        )
    }
}

/// A count by state, and a line for each of the first to end. Nothing if there are no exceptions.
pub(super) fn lines(all: &[Exception]) -> Vec<String> {
    if all.is_empty() {
        return Vec::new();
    }
    let [in_force, ending, expired, idle] =
        state::ALL.map(|state| all.iter().filter(|it| it.state == state).count());
    let mut lines = vec![format!(
        "{} in force{}{}{}",
        in_force + ending,
        unless_none(ending, "of them ending soon"),
        unless_none(expired, "expired"),
        unless_none(idle, "not in force")
    )];
    let mut unexpired = Vec::from_iter(all.iter().filter(|it| it.state != state::EXPIRED));
    unexpired.sort_by_key(|it| (it.state != state::ENDING_SOON, it.ends_at));
    lines.extend(unexpired.iter().take(MAX_SHOWN).map(|it| it.line()));
    if unexpired.len() > MAX_SHOWN {
        lines.push(format!("and {} more, which -o json lists", unexpired.len() - MAX_SHOWN));
    }
    lines
}
