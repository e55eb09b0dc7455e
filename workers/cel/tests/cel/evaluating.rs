//! Variables, inputs, results and the wording of failures.

use std::time::{Duration, SystemTime};

use serde_json::json;
use usher_cel::{Arena, Evaluation, Expect, Inputs};

use crate::support::{BUDGET, Outcome, document, failed, run, scope, with_object};

#[test]
fn failures_are_worded_as_by_the_api_server() {
    let object = document(&json!({"text": "a", "flag": true, "list": [1], "nothing": null}));
    for (source, message) in [
        ("object.spec.replicas", "no such key: spec"),
        ("object.nothing.x", "no such key: x"),
        ("object.a || object.b", "no such key: a"),
        ("object.list[2]", "index out of bounds: 2"),
        ("object.list.x", "unsupported index type 'string' in list"),
        ("object.text + 1", "no such overload"),
        ("object.flag + 1", "no such overload: _+_"),
        ("object.nothing < 1", "no such overload: _<_"),
        ("size(object.flag)", "no such overload: size"),
        ("object.flag.startsWith('t')", "no such overload"),
        ("object.flag.split(',')", "no such overload: split(bool, string)"),
        ("object.nothing.all(x, true)", "got 'types.Null', expected iterable type"),
        ("double(object.text)", "type conversion error from 'string' to 'double'"),
        ("object.text.matches('(' + '')", "error parsing regexp: missing closing ): `(`"),
    ] {
        assert_eq!(run(&scope(), source, Expect::Any, &with_object(&object)), failed(message));
    }
}

#[test]
fn a_variable_is_evaluated_when_first_used_and_only_once() {
    let mut scope = scope();
    scope.add_variable("broken", "object.missing").unwrap();
    scope.add_variable("doubled", "object.map(x, x * 2)").unwrap();
    let program =
        scope.compile("[5].all(x, variables.doubled[2] == 6 && x == 5)", Expect::Bool).unwrap();
    let object = document(&json!([1, 2, 3]));
    let arena = Arena::default();
    let inputs = with_object(&object);

    let mut evaluation = Evaluation::new(&arena, &scope, &inputs, BUDGET, &|| false);
    assert_eq!(evaluation.eval(&program).unwrap().as_bool(), Some(true));
    let first = evaluation.cost();
    assert_eq!(evaluation.eval(&program).unwrap().as_bool(), Some(true));
    assert!(evaluation.cost() - first < first / 2);

    assert_eq!(
        run(&scope, "variables.broken", Expect::Any, &Inputs::default()),
        failed("composited variable \"broken\" fails to evaluate: no such key: missing")
    );
}

#[test]
fn now_is_the_time_of_the_inputs() {
    let now = SystemTime::UNIX_EPOCH + Duration::from_millis(86_400_500);
    let outcome =
        run(&scope(), "string(now())", Expect::String, &Inputs { now, ..Inputs::default() });
    assert_eq!(outcome, Outcome::Value(json!("1970-01-02T00:00:00.5Z")));
}

#[test]
fn what_kubernetes_hides_of_a_request_and_a_namespace_stays_hidden() {
    let request = document(&json!({"name": "a", "object": {"kind": "Pod"}}));
    let namespace = document(&json!({"metadata": {"name": "b", "managedFields": []}}));
    let inputs =
        Inputs { request: request.root(), namespace_object: namespace.root(), ..Inputs::default() };
    let source = "[dyn(request).object, request.name, namespaceObject.metadata]";
    let expected = json!([null, "a", {"name": "b"}]);
    assert_eq!(run(&scope(), source, Expect::Any, &inputs), Outcome::Value(expected));
}

#[test]
fn patches_become_json() {
    let source = "[JSONPatch{op: 'add', path: '/a/' + jsonpatch.escapeKey('b/~c'), \
                  value: Object.spec{n: 1, ?absent: object.?x, list: [b'a']}}]";
    let expected = json!([{"op": "add", "path": "/a/b~1~0c", "value": {"n": 1, "list": ["YQ=="]}}]);
    let outcome = run(&scope().with_patch_types(), source, Expect::JsonPatches, &Inputs::default());
    assert_eq!(outcome, Outcome::Value(expected));
}

#[test]
fn ints_and_quantities_count_in_thousandths() {
    let scope = scope();
    let arena = Arena::default();
    let inputs = Inputs::default();
    for (source, millis) in [
        ("2", Some(2000)),
        ("quantity('1.5Gi')", Some(1_610_612_736_000)),
        ("quantity('1001u')", Some(2)),
        ("quantity('1e100')", None),
        ("true", None),
    ] {
        let program = scope.compile(source, Expect::Any).unwrap();
        let mut evaluation = Evaluation::new(&arena, &scope, &inputs, BUDGET, &|| false);
        assert_eq!(evaluation.eval(&program).unwrap().as_millis(), millis, "{source}");
    }
}
