//! The status of one of Gatekeeper's objects, in the form that Gatekeeper gives it. Its `byPod` has
//! one entry, which speaks for all replicas.

use serde_json::{Value, json};
use usher_workers::formats::gatekeeper::{CONSTRAINTS_GROUP, Kind};

use super::StatusFacts;
use crate::{
    cluster::tools::{ACCEPTED_SPEC, Stored},
    controllers::readiness::{PENDING, Unready},
};

const AUDIT_FIELDS: [&str; 4] = ["auditTimestamp", "totalViolations", "violations", "auditError"];

impl StatusFacts<'_> {
    /// The status of one of Gatekeeper's objects. `None` if it has none, or none yet.
    pub(super) fn of_gatekeepers(&self, stored: &Stored) -> Option<Value> {
        let unready = match self.readiness.get(&stored.source)? {
            // Its `observedGeneration` shows that the status has yet to follow.
            Err((PENDING, _)) => return None,
            readiness => readiness.as_ref().err(),
        };
        let status = match stored.group() {
            CONSTRAINTS_GROUP => self.of_constraint(stored, unready),
            group if group == Kind::TEMPLATE.group => self.of_template(stored, unready)?,
            group if group == Kind::ASSIGN.group => {
                let mut entry = self.entry(stored, "mutatorUID", ("type", unready));
                entry["enforced"] = is_enforced(unready).into();
                json!({"byPod": [entry]})
            }
            group if group == Kind::EXPANSION.group => {
                json!({"byPod": [self.entry(stored, "templateUID", ("type", unready))]})
            }
            _ => return None,
        };
        Some(status)
    }

    /// An entry of `byPod`. Each kind has its own names for the uid's field, and for an error's reason.
    fn entry(
        &self,
        stored: &Stored,
        uid: &str,
        (reason, unready): (&str, Option<&Unready>),
    ) -> Value {
        let metadata = &stored.object["metadata"];
        let mut entry = json!({
            "id": self.writer, uid: metadata["uid"], "observedGeneration": metadata["generation"],
            "operations": ["audit", "mutation-webhook", "status", "webhook"],
        });
        if let Some((word, message)) = unready {
            entry["errors"] = json!([{reason: word, "message": message}]);
        }
        entry
    }

    /// An entry with what only the definitions of templates and constraints have room for.
    fn long_entry(&self, stored: &Stored, uid: &str, unready: Option<&Unready>) -> Value {
        let mut entry = self.entry(stored, uid, ("code", unready));
        if let Some((_, spec)) = stored.accepted.as_ref().filter(|(_, spec)| !spec.is_null()) {
            entry[ACCEPTED_SPEC] = Value::clone(spec);
        }
        let warnings =
            self.assembly.outcome_of(stored).map_or(&[][..], |outcome| &outcome.warnings);
        if !warnings.is_empty() {
            entry["warnings"] = warnings.iter().map(ToString::to_string).collect();
        }
        entry
    }

    /// `None` while its definition is on its way.
    fn of_template(&self, stored: &Stored, unready: Option<&Unready>) -> Option<Value> {
        let failure =
            self.definitions.failure_of(stored).map(|cause| ("NoDefinition", cause.to_owned()));
        let unready = unready.or(failure.as_ref());
        let is_created = self.definitions.is_created(stored);
        (is_created || unready.is_some())
            .then(|| json!({"created": is_created, "byPod": [self.long_entry(stored, "templateUID", unready)]}))
    }

    fn of_constraint(&self, stored: &Stored, unready: Option<&Unready>) -> Value {
        let mut entry = self.long_entry(stored, "constraintUID", unready);
        entry["enforced"] = is_enforced(unready).into();
        let mut status = self.audit_of(stored).unwrap_or_else(|| {
            let written = AUDIT_FIELDS
                .map(|field| Some((field, stored.object["status"].get(field)?.clone())));
            written.into_iter().flatten().collect()
        });
        status["byPod"] = json!([entry]);
        status
    }

    /// What the last scan has found, if that was of this version.
    fn audit_of(&self, stored: &Stored) -> Option<Value> {
        let mut policies = self.assembly.outcome_of(stored)?.policies.iter();
        let scan = policies.find_map(|policy| self.scans.get(&policy.version()))?;
        let audit = self.audits.get(&stored.name).cloned().unwrap_or_default();
        let mut fields = json!({"auditTimestamp": scan.time});
        let errors =
            (scan.errors > 0).then(|| format!("{} objects could not be evaluated", scan.errors));
        let gap = scan.message.clone().or(errors);
        // A zero that comes of not looking would say that the constraint is safe to enforce.
        if gap.is_none() || audit.total > 0 {
            fields["totalViolations"] = audit.total.into();
        }
        if audit.total > 0 {
            fields["violations"] = json!(audit.listed);
        }
        if let Some(gap) = gap {
            fields["auditError"] = gap.into();
        }
        Some(fields)
    }
}

/// An object whose last good version is in force counts as enforced.
fn is_enforced(unready: Option<&Unready>) -> bool {
    unready.is_none_or(|(reason, _)| *reason == "Outdated")
}
