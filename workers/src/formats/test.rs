//! The PolicyTest: requests, and what policies are expected to make of them.

use serde::Deserialize;
use serde_json::Value;
use usher_proto::matching::Operation;

use super::{
    document::{FileError, Located, Manifest},
    usher::TEST_KIND,
};
use crate::{
    admission::access::GivenAnswer,
    kubernetes::field::{FieldPath, closest},
};

/// A PolicyTest's spec. Its paths are relative to its file.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PolicyTest {
    pub policies: Vec<String>,
    /// The objects that exist: each a path, or the object itself.
    #[serde(default)]
    pub cluster: Vec<Value>,
    pub cases: Vec<Case>,
}

/// One request. Each object is a path, or the object itself.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Case {
    pub name: String,
    #[serde(skip)]
    pub line: usize,
    pub object: Option<Value>,
    pub old_object: Option<Value>,
    pub operation: Option<Operation>,
    #[serde(default)]
    pub sub_resource: String,
    /// The fields of a CONNECT's options, such as `command`.
    #[serde(default)]
    pub options: serde_json::Map<String, Value>,
    #[serde(default)]
    pub user: User,
    /// The authorizer's answers. The first that fits a check is its answer.
    pub authorizer: Option<Vec<GivenAnswer>>,
    /// Why the case is not run.
    pub skip: Option<String>,
    pub expect: Expectation,
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct User {
    pub username: Option<String>,
    pub groups: Option<Vec<String>>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Expectation {
    pub allowed: Option<bool>,
    /// All the violations, in any order.
    pub violations: Option<Vec<ExpectedViolation>>,
    /// The object after the mutations.
    pub object: Option<Value>,
    /// Whether any policy applies.
    pub matched: Option<bool>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ExpectedViolation {
    pub policy: String,
    /// The name of the validation.
    pub validation: Option<String>,
    /// A regular expression that some part of the message matches.
    pub message: Option<String>,
}

impl PolicyTest {
    /// The test that a manifest holds. `None` if it is something else.
    pub fn read(file: &str, manifest: Manifest) -> Result<Option<Self>, FileError> {
        let document = Located::new(file, manifest);
        let api_version = document.manifest.text("/apiVersion");
        if !is_meant_as_test(&document) {
            return Ok(None);
        } else if (api_version, document.kind()) != (usher_proto::API_VERSION, TEST_KIND) {
            let cause =
                format!("a test has apiVersion {} and kind {TEST_KIND}", usher_proto::API_VERSION);
            return Err(document.error(cause));
        }
        let mut test: Self = document.spec()?;
        test.check().map_err(|error| document.field_error(error))?;
        let written = &document.manifest.value["spec"];
        // Reading a spec drops nulls, which in an object may mean something.
        test.cluster = written["cluster"].as_array().cloned().unwrap_or_default();
        for (index, case) in test.cases.iter_mut().enumerate() {
            let at = FieldPath::spec().field("cases").item(index);
            case.line = document.manifest.line_of(&at);
            let written = &written["cases"][index];
            if written["expect"].get("violations").is_some_and(Value::is_null) {
                let error =
                    at.field("expect").field("violations").error("is empty; write [] for none");
                return Err(document.field_error(error));
            }
            let unless_null = |value: &Value| Some(value.clone()).filter(|it| !it.is_null());
            case.object = unless_null(&written["object"]);
            case.old_object = unless_null(&written["oldObject"]);
            case.expect.object = unless_null(&written["expect"]["object"]);
        }
        Ok(Some(test))
    }

    fn check(&self) -> Result<(), crate::kubernetes::field::FieldError> {
        let spec = FieldPath::spec();
        spec.field("policies").require(!self.policies.is_empty(), "needs at least one path")?;
        spec.field("cases").require(!self.cases.is_empty(), "needs at least one case")?;
        let mut names = foldhash::HashSet::default();
        for (index, case) in self.cases.iter().enumerate() {
            let at = spec.field("cases").item(index);
            at.field("name").require(names.insert(&case.name), "is used twice")?;
            at.require(case.object.is_some() || case.old_object.is_some(), "needs an object")?;
            let has_reason = case.skip.as_ref().is_none_or(|reason| !reason.trim().is_empty());
            at.field("skip").require(has_reason, "needs a reason")?;
            let Expectation { allowed, violations, object, matched } = &case.expect;
            let at = at.field("expect");
            at.require(
                allowed.is_some() || violations.is_some() || object.is_some() || matched.is_some(),
                "needs at least one of allowed, violations, object and matched",
            )?;
            for (index, violation) in violations.iter().flatten().enumerate() {
                let at = at.field("violations").item(index).field("message");
                usher_cel::is_match(violation.message.as_deref().unwrap_or_default(), "")
                    .map_err(|why| at.error(format!("is not a regular expression: {why}")))?;
            }
        }
        Ok(())
    }
}

/// Whether a document is a test, if perhaps one with a mistake in its kind or its apiVersion.
/// To pass over that one would be to report a green run without it.
fn is_meant_as_test(document: &Located) -> bool {
    let (api_version, kind) = (document.manifest.text("/apiVersion"), document.kind());
    let has_cases = document.manifest.value["spec"].get("cases").is_some();
    if api_version.starts_with("usher") {
        has_cases || closest(kind, &[TEST_KIND]).is_some()
    } else {
        kind == TEST_KIND && !api_version.contains('.')
    }
}
