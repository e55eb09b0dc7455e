//! What loads, what is refused and in which words, and what a program tells of itself.

use serde_json::json;
use usher_rego::{
    CompileErrorKind as Kind, Module, Program, Read,
    Version::{self, V0, V1},
};

use crate::support::{Outcome, compile, evaluate};

const NEWER: &str = "this module is Rego v0, where `if`, `contains`, `in` and `every` are not \
    keywords: add `import future.keywords`, or set the version to v1";
const OLDER: &str = "this module is Rego v1: rewrite it with `opa fmt --v0-v1`, or load it as v0";

#[track_caller]
fn refuses(version: Version, rules: &str, kind: Kind, message: &str) {
    let error = compile(version, rules).unwrap_err();
    assert_eq!((error.to_string(), error.kind), (format!("rego:{message}"), kind), "{rules}");
}

#[test]
fn a_syntax_error_says_where_it_is_and_what_was_expected() {
    for (rules, message) in [
        ("p := [1, 2", "2:11: expected `,` or `]`, found the end of the text"),
        ("p if {\n\t\"é\" 1\n}", "3:6: expected a new line, `;` or `}`, found `1`"),
        ("p if { true; }", "2:14: expected a term, found `}`"),
        ("p := \"open\nq := 1", "2:6: the string has no closing quote"),
        ("p := 007", "2:6: a number must not have a leading zero"),
        ("p := 1.", "2:8: expected a digit"),
        ("p := 'a'", "2:6: unexpected character '\\''"),
        ("p := input. a", "2:13: expected a name right after the dot, found `a`"),
        ("p if { some 1 }", "2:13: expected the name of a variable, found `1`"),
        ("p := $\"{x := 1}\"", "2:9: expected a value in the template string"),
        (
            r#"p := "\d""#,
            r"2:6: illegal escape sequence: write `\\` for a backslash, or use backquotes",
        ),
        (
            "default p := input.a",
            "2:14: a default value cannot contain variables, references or calls",
        ),
    ] {
        refuses(V1, rules, Kind::Syntax, message);
    }
}

#[test]
fn the_other_versions_syntax_gets_a_hint() {
    for (version, rules, hint) in [
        (V0, "p if { true }", NEWER),
        (V0, "p contains 1", NEWER),
        (V0, "p { 1 in [1] }", NEWER),
        (V0, "p { some x in [1] }", NEWER),
        (V0, "p { every x in [1] { x } }", NEWER),
        (V0, "f(x) := y if { y := x }", NEWER),
        (V0, "p[x] if { x := 1 }", NEWER),
        (V1, "p { true }", OLDER),
        (V1, "p[x] { x := 1 }", OLDER),
        (V1, "p := 1 if false else := 2 { true }", OLDER),
        (V0, "import rego.v1\np { true }", OLDER),
    ] {
        let message = compile(version, rules).unwrap_err().message;
        assert!(message.ends_with(hint), "{rules}: {message}");
    }
}

#[test]
fn a_byte_order_mark_and_windows_line_ends_are_read() {
    let text = "\u{feff}package a\r\n\r\n# Note\r\np = x {\r\n\tx := 1\r\n\t(x) == 1\r\n}\r\n";
    let program = Program::compile(&[Module { name: "rego", text }], V0).unwrap();
    assert_eq!(evaluate(&program, "p", &json!({})), Outcome::Value(json!(1)));
}

#[test]
fn an_unsafe_variable_is_named() {
    for (rules, place, name) in [
        ("p if x > 1", "2:6", "x"),
        ("p := x", "2:6", "x"),
        ("p if { y := x + 1 }", "2:13", "x"),
        ("p if not input.a[i]", "2:18", "i"),
        ("p if not input.a[_] == 1", "2:18", "_"),
        ("p if { x == input.a }", "2:8", "x"),
        ("p if { {x} = input.a }", "2:9", "x"),
        ("p := [x | true]", "2:7", "x"),
    ] {
        let message = format!("{place}: var {name} is unsafe: nothing gives it a value");
        refuses(V1, rules, Kind::UnsafeVariable, &message);
    }
}

#[test]
fn misuse_is_refused() {
    for (rules, message) in [
        ("p if { x := 1; x := 2 }", "2:16: cannot declare var x: it is assigned above"),
        ("p if { x = 1; some x }", "2:20: cannot declare var x: it is referenced above"),
        ("f(x) if x := 1", "2:9: cannot declare var x: it is an argument"),
        ("p if not x := 1", "2:6: cannot assign a variable after `not`"),
        ("p := count(1, 2)", "2:6: count takes 1 argument, not 2"),
        ("f(a, b) := a\np if f(1)", "3:6: f takes 2 arguments, not 1"),
        ("f(a) := a\np := f", "3:6: function data.test.f is used without being called"),
        ("q := {}\np if q with q.a as 1", "3:13: `with` cannot replace a part of a rule's value"),
    ] {
        refuses(V1, rules, Kind::Invalid, message);
    }
}

#[test]
fn recursion_is_refused() {
    for (rules, cycle) in [
        (
            "p if q\nq if f(1)\nf(_) if p",
            "data.test.p -> data.test.q -> data.test.f -> data.test.p",
        ),
        ("p := [x | x := data.test[_]]", "data.test.p -> data.test.p"),
        ("p contains 1 if count(p) > 0", "data.test.p -> data.test.p"),
    ] {
        let message = format!("2:1: rule data.test.p is recursive: {cycle}");
        refuses(V1, rules, Kind::Recursion, &message);
    }
}

#[test]
fn conflicting_rules_are_refused() {
    let kinds = "3:1: conflicting rules data.test.p: this definition is of another kind, or has \
        another number of arguments, than the one at rego:2";
    for (rules, message) in [
        ("p := 1\np contains 2", kinds),
        ("p(x) := 1\np(x, y) := 2", kinds),
        ("p[x] := 1 if x := 1\np[x] contains 2 if x := 2", kinds),
        ("p := 1\np.a := 2", "2:1: rule data.test.p conflicts with data.test.p.a"),
        ("default p := 1\ndefault p := 1", "3:9: data.test.p has two default rules"),
    ] {
        refuses(V1, rules, Kind::Conflict, message);
    }
}

#[test]
fn a_function_that_cannot_run_is_refused_by_name() {
    for (call, name, message) in [
        ("http.send({})", "http.send", "the built-in function http.send is not supported"),
        (
            "external_data({})",
            "external_data",
            "the built-in function external_data is not supported",
        ),
        ("startwith(1, 2)", "startwith", "undefined function startwith; did you mean startswith?"),
        ("any([])", "any", "the built-in function any is deprecated, and only Rego v0 has it"),
    ] {
        let kind = Kind::UnknownFunction(name.into());
        refuses(V1, &format!("p if {{\n  {call}\n}}"), kind, &format!("3:3: {message}"));
    }
}

#[test]
fn a_program_tells_its_packages_rules_and_reads() {
    let main = "package main
        import data.lib.util
        import input.review as r
        violation[x] { x := r.object[util.field] }
        violation[x] { x := data.inventory.cluster[_].Node; util.f(x) }";
    let library = "package lib.util\nfield = \"spec\"\nf(x) { x == data.other }";
    let modules = [Module { name: "rego", text: main }, Module { name: "libs[0]", text: library }];
    let program = Program::compile(&modules, V0).unwrap();
    assert_eq!(program.package(1), ["lib", "util"]);
    let found = [(0, "violation"), (1, "violation"), (1, "field"), (1, "f"), (2, "field")]
        .map(|(module, name)| program.rule(module, name).is_some());
    assert_eq!(found, [true, false, true, false, false]);

    let read = |module: &str, line, path: &str| {
        let path = path.split('.').map(|key| (key != "?").then(|| key.to_owned())).collect();
        Read { module: module.into(), line, path }
    };
    assert_eq!(program.input_reads(), [read("rego", 4, "review.object.?")]);
    let data_reads = [read("libs[0]", 3, "other"), read("rego", 5, "inventory.cluster.?.Node")];
    assert_eq!(program.data_reads(), data_reads);
    assert!(!program.reads_clock());
    assert!(compile(V1, "p := time.now_ns()").unwrap().reads_clock());
}
