//! Corners of evaluation that OPA's cases leave out.

use serde_json::{Value as Json, json};
use usher_rego::{
    Arena, EvalError, Evaluation, Inputs,
    Version::{V0, V1},
};

use crate::support::{BUDGET, Outcome, check, compile, run};

fn input() -> Json {
    json!({"list": [1, 2, 3], "kind": "Pod", "object": {"b": 1, "a": 2}})
}

#[track_caller]
fn gives(rules: &str, expected: Json) {
    check(V1, rules, &input(), expected);
}

#[test]
fn expressions_wait_for_their_variables() {
    gives("p := x if { x = y + 1; not y == 2; y = z; z = 1 }", json!(2));
    gives("p := [x, y] if [x, y] = [y, 1]", json!([1, 1]));
    gives("p := y if { y := [x | x = input.list[_]]; x = 2 }", json!([2]));
    gives("p := y if { y := [x | x = input.list[_]]; x := 2 }", json!([1, 2, 3]));
}

#[test]
fn an_object_is_visited_in_the_order_of_its_keys() {
    let rules = "p := [k | some k, _ in input]";
    let input = usher_eval::json::Document::parse(br#"{"abce": 0, "b": 0, "abcd": 0, "": 0}"#);
    let input = input.unwrap();
    let program = compile(V1, rules).unwrap();
    let inputs = Inputs { input: Some(input.root().into()), ..Inputs::default() };
    let arena = Arena::default();
    let mut evaluation = Evaluation::new(&arena, &program, inputs, BUDGET, &|| false);
    let outcome = Outcome::from(evaluation.rule(program.rule(0, "p").unwrap()));
    assert_eq!(outcome, Outcome::Value(json!(["", "abcd", "abce", "b"])));
}

#[test]
fn a_bar_is_a_comprehension_unless_a_comma_follows() {
    gives("p := [[a | b], [a | b, 3]] if { a := {1}; b := {2} }", json!([[[1]], [[1, 2], 3]]));
    gives(r#"p if {"a", "b"}["a"]"#, json!(true));
}

#[test]
fn the_newer_not_covers_arguments_and_bodies() {
    let rules = r#"import future.keywords.not
        p contains "argument" if not count(input.absent) == 1
        p contains "none" if not { input.list[_] == 7 }
        p contains "some" if not { input.list[_] == 2 }"#;
    gives(rules, json!(["argument", "none"]));
}

#[test]
fn in_v0_the_newer_keywords_are_names() {
    check(V0, "in[x] { x := every }\nevery = 3\np = in", &input(), json!([3]));
}

#[test]
fn a_conflict_names_the_rule() {
    let message = "rego:3: eval_conflict_error: functions must not produce multiple outputs for \
        same inputs";
    let outcome = run(V1, "p := f(input.list)\nf(list) := list[_]", &input());
    assert_eq!(outcome, Outcome::Error(EvalError::Failed(message.into())));
}

/// A function that is in conflict for any argument but 1.
const CONFLICT: &str = "f(x) := x\nf(_) := 1\n";

#[test]
fn early_exit_does_not_reach_a_conflict() {
    gives(&format!("{CONFLICT}p if f(input.list[_])"), json!(true));
    let outcome = run(V1, &format!("{CONFLICT}p := x if x := f(input.list[_])"), &input());
    assert!(matches!(outcome, Outcome::Error(_)), "{outcome:?}");
}

#[test]
fn a_constant_key_does_not_reach_another_keys_conflict() {
    let rules = r#"q contains {"key": k, "value": f(input.object[k])} if input.object[k]
        p := [v | q[{"key": "b", "value": v}]]"#;
    gives(&format!("{CONFLICT}{rules}"), json!([1]));
}

#[test]
fn a_variable_key_does_not_reach_another_keys_conflict() {
    let rules = r#"q[item.key] := item.value if some item in [{"key": k % 9, "value": k} | some k in numbers.range(0, 9)]
        p := [q[k] | some k in numbers.range(1, 8)]"#;
    gives(rules, json!([1, 2, 3, 4, 5, 6, 7, 8]));
}

#[test]
fn a_body_that_opas_index_skips_raises_no_error() {
    let with = |test: &str| format!("{CONFLICT}p contains 1 if {{ f(2); {test} }}");
    for test in [r#"input.kind == "Service""#, "input.absent > 1", "input.list[7] == 1"] {
        gives(&with(test), json!([]));
    }
    for test in [r#"input.kind == "Pod""#, "not input.kind", "x := input.absent[_]"] {
        assert!(matches!(run(V1, &with(test), &input()), Outcome::Error(_)), "{test}");
    }
}

#[test]
fn a_remembered_result_is_not_used_under_with() {
    let rules = "f(x) := count([y | some y in numbers.range(1, 2000); y <= input.list[x]])
        p := [f(0), f(1), b, f(0)] if b := f(0) with input.list as [9]";
    gives(rules, json!([1, 2, 9, 1]));
}

#[test]
fn an_evaluation_goes_on_after_an_error() {
    let program =
        compile(V1, &format!("{CONFLICT}p := [f(2) | true]\nq := [f(1) | true]")).unwrap();
    let arena = Arena::default();
    let mut evaluation = Evaluation::new(&arena, &program, Inputs::default(), BUDGET, &|| false);
    assert!(evaluation.rule(program.rule(0, "p").unwrap()).is_err());
    let outcome = Outcome::from(evaluation.rule(program.rule(0, "q").unwrap()));
    assert_eq!(outcome, Outcome::Value(json!([1])));
}
