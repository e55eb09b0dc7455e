//! What compiles in Kyverno's dialect, and that other scopes know nothing of it.

use std::{fs, path::Path};

use serde_json::{Value, json};
use usher_cel::{Arena, Evaluation, Expect, Reach, Reading, Scope};

use super::scope;
use crate::support::{self, corpus};

fn error(scope: &Scope, source: &str) -> String {
    scope.compile(source, Expect::Any).unwrap_err().to_string()
}

#[test]
fn what_usher_lacks_is_refused_with_the_way_forward() {
    for (source, message) in [
        (
            "http.Get('https://example.com')",
            "1:1: http.Get is not supported; to ask another service, write an AdmissionPolicy with \
             remote",
        ),
        (
            "globalContext.get('a', '')",
            "1:1: globalContext.get is not supported; use resource.Get or resource.List",
        ),
        (
            "!resource.post('v1', 'a', {})",
            "1:2: resource.post is not supported; to check what a user may do, write an \
             AdmissionPolicy, which has authorizer",
        ),
        (
            "image.GetMetadata('a')",
            "1:1: image.GetMetadata is not available in a namespaced policy; use a cluster-wide \
             policy",
        ),
        (
            "resource.Lsit('v1', 'a')",
            "1:1: undeclared reference to 'resource.Lsit'; did you mean 'resource.List'?",
        ),
        ("resource", "1:1: 'resource' must be followed by a call of one of its functions"),
        ("authorizer", "1:1: undeclared reference to 'authorizer': it is not available here"),
        ("[1].map(resource, resource.ToGVR('v1', 'a'))", "1:28: undeclared reference to 'ToGVR'"),
    ] {
        assert_eq!(error(&scope(Reach::Namespace), source), message);
    }
}

#[test]
fn an_ordinary_scope_has_none_of_the_names() {
    for (source, name) in [
        ("math.abs(1)", "math"),
        ("cel.bind(a, 1, a)", "cel"),
        ("base64.encode(b'')", "base64"),
        ("resource.List('v1', 'pods', '')", "resource"),
        ("image.GetMetadata('a')", "image"),
        ("http.Get('a')", "http"),
        ("time.now()", "time"),
        ("exceptions", "exceptions"),
        ("random()", "random"),
        ("sha256('a')", "sha256"),
        ("sha255('a')", "sha255"),
    ] {
        assert_eq!(
            error(&support::scope(), source),
            format!("1:1: undeclared reference to '{name}'")
        );
    }
    assert!(error(&support::scope(), "'a'.orValue('b')").contains("no matching overload"));
}

#[test]
fn only_what_means_the_same_in_kubernetes_is_portable() {
    let is_portable =
        |source| scope(Reach::Cluster).compile(source, Expect::Bool).unwrap().is_portable();
    assert!(is_portable("request.name == 'a' && object.?data.word.orValue('') == 'b'"));
    for source in [
        "'a'.orValue('b') == 'a'",
        "request.?name.orValue(1) == 1",
        "dyn(request).uid == ''",
        "cel.bind(a, true, a)",
        "math.abs(1) == 1",
        "isImage('nginx')",
        "object.name.matches('(')",
        "exceptions.allowedImages == []",
    ] {
        assert!(!is_portable(source), "{source}");
    }
}

#[test]
fn an_explanation_sees_through_a_bound_name() {
    let scope = scope(Reach::Cluster);
    let source = "object.all(item, cel.bind(spec, item.spec, spec.size < 3))";
    let program = scope.compile(source, Expect::Bool).unwrap();
    let object = support::document(&json!([{"spec": {"size": 1}}, {"spec": {"size": 5}}]));
    let inputs = support::with_object(&object);
    let arena = Arena::default();
    let mut evaluation = Evaluation::new(&arena, &scope, &inputs, support::BUDGET, &|| false);
    let reading = Reading { path: "object[1].spec.size".into(), value: Some("5".into()) };
    assert_eq!(evaluation.explain(&program), [reading]);
}

#[test]
fn time_now_reads_the_clock() {
    assert!(scope(Reach::Cluster).compile("time.now()", Expect::Any).unwrap().reads_clock());
}

#[test]
fn every_expression_of_kyvernos_library_compiles() {
    let test = "every_expression_of_kyvernos_library_compiles";
    let Some(directory) = corpus(test, "corpora/kyverno-policies") else { return };
    let mut policies = Vec::new();
    collect_policies(&directory, &mut policies);
    assert!(policies.len() > 100, "only {} policies were found", policies.len());
    let wrong = Vec::from_iter(policies.iter().filter_map(|policy| {
        let error = compile_policy(policy).err()?;
        Some(format!("{}: {error}", policy["metadata"]["name"]))
    }));
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

fn collect_policies(directory: &Path, policies: &mut Vec<Value>) {
    for path in fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            collect_policies(&path, policies);
            continue;
        }
        let text = fs::read_to_string(&path).unwrap_or_default();
        if text.lines().any(|line| line.starts_with("apiVersion: policies.kyverno.io/")) {
            let documents: Vec<Value> = serde_saphyr::from_multiple(&text)
                .unwrap_or_else(|error| panic!("{}: {error}", path.display()));
            policies.extend(documents);
        }
    }
}

fn compile_policy(policy: &Value) -> Result<(), usher_cel::CompileError> {
    let list = |field: &str| policy["spec"][field].as_array().into_iter().flatten();
    let mut scope = scope(Reach::Cluster);
    if policy["kind"] == "MutatingPolicy" {
        scope = scope.with_patch_types();
    }
    for variable in list("variables") {
        let [name, source] = ["name", "expression"].map(|key| variable[key].as_str().unwrap());
        scope.add_variable(name, source)?;
    }
    for (field, pointer, expect) in [
        ("matchConditions", "/expression", Expect::Bool),
        ("validations", "/expression", Expect::Bool),
        ("validations", "/messageExpression", Expect::String),
        ("auditAnnotations", "/valueExpression", Expect::StringOrNull),
        ("mutations", "/jsonPatch/expression", Expect::JsonPatches),
        ("mutations", "/applyConfiguration/expression", Expect::ApplyConfiguration),
    ] {
        for source in list(field).filter_map(|item| item.pointer(pointer)?.as_str()) {
            scope.compile(source, expect)?;
        }
    }
    Ok(())
}
