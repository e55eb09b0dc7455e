//! What the compiler refuses, and what it learns.

use usher_cel::{Expect, InputName, Scope};

use crate::support::scope;

#[test]
fn an_error_gives_its_place_and_a_way_out() {
    let mut scope = scope();
    scope.add_variable("containers", "object.spec.containers").unwrap();
    for (source, message) in [
        ("objekt.kind", "1:1: undeclared reference to 'objekt'; did you mean 'object'?"),
        (
            "true &&\n  'é'.startswith('e')",
            "2:7: undeclared reference to 'startswith'; did you mean 'startsWith'?",
        ),
        (
            "sets.contain([], [])",
            "1:1: undeclared reference to 'sets.contain'; did you mean 'sets.contains'?",
        ),
        ("variables.container", "1:10: undefined variable 'container'; did you mean 'containers'?"),
        ("request.uid", "1:8: undefined field 'uid' of AdmissionRequest"),
        ("params.x", "1:1: undeclared reference to 'params': it is not available here"),
        (
            "authorizer.group('').resource('pods').check('get').allowed()",
            "1:1: undeclared reference to 'authorizer': it is not available here",
        ),
        ("1 + 'a'", "1:3: found no matching overload for '_+_' applied to '(int, string)'"),
        ("'a'.matches('(')", "1:12: error parsing regexp: missing closing )"),
        ("1 + 1", "1:1: must evaluate to bool, not int"),
        (" ", "1:1: the expression is empty"),
    ] {
        assert_eq!(scope.compile(source, Expect::Bool).unwrap_err().to_string(), message);
    }
    let syntax = scope.compile("true &&\n 'a\nb'", Expect::Bool).unwrap_err().to_string();
    assert!(syntax.starts_with("2:2: Syntax error") && !syntax.contains('\n'), "{syntax}");
}

#[test]
fn the_result_must_be_able_to_have_the_expected_type() {
    let scope = scope().with_patch_types();
    for (expect, good, bad) in [
        (Expect::Bool, "object.spec.hostNetwork", "null"),
        (Expect::String, "'a' + object.kind", "null"),
        (Expect::StringOrNull, "has(object.spec) ? 'a' : null", "1"),
        (Expect::JsonPatches, "[JSONPatch{op: 'remove', path: '/a'}]", "[1]"),
        (Expect::JsonPatches, "[]", "[JSONPatch{operation: 'add'}]"),
        (Expect::JsonPatches, "object.patches", "[JSONPatch{op: 1}]"),
        (Expect::ApplyConfiguration, "Object{spec: Object.spec{a: 1}}", "Object.spec{a: 1}"),
    ] {
        assert!(scope.compile(good, expect).is_ok(), "{good}");
        assert!(scope.compile(bad, expect).is_err(), "{bad}");
    }
}

#[test]
fn a_variable_sees_only_earlier_ones_and_keeps_its_type() {
    let mut scope = scope();
    assert!(scope.add_variable("own", "variables.own").is_err());
    scope.add_variable("count", "1").unwrap();
    assert!(scope.compile("variables.count == 1", Expect::Bool).is_ok());
    assert!(scope.compile("variables.count == 'a'", Expect::Bool).is_err());
}

#[test]
fn reads_are_followed_through_the_variables_that_are_used() {
    let mut scope = Scope::new(&[InputName::Object, InputName::Node, InputName::Params]);
    scope.add_variable("host", "node.metadata").unwrap();
    scope.add_variable("name", "variables.host.name").unwrap();
    scope.add_variable("unused", "params").unwrap();
    let program = scope.compile("[1].all(object, variables.name == object)", Expect::Bool).unwrap();
    let reads =
        [InputName::Node, InputName::Params, InputName::Object].map(|input| program.reads(input));
    assert_eq!(reads, [true, false, false]);
}

#[test]
fn only_what_the_api_server_takes_is_portable() {
    let is_portable = |source| scope().compile(source, Expect::Bool).unwrap().is_portable();
    for source in [
        "request.userInfo.username != 'a' && object.kind in ['Pod']",
        "[[], [1]].size() == 2 && '%s%d'.format(['a', 1]) == ''",
        "object.?immutable.orValue(false) == true",
    ] {
        assert!(is_portable(source), "{source}");
    }
    for source in [
        "now() > timestamp(0)",
        "object.immutable",
        "object.?immutable.orValue(false)",
        "[1, 2].sort() == [1, 2]",
        "[1].sortBy(x, x) == [1]",
        "['a', object.kind].size() == 2",
        "{'a': 1, 'b': 'x'}.size() == 2",
        "{'a': 1}.`a` == 1",
        "(true ? 'a' : null) == 'a'",
        "[?object.kind].size() == 1",
        "matches('(', 'a')",
        "object[[1]] == 1",
        "namespaceObject != null",
    ] {
        assert!(!is_portable(source), "{source}");
    }
}

#[test]
fn compiled_policies_can_be_shared_between_threads() {
    fn shared<T: Send + Sync>() {}
    shared::<(Scope, usher_cel::Program, usher_cel::json::Document)>();
}
