//! Which objects would run, and why the others would not.

use std::sync::Arc;

use anyhow::Result;
use serde::Serialize;
use serde_json::Value;
use usher_workers::{
    evaluators::CompileOptions,
    formats::{
        document::{Dialect, Reader, SourceFile},
        gatekeeper::{
            Assembled, Kind, Object, Settings, Strictness, assemble, is_gatekeepers, name_of,
            suite::is_meant_as_suite,
        },
        unsupported_tool,
    },
    lint::Linter,
    objects::Objects,
    policy::{Policy, Warning},
};

use crate::{
    api::Api,
    cluster::gatekeeper::{Listings, target_of},
};

/// What would become of one object.
#[derive(Serialize)]
pub(super) struct Verdict {
    /// `Kind/name`.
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
    pub(super) policies: Vec<Arc<Policy>>,
    #[serde(skip)]
    pub(super) is_only_for_vap: bool,
}

/// An object, or why it cannot be read.
struct Found {
    name: String,
    place: Option<String>,
    read: Result<Arc<Object>, String>,
}

/// Files are read as strictly as `kubectl apply` would be answered.
pub(super) fn in_files(
    files: &[SourceFile],
    gatekeeper_namespace: &str,
    options: &CompileOptions,
    known: &Objects,
) -> Result<Vec<Verdict>> {
    let mut reader = Reader::new(Dialect::Usher);
    let mut found = Vec::new();
    for file in files {
        for manifest in reader.all(file)? {
            let Ok((api_version, kind)) = manifest.type_of() else { continue };
            let read = match unsupported_tool(api_version) {
                Some(cause) => Err(cause),
                None if !is_gatekeepers(api_version, kind)
                    || is_meant_as_suite(api_version, kind) =>
                {
                    continue;
                }
                None if is_misplaced_config(&manifest.value, gatekeeper_namespace) => Err(format!(
                    "a cluster reads only the Config in {gatekeeper_namespace}; see --gatekeeper-namespace"
                )),
                None => {
                    Object::read(&manifest.value, Strictness::Strict).map_err(|it| it.to_string())
                }
            };
            let place = Some(format!("{}:{}", file.name, manifest.line()));
            found.push(Found { name: name_of(&manifest.value), place, read: read.map(Arc::new) });
        }
    }
    Ok(judge(found, Settings { options, is_shadow: false, strictness: Strictness::Strict }, known))
}

/// A Config without a namespace gets one when it is applied.
fn is_misplaced_config(object: &Value, gatekeeper_namespace: &str) -> bool {
    let namespace = object["metadata"]["namespace"].as_str();
    object["kind"] == Kind::CONFIG.name && namespace.is_some_and(|it| it != gatekeeper_namespace)
}

pub(super) async fn in_cluster(
    api: &Api,
    listings: &Listings,
    options: &CompileOptions,
    known: &Objects,
) -> Result<Vec<Verdict>> {
    let mut found = Vec::from_iter(listings.all().map(|stored| {
        let accepted = stored.accepted.as_ref().filter(|_| stored.error.is_none());
        let read = accepted
            .map(|(read, _)| read.clone())
            .ok_or_else(|| stored.error.clone().unwrap_or_default());
        Found { name: stored.name.clone(), place: None, read }
    }));
    for kind in [Kind::PROVIDER, Kind::CONNECTION] {
        for object in api.list_if_served(&target_of(&kind)).await? {
            let read = Object::read(&object, Strictness::Lenient)
                .map(Arc::new)
                .map_err(|it| it.to_string());
            found.push(Found { name: name_of(&object), place: None, read });
        }
    }
    Ok(judge(found, Settings { options, is_shadow: false, strictness: Strictness::Lenient }, known))
}

fn judge(found: Vec<Found>, settings: Settings<'_>, known: &Objects) -> Vec<Verdict> {
    let linter = Linter::new(known);
    let read = Vec::from_iter(found.iter().filter_map(|it| it.read.as_deref().ok()));
    let mut assembled = assemble(&read, settings).into_iter();
    let verdict = |Found { name, place, read }: Found| {
        let Assembled { policies, mut warnings, error, .. } =
            read.is_ok().then(|| assembled.next()).flatten().unwrap_or_default();
        warnings.extend(policies.first().into_iter().flat_map(|policy| linter.policy(policy)));
        let is_only_for_vap = read.as_ref().is_ok_and(|object| object.is_only_for_vap());
        let reason = read.err().or(error.map(|error| error.to_string()));
        Verdict {
            name,
            place,
            runs: reason.is_none(),
            reason,
            warnings: warnings.iter().map(Warning::to_string).collect(),
            policies: policies.into_iter().map(Arc::new).collect(),
            is_only_for_vap,
        }
    };
    let mut verdicts = Vec::from_iter(found.into_iter().map(verdict));
    verdicts.sort_by(|a, b| (a.runs, &a.name).cmp(&(b.runs, &b.name)));
    verdicts
}
