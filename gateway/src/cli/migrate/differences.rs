//! Scans the cluster, and compares the violations with those that the other tool has recorded.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::Result;
use serde::Serialize;
use usher_workers::{
    engine::{EngineConfig, PolicySource},
    matching::Exemptions,
    policy::Effect,
    registry::Verifier,
};

use super::{
    objects::Verdict,
    records::{Record, Records},
};
use crate::{
    cli::stored::Cluster,
    host::Services,
    scan::{
        Gap, Scanner,
        audit::{Audit, MAX_LISTED, Violation},
        is_scanned,
    },
};

const OBJECTS_PER_SECOND: usize = 2000;

/// How one policy's violations differ.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Difference {
    pub(super) policy: String,
    /// How many the other tool has recorded, if it has looked.
    pub(super) recorded: Option<usize>,
    pub(super) found: usize,
    /// Some of the violations that the other tool lists, and Usher does not find.
    pub(super) only_recorded: Vec<Violation>,
    /// Some of the violations that the other tool lacks. Empty if that lists only some of its own.
    pub(super) only_found: Vec<Violation>,
    /// What may explain that, or why the comparison is not complete.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) note: Option<String>,
}

/// One policy's comparison, while the scan runs.
struct Comparison {
    difference: Difference,
    /// The recorded violations that have not been found yet, by namespace and name.
    unfound: BTreeMap<(String, String), Vec<Violation>>,
    /// Whether the record lists all of its violations.
    is_complete: bool,
    /// The violations that the record does not list.
    unlisted: Audit,
}

/// The policies whose violations differ.
pub(super) async fn find(
    cluster: &Cluster,
    records: Records,
    objects: &[Verdict],
    exemptions: Exemptions,
) -> Result<Vec<Difference>> {
    let policies = Vec::from_iter(
        objects.iter().flat_map(|it| &it.policies).filter(|it| is_scanned(it)).cloned(),
    );
    let mut all = BTreeMap::from_iter(
        records.into_iter().map(|(name, record)| (name.clone(), Comparison::new(name, record))),
    );
    if !all.is_empty() {
        let surroundings = cluster.surroundings(&policies, "default").await?;
        let source = PolicySource::from(policies).and(surroundings);
        let new_host = Services::standalone(Verifier::for_command(None)).into_new_host();
        let config = EngineConfig { new_host, ..EngineConfig::offline(exemptions.clone()) };
        let engine = &Arc::new(config.load(source));
        let scanner =
            Scanner { api: &cluster.api, engine, per_second: OBJECTS_PER_SECOND, namespace: None };
        let gaps = scanner.run(|scanned| {
            for (policy, violation) in scanned.violations() {
                all.get_mut(&policy.name).into_iter().for_each(|it| it.add(violation.clone()));
            }
            let failures =
                [Effect::FailedOpen, Effect::NotNow].map(|it| scanned.decision.with_effect(it));
            for failure in failures.into_iter().flatten() {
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

fn place_of(violation: &Violation) -> (String, String) {
    (violation.namespace.clone(), violation.name.clone())
}

impl Comparison {
    fn new(policy: String, Record { total, listed }: Record) -> Self {
        let is_complete = total == Some(listed.len());
        let mut unfound = BTreeMap::<_, Vec<_>>::new();
        listed.into_iter().for_each(|it| unfound.entry(place_of(&it)).or_default().push(it));
        let difference = Difference { policy, recorded: total, ..Difference::default() };
        Self { difference, unfound, is_complete, unlisted: Audit::default() }
    }

    fn add(&mut self, found: Violation) {
        self.difference.found += 1;
        let listed = self.unfound.get_mut(&place_of(&found));
        let same =
            listed.and_then(|all| Some(all.remove(all.iter().position(|it| is_same(it, &found))?)));
        if same.is_none() {
            self.unlisted.add(found);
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
        // Those that nothing explains come first.
        let (exempt, others): (Vec<_>, Vec<_>) =
            self.unfound.into_values().flatten().partition(is_exempt);
        if difference.recorded.is_none() {
            let note = format!(
                "nothing is recorded to compare with, and Usher finds {}",
                difference.found
            );
            difference.note.get_or_insert(note);
        } else if !exempt.is_empty() {
            difference.note.get_or_insert("Usher exempts the namespaces of some of these".into());
        }
        difference.only_recorded = others.into_iter().chain(exempt).take(MAX_LISTED).collect();
        let is_same = difference.recorded == Some(difference.found)
            && difference.only_recorded.is_empty()
            && difference.note.is_none();
        (!is_same).then_some(difference)
    }
}

/// A long message is cut short, and Gatekeeper's limit for that can be changed.
fn is_same(recorded: &Violation, found: &Violation) -> bool {
    let starts = |long: &str, short: &str| {
        short.strip_suffix("...").is_some_and(|start| long.starts_with(start))
    };
    (&recorded.group, &recorded.kind) == (&found.group, &found.kind)
        && (recorded.message.is_empty()
            || recorded.message == found.message
            || starts(&recorded.message, &found.message)
            || starts(&found.message, &recorded.message))
}
