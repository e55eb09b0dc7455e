//! Where the regorus crate differs from OPA.

use serde_json::{Value as Json, json};
use usher_rego::{CompileErrorKind, Version::V0};

use crate::support::{check, compile};

#[track_caller]
fn gives(rules: &str, expected: Json) {
    check(V0, rules, &json!({"n": 1, "text": "x"}), expected);
}

#[test]
fn sprintf_with_the_wrong_number_of_arguments_keeps_its_violation() {
    gives(r#"p[m] { m := sprintf("%v and %v", ["a"]) }"#, json!(["a and %!v(MISSING)"]));
    gives(r#"p[m] { m := sprintf("%v", ["a", 1]) }"#, json!(["a%!(EXTRA int=1)"]));
}

#[test]
fn a_negated_call_with_an_undefined_argument_is_undefined() {
    let rules = r#"
        f(x) { x == 2 }
        p["undefined argument"] { not f(input.absent) }
        p["false call"] { not f(input.n) }
        p["undefined side"] { not input.absent == 1 }
        p["undefined operand"] { not input.absent != 1 }"#;
    gives(rules, json!(["false call", "undefined side"]));
}

#[test]
fn a_line_that_starts_with_a_bracket_is_an_expression_of_its_own() {
    gives("p = y { x := input.n\n y := x\n (x + 1) == 2\n [1] == [y] }", json!(1));
}

#[test]
fn chained_bodies_are_alternatives() {
    gives("p[x] { x := 1 } { x := 2; false } {\n x := 3 }", json!([1, 3]));
}

#[test]
fn v0_has_the_old_built_in_functions() {
    let rules = r#"p = [any([false, true]), all([false, true]), re_match("^x", input.text),
        set_diff({1, 2}, {2}), cast_array({1}), cast_set([1, 1]), cast_string("s")]"#;
    gives(rules, json!([true, false, true, [1], [1], [1], "s"]));
}

#[test]
fn patterns_are_gos() {
    let rules = r#"p = [regex.match(`\d`, "٣"), regex.match(`\w`, "é"),
        regex.match(`^\Qa.b\E$`, "a.b"), regex.match(`a{b`, "a{b")]"#;
    gives(rules, json!([false, false, true, true]));
}

#[test]
fn an_unknown_function_is_refused_even_if_it_is_never_reached() {
    let error = compile(V0, "p { false\n no_such(1) }").unwrap_err();
    assert_eq!(error.kind, CompileErrorKind::UnknownFunction("no_such".into()));
    assert_eq!(error.to_string(), "rego:3:2: undefined function no_such");
}

#[test]
fn adding_a_number_to_a_string_is_undefined() {
    gives("p = [x | x := input.text + 1]", json!([]));
}

#[test]
fn decimal_fractions_add_up() {
    gives("p = (0.1 + 0.2 == 0.3)", json!(true));
}

#[test]
fn with_runs() {
    let rules = "q = input.n\n p = [q, r] { r := q with input.n as 2 }";
    gives(rules, json!([1, 2]));
}

#[test]
fn walk_runs() {
    gives(r#"p[path] { walk({"a": [1, {"b": 1}]}, [path, 1]) }"#, json!([["a", 0], ["a", 1, "b"]]));
}

#[test]
fn print_holds_whatever_it_is_given() {
    gives(r#"p { print("n is", input.absent) }"#, json!(true));
}

#[test]
fn a_rule_may_have_a_constant_key() {
    gives(r#"deny["a"] := 1 { true }  deny["b"] := 2 { input.absent }  p = deny"#, json!({"a": 1}));
}
