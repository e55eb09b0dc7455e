//! gator's Suite: constraints, objects, and the violations that are expected of each.

use std::sync::Arc;

use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};
use usher_cel::json::Document;

use super::{Kind, Object, Settings, Strictness, assemble, name_of, reading::Reading};
use crate::{
    engine::PolicySource,
    evaluators::CompileOptions,
    formats::document::{FileError, Located, Manifest},
    kubernetes::{
        field::{FieldError, FieldPath, closest},
        resources::split_api_version,
    },
    objects::{ObjectCache, Objects, index::Index},
    policy::Warning,
};

const SUITE_KIND: &str = "Suite";
pub const SUITE_GROUP: &str = "test.gatekeeper.sh";

/// A suite. Its paths are relative to its file.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Suite {
    #[serde(rename = "apiVersion")]
    _api_version: IgnoredAny,
    #[serde(rename = "kind")]
    _kind: IgnoredAny,
    #[serde(default, rename = "metadata")]
    _metadata: IgnoredAny,
    pub tests: Vec<Test>,
    #[serde(default)]
    pub skip: bool,
    /// Its unknown fields, which gator passes over.
    #[serde(skip)]
    pub notes: Vec<FileError>,
}

/// One constraint, and its cases.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Test {
    #[serde(default)]
    pub name: String,
    #[serde(skip)]
    pub line: usize,
    pub template: String,
    pub constraint: String,
    pub expansion: Option<String>,
    #[serde(default)]
    pub cases: Vec<Case>,
    /// Whether the constraint must be refused.
    #[serde(default)]
    pub invalid: bool,
    #[serde(default)]
    pub skip: bool,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Case {
    #[serde(default)]
    pub name: String,
    #[serde(skip)]
    pub line: usize,
    pub object: String,
    #[serde(default)]
    pub inventory: Vec<String>,
    #[serde(default)]
    pub assertions: Vec<Assertion>,
    #[serde(default)]
    pub skip: bool,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Assertion {
    #[serde(default)]
    pub violations: Count,
    /// A regular expression that some part of each counted message matches.
    pub message: Option<String>,
}

/// How many violations there must be.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(try_from = "Value")]
pub enum Count {
    #[default]
    Some,
    Exactly(usize),
}

impl TryFrom<Value> for Count {
    type Error = &'static str;

    fn try_from(given: Value) -> Result<Self, Self::Error> {
        match given {
            _ if given == true || given == "yes" => Ok(Self::Some),
            _ if given == false || given == "no" => Ok(Self::Exactly(0)),
            _ => given
                .as_u64()
                .map(|count| Self::Exactly(count as usize))
                .ok_or("must be yes, no or a number"),
        }
    }
}

/// Whether an object of this type is a suite, if perhaps one with a mistake in its type.
pub fn is_meant_as_suite(api_version: &str, kind: &str) -> bool {
    let (group, _) = split_api_version(api_version);
    group == SUITE_GROUP || (kind == SUITE_KIND && closest(group, &[SUITE_GROUP]).is_some())
}

impl Suite {
    pub fn read(file: &str, manifest: Manifest) -> Result<Self, FileError> {
        let document = Located::new(file, manifest);
        let api_version = document.manifest.text("/apiVersion");
        if split_api_version(api_version).0 != SUITE_GROUP || document.kind() != SUITE_KIND {
            return Err(document.error(format!(
                "a suite has apiVersion {SUITE_GROUP}/v1alpha1 and kind {SUITE_KIND}"
            )));
        }
        document.refuse_duplicates()?;
        let mut reading = Reading::new(Strictness::Lenient);
        let read = reading.map::<Self>(&document.manifest.value, &FieldPath::default());
        let mut suite = read.map_err(|error| document.field_error(error))?;
        let locate = |it: &Warning| document.error_at(document.manifest.line_of(&it.at), it);
        suite.notes = reading.warnings.iter().map(locate).collect();
        let at = FieldPath::default().field("tests");
        for (index, test) in suite.tests.iter_mut().enumerate() {
            let at = at.item(index);
            test.line = document.manifest.line_of(&at);
            for (index, case) in test.cases.iter_mut().enumerate() {
                case.line = document.manifest.line_of(&at.field("cases").item(index));
            }
            test.check(&at).map_err(|error| document.field_error(error))?;
        }
        Ok(suite)
    }
}

impl Test {
    fn check(&self, at: &FieldPath) -> Result<(), FieldError> {
        at.require(!self.invalid || self.cases.is_empty(), "may not have both cases and invalid")?;
        for (index, case) in self.cases.iter().enumerate().filter(|(_, case)| !case.skip) {
            let at = at.field("cases").item(index).field("assertions");
            at.require(!case.assertions.is_empty(), "needs at least one assertion")?;
            for (index, assertion) in case.assertions.iter().enumerate() {
                usher_cel::is_match(assertion.message.as_deref().unwrap_or_default(), "").map_err(
                    |why| {
                        at.item(index)
                            .field("message")
                            .error(format!("is not a regular expression: {why}"))
                    },
                )?;
            }
        }
        Ok(())
    }
}

/// One of Gatekeeper's objects, from a file that a suite names.
pub struct Fixture {
    document: Located,
    object: Object,
}

impl Fixture {
    /// Reads an object as gator does, which passes over unknown fields.
    pub fn read(file: &str, manifest: Manifest) -> Result<Self, FileError> {
        let document = Located::new(file, manifest);
        let object = Object::read(&document.manifest.value, Strictness::Lenient);
        Ok(Self { object: object.map_err(|error| document.field_error(error))?, document })
    }

    pub fn is_template(&self) -> bool {
        self.object.constraint_kind().is_some()
    }
}

/// The policies of some fixtures, with an inventory of exactly these objects, as they are written.
pub fn policies(fixtures: &[&Fixture], inventory: &[Value]) -> Result<PolicySource, FileError> {
    let in_inventory = |error: &dyn std::fmt::Display| FileError::new("inventory", 1, error);
    let gvks = inventory.iter().map(|object| {
        let (group, version) = split_api_version(object["apiVersion"].as_str().unwrap_or_default());
        json!({"group": group, "version": version, "kind": object["kind"]})
    });
    let sync = json!({
        "apiVersion": Kind::SYNC_SET.api_version(), "kind": Kind::SYNC_SET.name,
        "metadata": {"name": "inventory"}, "spec": {"gvks": Vec::from_iter(gvks)},
    });
    let sync = Object::read(&sync, Strictness::Strict).map_err(|error| in_inventory(&error))?;
    let objects = Vec::from_iter(fixtures.iter().map(|it| &it.object).chain([&sync]));
    let settings = Settings {
        options: &CompileOptions::default(),
        is_shadow: false,
        strictness: Strictness::Strict,
    };
    let mut source = PolicySource::default();
    for (fixture, assembled) in fixtures.iter().zip(assemble(&objects, settings)) {
        assembled.error.map_or(Ok(()), |error| Err(fixture.document.field_error(error)))?;
        source.policies.extend(assembled.policies.into_iter().map(Arc::new));
    }
    let mut cache = ObjectCache { from_files: true, ..ObjectCache::default() };
    for spec in source.policies.iter().flat_map(|policy| policy.indexes()) {
        cache.indexes.insert(spec.id.clone(), Arc::new(Index::empty(spec)));
    }
    let kinds = Objects::default();
    for object in inventory {
        let document = Document::from_value(object);
        let document =
            document.map_err(|error| in_inventory(&format!("{}: {error}", name_of(object))))?;
        let resource = kinds.resource_of(object);
        cache.indexes.values().filter(|it| it.is_for(&resource)).for_each(|it| it.put(&document));
        if object["apiVersion"] == "v1" && object["kind"] == "Namespace" {
            let name = object["metadata"]["name"].as_str().unwrap_or_default();
            cache.namespaces.get_mut().insert(name.to_owned(), Arc::new(document));
        }
    }
    source.caches.push(cache.into());
    Ok(source)
}
