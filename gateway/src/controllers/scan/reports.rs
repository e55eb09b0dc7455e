//! A scan's results as OpenReports: one for each namespace that has any, and one for the rest.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use usher_workers::{
    admission::workloads::workload_of,
    engine::{Excepted, PolicyResult},
    kubernetes::field::without_nulls,
    policy::{About, Effect, Policy},
    runtime::fingerprint,
};

use crate::{
    api::{ApiResult, Target, text},
    cluster::installation::NAME_LABEL,
    controllers::Leader,
    scan::Scanned,
    text::clipped,
};

const API_VERSION: &str = "openreports.io/v1alpha1";
const FINGERPRINT: &str = "usher.dev/fingerprint";
/// Reports have filled etcd before. Beyond these, results are only counted.
const MAX_REPORTS: usize = 1000;
const MAX_REPORT_BYTES: usize = 512 << 10;
const MAX_TOTAL_BYTES: usize = 16 << 20;
const MAX_MESSAGE_BYTES: usize = 1024;
/// The word that a report has for each effect.
const RESULTS: [(Effect, &str); 4] = [
    (Effect::Violation, "fail"),
    (Effect::Warning, "warn"),
    (Effect::NotNow, "error"),
    (Effect::FailedOpen, "error"),
];

/// The results of one scan, by namespace.
#[derive(Default)]
pub(super) struct Reports {
    all: BTreeMap<String, Report>,
    passes: BTreeMap<String, u64>,
    bytes: usize,
    pub(super) dropped: u64,
}

#[derive(Default)]
struct Report {
    /// The report's results as JSON, which is a tenth of the size of a tree of values.
    results: Vec<String>,
    bytes: usize,
    summary: BTreeMap<&'static str, u64>,
}

/// One of a report's results.
struct Entry<'a> {
    policy: &'a Policy,
    result: &'static str,
    message: String,
    validation: Option<&'a str>,
    via: Option<&'static str>,
}

impl Entry<'_> {
    /// `workload` is the one that `object` belongs to.
    fn into_json(self, object: Value, workload: Option<String>) -> String {
        let About { description, severity, help_url } = &self.policy.about;
        let properties = json!({
            "action": self.policy.enforcement.strongest_action(), "description": description,
            "helpURL": help_url, "workload": workload, "via": self.via,
        });
        let entry = json!({
            "policy": self.policy.name, "rule": self.validation, "result": self.result, "severity": severity,
            "message": clipped(self.message, MAX_MESSAGE_BYTES), "resources": [object], "properties": properties,
        });
        without_nulls(&entry).to_string()
    }
}

impl Reports {
    pub(super) fn add(&mut self, scanned: &Scanned<'_>) {
        let Scanned { resource, admission, decision, .. } = scanned;
        let request = admission.review.attributes();
        let namespace = if request.is_namespaced() { request.namespace } else { "" };
        let passes = scanned.results().filter(|(_, result)| *result == PolicyResult::Pass).count();
        *self.passes.entry(namespace.to_owned()).or_default() += passes as u64;
        let found = RESULTS.into_iter().flat_map(|(effect, result)| {
            decision.with_effect(effect).map(move |it| Entry {
                policy: &it.policy,
                result,
                message: it.message().into_owned(),
                validation: it.finding.validation(),
                via: it.via,
            })
        });
        let excepted =
            decision.excepted.iter().map(|Excepted { policy, exception, via, .. }| {
                let names = exception.validation_names.join(", ");
                let part = if names.is_empty() { names } else { format!(": {names}") };
                let message = format!("excepted by {}{part}", exception.name);
                let result = if exception.reports_pass { "pass" } else { "skip" };
                Entry { policy, result, message, validation: None, via: *via }
            });
        for entry in found.chain(excepted) {
            let object = json!({
                "apiVersion": resource.api_version(), "kind": resource.kind,
                "namespace": namespace, "name": request.name, "uid": request.object.at(&["metadata", "uid"]).as_str().unwrap_or_default(),
            });
            self.keep(
                namespace,
                entry.result,
                entry.into_json(object, workload_of(request.object)),
            );
        }
    }

    fn keep(&mut self, namespace: &str, result: &'static str, entry: String) {
        if self.all.len() >= MAX_REPORTS && !self.all.contains_key(namespace) {
            self.dropped += 1;
            return;
        }
        let report = self.all.entry(namespace.to_owned()).or_default();
        *report.summary.entry(result).or_default() += 1;
        if report.bytes + entry.len() > MAX_REPORT_BYTES
            || self.bytes + entry.len() > MAX_TOTAL_BYTES
        {
            self.dropped += 1;
        } else {
            report.bytes += entry.len();
            self.bytes += entry.len();

            report.results.push(entry);
        }
    }

    /// Does nothing in a cluster without the definitions.
    pub(super) async fn write(self, leader: &Leader) -> ApiResult<()> {
        let installation = &leader.replica.installation;
        let mut outcome = Ok(());
        for (kind, plural) in [("Report", "reports"), ("ClusterReport", "clusterreports")] {
            let target = Target::new(API_VERSION, plural);
            let mut stored = match stored(leader, &target).await {
                Err(error) if error.code == 404 => continue,
                stored => stored?,
            };
            for (namespace, report) in self
                .all
                .iter()
                .filter(|(namespace, _)| namespace.is_empty() == (kind == "ClusterReport"))
            {
                let mut summary = report.summary.clone();
                summary.insert("pass", self.passes.get(namespace).copied().unwrap_or_default());
                let seen = stored.remove(namespace);
                let content = fingerprint(&(&report.results, &summary));
                if seen
                    .as_ref()
                    .is_none_or(|seen| seen["metadata"]["annotations"][FINGERPRINT] != content)
                {
                    let results: Vec<Value> = report
                        .results
                        .iter()
                        .filter_map(|entry| serde_json::from_str(entry).ok())
                        .collect();
                    let metadata = json!({"name": installation.name, "labels": installation.labels(), "annotations": {FINGERPRINT: content}});
                    let object = json!({"apiVersion": API_VERSION, "kind": kind, "metadata": metadata, "source": "usher", "summary": summary, "results": results});
                    let target = target.clone().within(namespace);
                    // One namespace that refuses must not stop the rest.
                    match leader.term.write(&target, seen.as_ref(), object).await {
                        Err(error)
                            if error.code == 404 || error.message.contains("being terminated") => {}
                        written => outcome = outcome.and(written.map(drop)),
                    }
                }
            }
            for (namespace, stale) in stored {
                outcome = outcome.and(
                    leader.term.delete(&target.clone().within(&namespace), &stale).await.map(drop),
                );
            }
        }
        outcome
    }
}

/// The metadata of Usher's stored reports, by namespace.
async fn stored(leader: &Leader, target: &Target) -> ApiResult<BTreeMap<String, Value>> {
    let name = &leader.replica.installation.name;
    let target = target.clone().named(name).labelled(&format!("{NAME_LABEL}={name}"));
    let mut pages = leader.replica.api.pages(&target);
    let mut found = BTreeMap::new();
    while let Some(page) = pages.next().await? {
        for mut report in page.into_objects() {
            report["metadata"]
                .as_object_mut()
                .and_then(|metadata| metadata.remove("managedFields"));
            found.insert(
                text(&report, "/metadata/namespace").to_owned(),
                json!({"metadata": report["metadata"].take()}),
            );
        }
    }
    Ok(found)
}
