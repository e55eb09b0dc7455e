//! The files that one of Kyverno's tests names.

use std::path::Path;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use usher_proto::matching::Operation;
use usher_workers::{
    engine::PolicySource,
    formats::{
        document::{Dialect, FileError, Manifest, Reader},
        kyverno::{
            policy_name_of,
            test::{self, Surroundings, Test},
        },
    },
};

use super::namespace_of;
use crate::{cli::test::discovery::beside, disk};

pub(super) struct Inputs {
    /// The policies, or why they do not load.
    pub(super) source: Result<PolicySource, FileError>,
    /// Also those that have no rule that could match.
    pub(super) policy_names: Vec<String>,
    pub(super) resources: Vec<Value>,
    /// That of a result which names none.
    pub(super) operation: Operation,
    /// The `userInfo` of each request.
    pub(super) user: Value,
}

impl Inputs {
    pub(super) fn read(path: &Path, test: &Test) -> Result<Self> {
        let first_in = |file: &Option<String>| {
            Ok::<_, anyhow::Error>(objects_in(path, file.as_slice())?.into_iter().next())
        };
        let values = test.values.clone().or(first_in(&test.variables)?).unwrap_or_default();
        let operation = match &values["globalValues"]["request.operation"] {
            Value::Null => Operation::Create,
            given => serde_json::from_value(given.clone()).context("request.operation")?,
        };
        let user = first_in(&test.userinfo)?.and_then(|it| it.get("userInfo").cloned());
        let mut surroundings = Surroundings::default();
        surroundings.add_values(&values);
        let around = [test.context.as_slice(), &test.cluster_resources].concat();
        objects_in(path, &around)?.into_iter().for_each(|object| surroundings.add(object));

        let policies =
            manifests_in(path, &[&test.policies[..], &test.exceptions].concat(), Dialect::Usher)?;
        let is_policy =
            |it: &&Value| it["kind"].as_str().is_some_and(|kind| kind.ends_with("atingPolicy"));
        let policy_names =
            policies.iter().map(|(_, it)| &it.value).filter(is_policy).map(policy_name_of);
        let mut resources = objects_in(path, &test.resources)?;
        resources.retain(|resource| resource["kind"].is_string());
        surroundings.namespaces_in_use =
            resources.iter().map(|it| namespace_of(it).to_owned()).collect();
        Ok(Self {
            policy_names: policy_names.collect(),
            source: test::policies(policies, &surroundings),
            resources,
            operation,
            user: user.unwrap_or_else(|| json!({})),
        })
    }
}

/// The objects in some files or folders, whose paths are relative to the `test`.
pub(super) fn objects_in(test: &Path, paths: &[String]) -> Result<Vec<Value>> {
    let manifests = manifests_in(test, paths, Dialect::Kubectl)?;
    Ok(manifests.into_iter().map(|(_, manifest)| manifest.value).collect())
}

/// Each manifest, with the name of its file.
fn manifests_in(
    test: &Path,
    paths: &[String],
    dialect: Dialect,
) -> Result<Vec<(String, Manifest)>> {
    let mut reader = Reader::new(dialect);
    let mut all = Vec::new();
    for path in paths {
        for file in disk::read(&[beside(test, path)])? {
            all.extend(reader.all(&file)?.into_iter().map(|it| (file.name.clone(), it)));
        }
    }
    Ok(all)
}
