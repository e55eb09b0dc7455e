//! `resource.*` and `image.GetMetadata`, with a fake cluster.

use std::cell::RefCell;

use serde_json::{Value, json};
use usher_cel::{
    AccessCheck, AccessDecision, Cluster, EvalError, Expect, InputName, Inputs, Reach,
    ResourceQuery, Scope, Selection,
    json::{Document, Json},
};

use super::scope;
use crate::support::{Outcome, document, failed, run};

/// A cluster with one object, which it gives for any query that does not name another.
struct Fake {
    object: Document,
    /// The size that it reports for the object.
    bytes: usize,
    queries: RefCell<Vec<Value>>,
}

impl Fake {
    fn new() -> Fake {
        Fake { object: document(&json!({"name": "web"})), bytes: 100, queries: RefCell::default() }
    }

    fn run(&self, reach: Reach, source: &str) -> Outcome {
        let inputs = Inputs { cluster: Some(self), ..Inputs::default() };
        run(&scope(reach), source, Expect::Any, &inputs)
    }
}

impl Cluster for Fake {
    fn find(
        &self,
        _: usize,
        _: Selection<'_>,
        _: &mut dyn FnMut(usize) -> bool,
    ) -> Option<Vec<Json<'_>>> {
        None
    }

    fn authorize(&self, _: &AccessCheck<'_>) -> Option<AccessDecision<'_>> {
        None
    }

    fn resources(
        &self,
        query: &ResourceQuery<'_>,
        charge: &mut dyn FnMut(usize) -> bool,
    ) -> Option<Result<Vec<Json<'_>>, String>> {
        let ResourceQuery { api_version, resource, is_kind, namespace, name, labels } = *query;
        let seen = json!([api_version, resource, is_kind, namespace, name, labels]);
        self.queries.borrow_mut().push(seen);
        match (resource, name) {
            ("secrets", _) => Some(Err("forbidden".into())),
            ("pending", _) => None,
            (_, None | Some("web")) => charge(self.bytes).then(|| Ok(vec![self.object.root()])),
            _ => Some(Ok(Vec::new())),
        }
    }

    fn image_metadata(&self, image: &str) -> Option<Result<Json<'_>, String>> {
        match image {
            "web" => Some(Ok(self.object.root())),
            "pending" => None,
            _ => Some(Err("no such image".into())),
        }
    }
}

#[test]
fn each_form_of_call_makes_its_query() {
    use Reach::{Cluster, Namespace};
    let pod = "resource.toGVR('v1', 'Pod')";
    for (reach, source, query) in [
        (Cluster, "Get('v1', 'pods', 'a', 'web')", json!(["pods", false, "a", "web", null])),
        (Cluster, "get(POD, '', 'web')", json!(["Pod", true, "", "web", null])),
        (Cluster, "List('v1', 'pods', '')", json!(["pods", false, "", null, null])),
        (Cluster, "list('v1', 'pods', 'a', {})", json!(["pods", false, "a", null, {}])),
        (Cluster, "List(dyn(POD), 'a', {'k': 'v'})", json!(["Pod", true, "a", null, {"k": "v"}])),
        (Namespace, "Get('v1', 'pods', 'web')", json!(["pods", false, null, "web", null])),
        (Namespace, "Get(POD, 'web')", json!(["Pod", true, null, "web", null])),
        (Namespace, "List(POD)", json!(["Pod", true, null, null, null])),
        (Namespace, "List('v1', 'pods', {})", json!(["pods", false, null, null, {}])),
    ] {
        let cluster = Fake::new();
        let expected = match query[3].is_null() {
            true => json!({"apiVersion": "v1", "items": [{"name": "web"}]}),
            false => json!({"name": "web"}),
        };
        let source = format!("resource.{}", source.replace("POD", pod));
        assert_eq!(cluster.run(reach, &source), Outcome::Value(expected), "{source}");
        let [seen] = &cluster.queries.take()[..] else { panic!("{source}") };
        assert_eq!(seen[0], "v1");
        assert_eq!(seen.as_array().unwrap()[1..], query.as_array().unwrap()[..], "{source}");
    }
}

#[test]
fn a_namespaced_policy_cannot_name_a_namespace() {
    let cluster = Fake::new();
    for source in ["resource.Get('v1', 'pods', 'a', 'web')", "resource.List('v1', 'pods', 'a')"] {
        assert!(matches!(cluster.run(Reach::Namespace, source), Outcome::Invalid(_)), "{source}");
    }
    let disguised = cluster.run(Reach::Namespace, "resource.List('v1', 'pods', dyn('a'))");
    assert!(matches!(disguised, Outcome::Error(EvalError::Failed(_))));
    assert!(cluster.queries.take().is_empty());
}

#[test]
fn failures_are_worded_as_in_kyverno() {
    for (source, message) in [
        ("resource.Get('v1', 'pods', 'a', 'b')", r#"failed to get resource: pods "b" not found"#),
        (
            "resource.Get('batch/v1', 'jobs', 'a', 'b')",
            r#"failed to get resource: jobs.batch "b" not found"#,
        ),
        ("resource.Get('v1', 'secrets', 'a', 'b')", "failed to get resource: forbidden"),
        ("resource.List('v1', 'secrets', 'a')", "failed to list resource: forbidden"),
        ("image.GetMetadata('db')", "failed to get image data: no such image"),
    ] {
        assert_eq!(Fake::new().run(Reach::Cluster, source), failed(message));
        let absorbed = Fake::new().run(Reach::Cluster, &format!("{source} == null || true"));
        assert_eq!(absorbed, Outcome::Value(json!(true)));
    }
}

#[test]
fn a_question_without_an_answer_interrupts() {
    for source in ["resource.List('v1', 'pending', '')", "image.getMetadata('pending')"] {
        let outcome = Fake::new().run(Reach::Cluster, &format!("{source} == null || true"));
        assert_eq!(outcome, Outcome::Error(EvalError::Interrupted));
    }
}

#[test]
fn an_image_has_its_metadata() {
    let source = "image.GetMetadata('web').name";
    assert_eq!(Fake::new().run(Reach::Cluster, source), Outcome::Value(json!("web")));
    let mut scope = scope(Reach::Cluster);
    scope.add_variable("name", source).unwrap();
    let program = scope.compile("variables.name", Expect::Any).unwrap();
    assert!(program.reads_image_metadata() && program.reads(InputName::Lookups));
    assert!(!scope.compile("image('web').tag()", Expect::Any).unwrap().reads_image_metadata());
}

#[test]
fn objects_are_charged_by_size() {
    let cluster = Fake { bytes: 20 << 20, ..Fake::new() };
    let outcome = cluster.run(Reach::Cluster, "resource.List('v1', 'pods', '')");
    assert_eq!(outcome, Outcome::Error(EvalError::OutOfBudget));
}

/// The resources that `source` reads, with `?` for any that are unnamed.
fn resources_read(mut scope: Scope, source: &str) -> Vec<String> {
    for (name, source) in [
        ("version", "'apps/' + 'v1'"),
        ("names", "{'plural': 'deployments'}"),
        ("pod", "resource.ToGVR('v1', 'Pod')"),
        ("asked", "object.kind"),
        ("services", "resource.List('v1', 'services')"),
    ] {
        scope.add_variable(name, source).unwrap();
    }
    let program = scope.compile(source, Expect::Any).unwrap();
    assert!(program.reads(InputName::Lookups) && !program.is_portable());
    let named = program.resources_read().iter().map(|read| {
        format!("{} {}{}", read.api_version, if read.is_kind { "kind " } else { "" }, read.resource)
    });
    named.chain(program.reads_unnamed_resource().then(|| "?".to_owned())).collect()
}

#[test]
fn resources_are_named_ahead_unless_the_request_decides_them() {
    for (source, expected) in [
        ("resource.Get('v1', 'pods', object.name) != resource.List('v1', 'pods')", "v1 pods"),
        ("resource.List(variables.version, variables.names.plural)", "apps/v1 deployments"),
        ("[resource.Get(variables.pod, 'a'), variables.services]", "v1 kind Pod, v1 services"),
        ("cel.bind(it, resource.ToGVR('v1', 'Node'), resource.List(it))", "v1 kind Node"),
        ("resource.List('v1', variables.asked)", "?"),
        ("resource.List('v1', object == null ? 'pods' : 'secrets')", "?"),
        ("cel.bind(it, object == null, resource.List('v1', it ? 'pods' : 'secrets'))", "?"),
        ("['pods'].map(it, resource.List('v1', it == 'pods' ? it : 'secrets'))", "?"),
        ("resource.List('v1', time.now() < timestamp(9) ? 'pods' : 'secrets')", "?"),
        ("resource.List('v1', random())", "?"),
        ("resource.List('v1', variables.services.items[0].name)", "v1 services, ?"),
    ] {
        for scope in [scope(Reach::Namespace), scope(Reach::Namespace).untrusted()] {
            assert_eq!(resources_read(scope, source).join(", "), expected, "{source}");
        }
    }
}

#[test]
fn at_most_64_resources_are_named() {
    let calls = Vec::from_iter((0..65).map(|n| format!("resource.List('v1', 'r{n}')")));
    let read = resources_read(scope(Reach::Namespace), &format!("[{}]", calls.join(", ")));
    assert_eq!((read.len(), read[64].as_str()), (65, "?"));
}
