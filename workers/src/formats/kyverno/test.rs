//! Kyverno's Test, and the files that stand in for its cluster.

use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};
use usher_cel::json::Document;
use usher_proto::matching::{MatchPolicy, Operation};

use super::{Object, assemble, is_kyvernos};
use crate::{
    engine::PolicySource,
    evaluators::{CompileOptions, KyvernoOptions},
    formats::{
        Settings, Strictness,
        document::{FileError, Located, Manifest},
        reading::Reading,
    },
    kubernetes::{
        field::{FieldPath, closest, did_you_mean},
        resources::split_api_version,
    },
    objects::{ObjectCache, Objects, index::Index},
    policy::Warning,
    registry::with_doubles,
};

pub const TEST_GROUP: &str = "cli.kyverno.io";
const TEST_KIND: &str = "Test";

/// A test. Its paths are relative to its file.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Test {
    pub policies: Vec<String>,
    pub resources: Vec<String>,
    pub exceptions: Vec<String>,
    pub cluster_resources: Vec<String>,
    /// The file of the values, unless they are given inline.
    pub variables: Option<String>,
    pub values: Option<Value>,
    pub userinfo: Option<String>,
    pub context: Option<String>,
    pub results: Vec<Expected>,
    /// Assertions in Kyverno's JSON language, which Usher does not run.
    pub checks: Vec<IgnoredAny>,
    #[serde(skip)]
    pub line: usize,
    /// Its unknown fields.
    #[serde(skip)]
    pub notes: Vec<FileError>,
}

/// The fields that only name a test, or serve policies that are refused anyway.
const UNUSED_FIELDS: [&str; 11] = [
    "apiVersion",
    "kind",
    "metadata",
    "name",
    "targetResources",
    "paramResources",
    "jsonPayload",
    "httpPayloads",
    "envoyPayloads",
    "apiCallResponses",
    "globalContextEntries",
];

/// The fields of a result that say what is tested. A mistake in one would test less, or nothing.
const RESULT_FIELDS: [&str; 6] =
    ["resources", "resource", "resourceSpecs", "patchedResources", "patchedResource", "operation"];

/// One of a test's `results`. Its other fields are often misspelt, and say nothing that is needed.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Expected {
    pub policy: String,
    /// Each a name, or `namespace/name`. None means every resource.
    #[serde(default)]
    pub resources: Vec<String>,
    pub resource: Option<String>,
    #[serde(default)]
    pub resource_specs: Vec<ResourceSpec>,
    pub result: Verdict,
    #[serde(alias = "patchedResource")]
    pub patched_resources: Option<String>,
    pub operation: Option<Operation>,
    #[serde(skip)]
    pub line: usize,
}

#[derive(Deserialize)]
pub struct ResourceSpec {
    #[serde(default)]
    pub namespace: String,
    pub name: String,
}

/// A policy's one result for a resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Pass,
    Fail,
    Skip,
    Error,
    Warn,
}

/// What exists beside a test's resources, each as it is written.
#[derive(Default)]
pub struct Surroundings {
    /// What `resource.Get` and `resource.List` find.
    pub objects: Vec<Value>,
    pub namespaces: Vec<Value>,
    pub images: Vec<Value>,
    /// The namespaces that the resources are in. Of one that nothing describes, `namespaceObject` is null.
    pub namespaces_in_use: Vec<String>,
}

/// Whether an object of this type is a test, if perhaps one with a mistake in its type.
pub fn is_meant_as_test(api_version: &str, kind: &str) -> bool {
    let (group, _) = split_api_version(api_version);
    (group == TEST_GROUP && closest(kind, &[TEST_KIND]).is_some())
        || (kind == TEST_KIND && closest(group, &[TEST_GROUP]).is_some())
}

impl Test {
    pub fn read(file: &str, manifest: Manifest) -> Result<Self, FileError> {
        let document = Located::new(file, manifest);
        let Manifest { value, .. } = &*document.manifest;
        let (group, _) = split_api_version(document.manifest.text("/apiVersion"));
        // Kyverno also takes a file of the right name that has no type at all.
        if ![(TEST_GROUP, TEST_KIND), ("", "")].contains(&(group, document.kind())) {
            return Err(document.error(format!(
                "a test has apiVersion {TEST_GROUP}/v1alpha1 and kind {TEST_KIND}"
            )));
        }
        document.refuse_duplicates()?;
        let fields = value.as_object().into_iter().flatten();
        let used = fields.filter(|(name, _)| !UNUSED_FIELDS.contains(&name.as_str()));
        let used = Value::from_iter(used.map(|(name, value)| (name.clone(), value.clone())));
        let mut reading = Reading::new(Strictness::Lenient);
        let at = FieldPath::default();
        let mut test: Self =
            reading.map(&used, &at).map_err(|error| document.field_error(error))?;
        let locate = |it: &Warning| document.error_at(document.manifest.line_of(&it.at), it);
        test.notes = reading.warnings.iter().map(locate).collect();
        test.line = document.manifest.line();
        for (index, expected) in test.results.iter_mut().enumerate() {
            let at = at.field("results").item(index);
            expected.line = document.manifest.line_of(&at);
            let given = value["results"][index].as_object().into_iter().flatten();
            for (field, _) in given.filter(|(field, _)| !RESULT_FIELDS.contains(&field.as_str())) {
                if let Some(meant) = closest(field, &RESULT_FIELDS).filter(|_| field != "result") {
                    let cause = format!("is not a field{}", did_you_mean(Some(meant)));
                    return Err(document.field_error(at.field(field).error(cause)));
                }
            }
        }
        let lists = [
            ("policies", test.policies.len()),
            ("results", test.results.len() + test.checks.len()),
        ];
        for (field, count) in lists {
            at.field(field)
                .require(count > 0, "is missing, or is empty")
                .map_err(|it| document.field_error(it))?;
        }
        Ok(test)
    }
}

/// The policies among some manifests, with exactly these surroundings.
pub fn policies(
    manifests: Vec<(String, Manifest)>,
    surroundings: &Surroundings,
) -> Result<PolicySource, FileError> {
    let kyverno = KyvernoOptions { namespaced_resources: None, ..KyvernoOptions::default() };
    let options = CompileOptions { kyverno, ..CompileOptions::default() };
    let strictness = Strictness::Strict;
    let documents = manifests.into_iter().map(|(file, manifest)| Located::new(&file, manifest));
    let documents = Vec::from_iter(
        documents.filter(|it| is_kyvernos(it.manifest.text("/apiVersion"), it.kind())),
    );
    let read = documents.iter().map(|document| {
        document.read_with(|object| Object::read(object, &options.kyverno, strictness))
    });
    let read = read.collect::<Result<Vec<_>, _>>()?;
    let settings = Settings { options: &options, is_shadow: false, strictness };
    let mut source = PolicySource::default();
    for (document, assembled) in documents.iter().zip(assemble(&Vec::from_iter(&read), settings)) {
        assembled.error.map_or(Ok(()), |error| Err(document.field_error(error)))?;
        for mut policy in assembled.policies {
            // Nothing here could convert an object to the version that a rule names.
            policy.matcher.constraints.policy = MatchPolicy::Exact;
            source.policies.push(policy.into());
        }
    }
    let cache = surroundings.cache_for(&source);
    source.caches.push(cache.map_err(|cause| FileError::new("the context", 1, cause))?);
    Ok(source)
}

impl Surroundings {
    /// Adds what a file of values says of namespaces.
    pub fn add_values(&mut self, values: &Value) {
        let items = |field: &str| values[field].as_array().into_iter().flatten();
        let labelled = items("namespaceSelector")
            .map(|it| json!({"metadata": {"name": it["name"], "labels": it["labels"]}}));
        self.namespaces.extend(labelled.chain(items("namespaces").cloned()));
    }

    /// Adds a Context's or a ClusterResource's objects and images, or else the object itself.
    pub fn add(&mut self, object: Value) {
        if !super::is_for_tests(object["apiVersion"].as_str().unwrap_or(TEST_GROUP))
            && object["kind"].is_string()
        {
            return self.objects.push(object);
        }
        let items = |field: &str| object["spec"][field].as_array().into_iter().flatten().cloned();
        self.objects.extend(items("resources"));
        self.images.extend(items("images"));
    }

    fn cache_for(
        &self,
        source: &PolicySource,
    ) -> Result<Arc<ObjectCache>, Box<dyn std::error::Error>> {
        let name_in = |value: &Value, pointer| {
            value.pointer(pointer).and_then(Value::as_str).unwrap_or_default().to_owned()
        };
        let mut images = HashMap::default();
        for image in &self.images {
            images.insert(
                name_in(image, "/image"),
                Arc::new(Document::from_value(&with_doubles(image))?),
            );
        }
        let mut cache =
            ObjectCache { from_files: true, images: Some(images), ..ObjectCache::default() };
        for spec in source.policies.iter().flat_map(|policy| policy.indexes()) {
            cache.indexes.insert(spec.id.clone(), Arc::new(Index::empty(spec)));
        }
        for object in &self.objects {
            cache.describe(object)?;
        }
        for namespace in &self.namespaces {
            let document =
                Document::from_value(&crate::kubernetes::field::without_nulls(namespace))?;
            cache
                .namespaces
                .get_mut()
                .insert(name_in(namespace, "/metadata/name"), document.into());
        }
        let null = Arc::new(Document::from_value(&Value::Null)?);
        for name in &self.namespaces_in_use {
            cache.namespaces.get_mut().entry(name.clone()).or_insert_with(|| null.clone());
        }
        let cache = Arc::new(cache);
        let kinds = Objects::new(vec![cache.clone()]);
        for object in &self.objects {
            let resource = kinds.resource_of(object);
            let mut object = object.clone();
            let is_known = kinds.resource(&resource.api_version(), &resource.kind).is_some();
            if let Some(metadata) =
                object["metadata"].as_object_mut().filter(|_| is_known && resource.namespaced)
            {
                metadata.entry("namespace").or_insert_with(|| "default".into());
            }
            let document = Document::from_value(&object)?;
            cache
                .indexes
                .values()
                .filter(|it| it.is_for(&resource))
                .for_each(|it| it.put(&document));
        }
        Ok(cache)
    }
}
