//! What a program's tree shows to be unnecessary.

use serde_json::json;
use usher_cel::{Arena, EvalError, Evaluation, Expect, KindFilter, Reach, Scope, json::Document};

use crate::support::{BUDGET, Outcome, document, run, scope, with_object};

const KINDS: [&str; 4] = ["Pod", "Job", "Deployment", "Service"];

#[test]
fn a_condition_is_passed_over_only_for_the_kinds_that_its_guard_excludes() {
    for (source, evaluated_for) in [
        ("object.kind != 'Pod' || object.x", &["Pod"][..]),
        ("object.x || !(object.kind == 'Pod')", &["Pod"]),
        ("!(object.kind in ['Pod', 'Job']) || object.x", &["Pod", "Job"]),
        ("['Pod', 'Job'].all(k, object.kind != k) || object.x", &["Pod", "Job"]),
        ("!['Pod', 'Job'].exists(k, object.kind == k) || object.x", &["Pod", "Job"]),
        ("object.kind != 'Pod' && object.kind != 'Job' || object.x", &["Pod", "Job"]),
        ("!(object.kind == 'Pod' || object.kind == 'Job') || object.x", &["Pod", "Job"]),
        ("object.kind == 'Pod' || object.x", &KINDS),
        ("object.kind != 'Pod' && object.x", &KINDS),
        ("object.kind in ['Pod'] || object.x", &KINDS),
        ("object.kind != 'Pod' && object.y || object.x", &KINDS),
        ("oldObject.kind != 'Pod' || object.x", &KINDS),
        ("object.spec.kind != 'Pod' || object.x", &KINDS),
        ("['Pod'].all(k, object.kind == k) || object.x", &KINDS),
        ("['Pod'].exists(k, object.kind == k) || object.x", &KINDS),
        ("['Pod'].all(i, k, object.kind != k) || object.x", &KINDS),
        ("[{'kind': 'Pod'}].all(object, object.kind != 'Pod' || false)", &KINDS),
    ] {
        let program = scope().compile(source, Expect::Bool).unwrap();
        for kind in KINDS {
            let object = document(&json!({"kind": kind}));
            let is_passed_over = program.is_true_for(KindFilter::of_object(object.root()));
            assert_eq!(is_passed_over, !evaluated_for.contains(&kind), "{source} for {kind}");
            if is_passed_over {
                let outcome = run(&scope(), source, Expect::Bool, &with_object(&object));
                assert_eq!(outcome, Outcome::Value(json!(true)), "{source} for {kind}");
            }
        }
        for kindless in [json!(null), json!({}), json!({"kind": 1})] {
            assert!(!program.is_true_for(KindFilter::of_object(document(&kindless).root())));
        }
    }
}

fn may_read_managed_fields(mut scope: Scope, source: &str) -> bool {
    scope.add_variable("metadata", "object.metadata").unwrap();
    scope.add_variable("spec", "object.spec").unwrap();
    scope.compile(source, Expect::Any).unwrap().may_read_managed_fields()
}

#[test]
fn every_way_to_the_managed_fields_is_seen() {
    for source in [
        "object.metadata.managedFields[0].manager == 'kubectl'",
        "size(oldObject.metadata.managedFields)",
        "object.?metadata.?managedFields.orValue([])",
        "object['metadata']['managed' + 'Fields']",
        "object.metadata[object.spec.key]",
        "object.metadata == oldObject.metadata",
        "object == oldObject",
        "object.metadata.all(key, value, value != [])",
        "[object][0].metadata.managedFields",
        "{'a': object}.a.metadata.managedFields",
        "(true ? object : oldObject).metadata.managedFields",
        "dyn(object).metadata.managedFields",
        "object.spec.items.map(item, object.metadata.managedFields)",
        "object.spec.items.filter(item, size(object.metadata.managedFields) > 0)",
        "variables.metadata.managedFields",
        "has(object.metadata.managedFields[0].manager)",
    ] {
        assert!(may_read_managed_fields(scope(), source), "{source}");
    }
    for source in ["dyn(request).object.metadata.managedFields", "dyn(request).oldObject"] {
        assert!(may_read_managed_fields(scope().kyverno(Reach::Cluster), source), "{source}");
    }
}

#[test]
fn the_usual_expressions_do_not_need_the_managed_fields() {
    for source in [
        "object.spec.containers.all(c, has(c.image))",
        "has(object.metadata.labels) && 'team' in object.metadata.labels",
        "object.metadata.?annotations['a'].orValue('') == request.userInfo.username",
        "oldObject == null || oldObject.spec == object.spec",
        "variables.spec.hostPID",
        "namespaceObject.metadata.labels",
    ] {
        assert!(!may_read_managed_fields(scope(), source), "{source}");
    }
}

/// The result and the cost of an expression.
fn measure(source: &str, object: &Document) -> (Result<Option<bool>, EvalError>, u64) {
    let (scope, arena, inputs) = (scope(), Arena::default(), with_object(object));
    let program = scope.compile(source, Expect::Any).unwrap();
    let mut evaluation = Evaluation::new(&arena, &scope, &inputs, BUDGET, &|| false);
    (evaluation.eval(&program).map(|value| value.as_bool()), evaluation.cost())
}

#[test]
fn a_field_that_is_looked_up_once_gives_the_same_result_at_the_same_cost() {
    let leaves =
        [json!(true), json!(false), json!(null), json!("x"), json!({}), json!([{"c": true}, {}])];
    let mut objects = vec![json!({})];
    for leaf in leaves {
        objects.extend([
            json!({"a": leaf}),
            json!({"a": {"b": leaf}}),
            json!({"a": {"b": {"c": leaf}}, "b": true}),
        ]);
    }
    for source in [
        "<object.a> && object.a",
        "<object.a> && <object.a.b> && object.a.b.c == true",
        "!<object.a> || !<object.a.b> || !<object.a.b.c> || object.a.b.c",
        "<object.a.b> && object.b",
        "object.b || !<object.a.b> || object.a.b.all(it, <it.c> && it.c && object.a.b != [])",
        "(<object.a> && object.a.b) || (<object.b> && object.b && object.a.b)",
        "!<object.a> && object.a.b",
        "<object.a> || object.a.b",
        "<object.a> && (<object.b> && object.b ? object.a.b : oldObject.a.b)",
    ] {
        let guarded = source.replace('<', "has(").replace('>', ")");
        // A conditional is no guard, and costs nothing.
        let plain = source.replace('<', "(has(").replace('>', ") ? true : false)");
        for object in &objects {
            let object = document(object);
            assert_eq!(
                measure(&guarded, &object),
                measure(&plain, &object),
                "{guarded} on {:?}",
                object.root()
            );
        }
    }
}
