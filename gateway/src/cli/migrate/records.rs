//! The violations that the other tool has recorded: in its constraints' status, or in its reports.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::Value;
use usher_workers::{
    evaluators::KyvernoOptions,
    kubernetes::resources::{ResourceType, split_api_version},
    policy::Policy,
};

use crate::{
    api::{Api, ApiResult, Target, text},
    cluster::tools::Listings,
    scan::audit::Violation,
};

/// Where Kyverno writes, by its version and its settings.
const REPORTS: [(&str, &str); 4] = [
    ("wgpolicyk8s.io/v1alpha2", "policyreports"),
    ("wgpolicyk8s.io/v1alpha2", "clusterpolicyreports"),
    ("openreports.io/v1alpha1", "reports"),
    ("openreports.io/v1alpha1", "clusterreports"),
];
const SOURCES: [&str; 2] = ["KyvernoValidatingPolicy", "kyverno"];

/// The record of each policy that is scanned, by the policy's name.
pub(super) type Records = BTreeMap<String, Record>;

#[derive(Default)]
pub(super) struct Record {
    /// How many violations there are. `None` if the tool has recorded no look at the policy.
    pub(super) total: Option<usize>,
    /// Some or all of them. One whose message is empty is an error, which each tool words differently.
    pub(super) listed: Vec<Violation>,
}

pub(super) fn in_statuses(listings: &Listings, policies: &[&Arc<Policy>]) -> Records {
    let audited = listings.all().filter(|stored| policies.iter().any(|it| it.name == stored.name));
    let record = |status: &Value| Record {
        total: status["totalViolations"].as_u64().map(|total| total as usize),
        listed: serde_json::from_value(status["violations"].clone()).unwrap_or_default(),
    };
    audited.map(|stored| (stored.name.clone(), record(&stored.object["status"]))).collect()
}

pub(super) async fn in_reports(
    api: &Api,
    policies: &[&Arc<Policy>],
    options: &KyvernoOptions,
) -> ApiResult<Records> {
    let mut records =
        Records::from_iter(policies.iter().map(|it| (it.name.clone(), Record::default())));
    for (api_version, plural) in REPORTS {
        let target = Target::new(api_version, plural);
        let mut pages = api.pages(&target);
        loop {
            let page = match pages.next().await {
                Err(error) if error.code == 404 => None,
                page => page?,
            };
            let Some(page) = page else { break };
            page.into_objects().for_each(|report| add(&report, options, &mut records));
        }
    }
    Ok(records)
}

fn add(report: &Value, options: &KyvernoOptions, records: &mut Records) {
    let results = report["results"].as_array().into_iter().flatten();
    for result in results.filter(|result| SOURCES.contains(&text(result, "/source"))) {
        let Some(record) = records.get_mut(text(result, "/policy")) else { continue };
        let total = record.total.get_or_insert(0);
        let message = match text(result, "/result") {
            "fail" | "warn" => text(result, "/message"),
            "error" => "",
            _ => continue,
        };
        let subjects = result["resources"]
            .as_array()
            .map_or(std::slice::from_ref(&report["scope"]), Vec::as_slice);
        for subject in subjects.iter().filter(|subject| !is_left_alone(subject, options)) {
            let (group, version) = split_api_version(text(subject, "/apiVersion"));
            *total += 1;
            record.listed.push(Violation {
                group: group.into(),
                version: version.into(),
                kind: text(subject, "/kind").into(),
                namespace: text(subject, "/namespace").into(),
                name: text(subject, "/name").into(),
                message: message.into(),
                enforcement_action: String::new(),
            });
        }
    }
}

/// Whether it is something that Kyverno scans, and never judges at admission.
fn is_left_alone(subject: &Value, options: &KyvernoOptions) -> bool {
    let resource = ResourceType::guess(text(subject, "/apiVersion"), text(subject, "/kind"));
    options.ignored_resources.contains(&resource.plural)
        || options.own_namespace.as_deref() == Some(text(subject, "/namespace"))
}
