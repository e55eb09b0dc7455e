//! Scans the cluster, and compares the violations with those in the constraints' status.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::Result;
use serde::Serialize;
use usher_workers::{
    engine::{EngineConfig, PolicySource},
    matching::Exemptions,
    policy::Effect,
};

use super::objects::Verdict;
use crate::{
    cli::stored::Cluster,
    cluster::gatekeeper::Listings,
    scan::{
        Gap, Scanner,
        audit::{Audit, Violation},
        is_scanned,
    },
};

const OBJECTS_PER_SECOND: usize = 2000;

/// How one constraint's violations differ.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Difference {
    pub(super) constraint: String,
    /// The `totalViolations` of its status, if it has been audited.
    pub(super) in_status: Option<usize>,
    pub(super) found: usize,
    /// The violations that the status lists, and Usher does not find.
    pub(super) only_in_status: Vec<Violation>,
    /// Some of the violations that the status lacks. Empty if that lists only some of its own.
    pub(super) only_found: Vec<Violation>,
    /// What may explain that, or why the comparison is not complete.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) note: Option<String>,
}

/// One constraint's comparison, while the scan runs.
struct Comparison {
    difference: Difference,
    /// Whether the status lists all of its violations.
    is_complete: bool,
    /// The violations that the status does not list.
    unlisted: Audit,
}

/// The constraints whose violations differ.
pub(super) async fn find(
    cluster: &Cluster,
    listings: &Listings,
    objects: &[Verdict],
    exemptions: Exemptions,
) -> Result<Vec<Difference>> {
    let policies = Vec::from_iter(
        objects.iter().flat_map(|it| &it.policies).filter(|it| is_scanned(it)).cloned(),
    );
    let audited = listings.all().filter(|stored| policies.iter().any(|it| it.name == stored.name));
    let mut all = BTreeMap::from_iter(
        audited.map(|it| (it.name.clone(), Comparison::new(&it.name, &it.object["status"]))),
    );
    if all.values().any(|it| it.difference.in_status.is_some()) {
        let surroundings = cluster.surroundings(&policies, "default").await?;
        let source = PolicySource::from(policies).and(surroundings);
        let engine = &Arc::new(EngineConfig::offline(exemptions.clone()).load(source));
        let scanner =
            Scanner { api: &cluster.api, engine, per_second: OBJECTS_PER_SECOND, namespace: None };
        let gaps = scanner.run(|scanned| {
            for (policy, violation) in scanned.constraint_violations() {
                all.get_mut(policy).into_iter().for_each(|it| it.add(violation.clone()));
            }
            for failure in scanned.decision.with_effect(Effect::FailedOpen) {
                all.get_mut(&failure.policy.name)
                    .into_iter()
                    .for_each(|it| it.note(&failure.message()));
            }
        });
        for Gap { policy, cause, .. } in gaps.await? {
            all.get_mut(&policy).into_iter().for_each(|it| it.note(&cause));
        }
    }
    Ok(all.into_values().filter_map(|it| it.finish(&exemptions)).collect())
}

impl Comparison {
    fn new(name: &str, status: &serde_json::Value) -> Self {
        let listed: Vec<Violation> =
            serde_json::from_value(status["violations"].clone()).unwrap_or_default();
        let in_status = status["totalViolations"].as_u64().map(|total| total as usize);
        Self {
            is_complete: in_status == Some(listed.len()),
            difference: Difference {
                constraint: name.to_owned(),
                in_status,
                only_in_status: listed,
                ..Difference::default()
            },
            unlisted: Audit::default(),
        }
    }

    fn add(&mut self, found: Violation) {
        self.difference.found += 1;
        let listed = &mut self.difference.only_in_status;
        match listed.iter().position(|it| is_same(it, &found)) {
            Some(position) => _ = listed.remove(position),
            None => self.unlisted.add(found),
        }
    }

    fn note(&mut self, text: &str) {
        self.difference.note.get_or_insert_with(|| format!("not all was checked: {text}"));
    }

    /// `None` if the violations are the same.
    fn finish(self, exemptions: &Exemptions) -> Option<Difference> {
        let mut difference = self.difference;
        if self.is_complete {
            difference.only_found = self.unlisted.listed;
        }
        let is_exempt = |it: &Violation| {
            exemptions.has_namespace(if it.kind == "Namespace" { &it.name } else { &it.namespace })
        };
        if difference.in_status.is_none() {
            difference.note = Some("its status has no audit to compare with".into());
        } else if difference.only_in_status.iter().any(is_exempt) {
            difference.note.get_or_insert("Usher exempts the namespaces of some of these".into());
        }
        let is_same = difference.in_status == Some(difference.found)
            && difference.only_in_status.is_empty()
            && difference.note.is_none();
        (!is_same).then_some(difference)
    }
}

/// A long message is cut short, and Gatekeeper's limit for that can be changed.
fn is_same(a: &Violation, b: &Violation) -> bool {
    let starts = |long: &str, short: &str| {
        short.strip_suffix("...").is_some_and(|start| long.starts_with(start))
    };
    (&a.group, &a.kind, &a.namespace, &a.name) == (&b.group, &b.kind, &b.namespace, &b.name)
        && (a.message == b.message
            || starts(&a.message, &b.message)
            || starts(&b.message, &a.message))
}
