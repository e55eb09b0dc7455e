//! Which objects would run, and why the others would not.

use std::sync::Arc;

use anyhow::Result;
use serde::Serialize;
use serde_json::Value;
use usher_workers::{
    evaluators::CompileOptions,
    formats::{
        Assembled, Settings, Strictness,
        document::{self, Dialect, SourceFile},
        gatekeeper::{Kind, is_gatekeepers, suite::is_meant_as_suite},
        kyverno::{is_for_tests, is_kyvernos},
    },
    lint::Linter,
    objects::Objects,
    policy::{Policy, Warning},
};

use crate::{
    api::Api,
    cluster::tools::{Listings, Object, Reader, Tool, target_of},
};

/// What would become of one object.
#[derive(Serialize)]
pub(super) struct Verdict {
    /// `Kind/name`, or `Kind/namespace/name`.
    pub(super) name: String,
    /// Its file and line.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) place: Option<String>,
    pub(super) runs: bool,
    /// Why it would not run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) reason: Option<String>,
    pub(super) warnings: Vec<String>,
    #[serde(skip)]
    pub(super) tool: Tool,
    #[serde(skip)]
    pub(super) policies: Vec<Arc<Policy>>,
    /// Whether its tool leaves its enforcement to a policy of Kubernetes' own.
    #[serde(skip)]
    pub(super) is_for_native_policy: bool,
}

/// An object, or why it cannot be read.
struct Found {
    tool: Tool,
    name: String,
    place: Option<String>,
    read: Result<Arc<Object>, String>,
}

impl Found {
    fn read(reader: &Reader, object: &Value, strictness: Strictness) -> Self {
        let read = match reader {
            Reader::Gatekeeper(namespace) if is_misplaced_config(object, namespace) => {
                Err(format!(
                    "a cluster reads only the Config in {namespace}; see --gatekeeper-namespace"
                ))
            }
            _ => reader.read(object, strictness).map(Arc::new).map_err(|it| it.to_string()),
        };
        Self { tool: reader.tool(), name: reader.tool().name_of(object), place: None, read }
    }
}

/// A Config without a namespace gets one when it is applied.
fn is_misplaced_config(object: &Value, gatekeeper_namespace: &str) -> bool {
    let namespace = object["metadata"]["namespace"].as_str();
    object["kind"] == Kind::CONFIG.name && namespace.is_some_and(|it| it != gatekeeper_namespace)
}

/// Files are read as strictly as `kubectl apply` would be answered.
pub(super) fn in_files(
    files: &[SourceFile],
    [gatekeeper, kyverno]: &[Reader; 2],
    options: &CompileOptions,
    known: &Objects,
) -> Result<Vec<Verdict>> {
    let strictness = Strictness::Strict;
    let mut documents = document::Reader::new(Dialect::Usher);
    let mut found = Vec::new();
    for file in files {
        for manifest in documents.all(file)? {
            let reader = match manifest.type_of() {
                Ok((group, kind)) if is_meant_as_suite(group, kind) || is_for_tests(group) => {
                    continue;
                }
                Ok((api_version, kind)) if is_gatekeepers(api_version, kind) => gatekeeper,
                Ok((api_version, kind)) if is_kyvernos(api_version, kind) => kyverno,
                _ => continue,
            };
            let place = Some(format!("{}:{}", file.name, manifest.line()));
            found.push(Found { place, ..Found::read(reader, &manifest.value, strictness) });
        }
    }
    Ok(judge(found, Settings { options, is_shadow: false, strictness }, known))
}

pub(super) async fn in_cluster(
    api: &Api,
    [gatekeeper, _]: &[Reader; 2],
    listings: &[Listings; 2],
    options: &CompileOptions,
    known: &Objects,
) -> Result<Vec<Verdict>> {
    let strictness = Strictness::Lenient;
    let mut found = Vec::new();
    for (tool, listings) in Tool::ALL.into_iter().zip(listings) {
        found.extend(listings.all().map(|stored| {
            let accepted = stored.accepted.as_ref().filter(|_| stored.error.is_none());
            let read = accepted.map(|(read, _)| read.clone());
            let read = read.ok_or_else(|| stored.error.clone().unwrap_or_default());
            Found { tool, name: stored.name.clone(), place: None, read }
        }));
    }
    for kind in [Kind::PROVIDER, Kind::CONNECTION] {
        let objects = api.list_if_served(&target_of(&kind)).await?;
        found.extend(objects.iter().map(|object| Found::read(gatekeeper, object, strictness)));
    }
    Ok(judge(found, Settings { options, is_shadow: false, strictness }, known))
}

fn judge(found: Vec<Found>, settings: Settings<'_>, known: &Objects) -> Vec<Verdict> {
    let linter = Linter::new(known);
    let read = Vec::from_iter(found.iter().filter_map(|it| it.read.as_deref().ok()));
    let mut assembled = Object::assemble(&read, settings).into_iter();
    let verdict = |Found { tool, name, place, read }: Found| {
        let Assembled { policies, mut warnings, error, .. } =
            read.is_ok().then(|| assembled.next()).flatten().unwrap_or_default();
        warnings.extend(policies.first().into_iter().flat_map(|policy| linter.policy(policy)));
        let is_for_native_policy = read.as_deref().is_ok_and(|object| match object {
            Object::Gatekeeper(object) => object.is_only_for_vap(),
            Object::Kyverno(object) => object.generates_native_policy(),
        });
        let reason = read.err().or(error.map(|error| error.to_string()));
        Verdict {
            name,
            place,
            runs: reason.is_none(),
            reason,
            warnings: warnings.iter().map(Warning::to_string).collect(),
            tool,
            policies: policies.into_iter().map(Arc::new).collect(),
            is_for_native_policy,
        }
    };
    let mut verdicts = Vec::from_iter(found.into_iter().map(verdict));
    verdicts.sort_by(|a, b| (a.runs, &a.name).cmp(&(b.runs, &b.name)));
    verdicts
}
