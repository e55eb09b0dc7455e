//! Runaway expressions stop, and deep ones fit the stack.

use std::{cell::Cell, thread};

use serde_json::json;
use usher_cel::{Arena, Checklist, Checklists, EvalError, Evaluation, Expect, json::Document};

use crate::support::{BUDGET, Outcome, document, run, scope, with_object};

fn large_object() -> Document {
    let mut random = fastrand::Rng::with_seed(1);
    let noise: String = (0..20_000).map(|_| if random.bool() { 'a' } else { 'b' }).collect();
    document(&json!({"list": Vec::from_iter(0..2000), "text": "a".repeat(20_000), "noise": noise}))
}

/// Doubles `seed` sixty times with `step`, and then applies `last`.
fn doubling(seed: &str, step: &str, last: &str) -> String {
    format!("[{seed}]{}.all(x, {last})", format!(".map(x, {step})").repeat(60))
}

fn runaways() -> Vec<String> {
    let each_pair = |body| format!("object.list.all(a, object.list.all(b, {body}))");
    vec![
        each_pair("true"),
        each_pair("object.missing"),
        each_pair("[object.list] == [object.list]"),
        each_pair("!(-1 in object.list)"),
        each_pair("object.text.size() > 0"),
        each_pair("object.list.distinct().size() > 0"),
        each_pair("!'x'.matches(string(a) + 'y' + string(b))"),
        doubling("object.text", "x + x", "x != ''"),
        doubling("object.list", "x + x", "x != []"),
        doubling("object.text", "x.replace('a', x)", "x != ''"),
        doubling("object.text", "[x, x].join()", "x != ''"),
        doubling("object.text", "'%s%s'.format([x, x])", "x != ''"),
        doubling("1", "[x, x]", "x == x"),
        doubling("1", "{1: x, 2: x}", "'%s'.format([x]) != ''"),
        doubling("1", "[x, x]", "x.flatten(100) != []"),
        "object.noise.matches('a.{999}c')".to_owned(),
        "object.text.findAll('a*b|a') != []".to_owned(),
        "lists.range(1000000000) != []".to_owned(),
    ]
}

#[test]
fn a_runaway_stops_at_the_budget_and_cannot_be_absorbed() {
    let scope = scope();
    let object = large_object();
    let inputs = with_object(&object);
    for source in runaways() {
        let program =
            scope.compile(&format!("[1].exists(i, {source}) || true"), Expect::Bool).unwrap();
        let arena = Arena::default();
        let outcome = Evaluation::new(&arena, &scope, &inputs, 50_000, &|| false).eval(&program);
        assert_eq!(outcome.err(), Some(EvalError::OutOfBudget), "{source}");
        assert!(arena.allocated_bytes() < 32 << 20, "{source}");
    }
}

#[test]
fn a_runaway_can_be_interrupted() {
    let scope = scope();
    let object = large_object();
    let inputs = with_object(&object);
    for source in runaways().iter().filter(|source| !source.starts_with("lists.range")) {
        let program = scope.compile(&format!("{source} || true"), Expect::Bool).unwrap();
        let arena = Arena::default();
        let polls = Cell::new(0);
        let third_time = || polls.replace(polls.get() + 1) == 2;
        let outcome = Evaluation::new(&arena, &scope, &inputs, BUDGET, &third_time).eval(&program);
        assert_eq!(outcome.err(), Some(EvalError::Interrupted), "{source}");
    }
}

#[test]
fn a_small_expression_never_asks_whether_to_stop() {
    let scope = scope();
    let object = large_object();
    let arena = Arena::default();
    let program = scope.compile("object.list.exists(x, x == 100)", Expect::Bool).unwrap();
    let inputs = with_object(&object);
    assert!(Evaluation::new(&arena, &scope, &inputs, BUDGET, &|| true).eval(&program).is_ok());
}

#[test]
fn one_expression_has_a_limit_of_its_own() {
    let outcome = run(&scope(), &runaways()[0], Expect::Bool, &with_object(&large_object()));
    let message = "operation cancelled: actual cost limit exceeded";
    assert_eq!(outcome, Outcome::Error(EvalError::TooCostly(message.into())));
}

#[test]
fn a_vast_result_is_not_exported() {
    let source = format!("[1]{}", ".map(x, [x, x])".repeat(60));
    let outcome = run(&scope(), &source, Expect::Any, &with_object(&large_object()));
    assert_eq!(outcome, Outcome::Value(json!("the value is too large")));
}

fn on_a_small_stack(test: impl FnOnce() + Send + 'static) {
    thread::Builder::new().stack_size(2 << 20).spawn(test).unwrap().join().unwrap();
}

#[test]
fn nesting_is_either_refused_or_evaluated() {
    on_a_small_stack(|| {
        let object = document(&json!({}));
        for (open, close) in [
            ("(", ")"),
            ("[", "]"),
            ("{1: ", "}"),
            ("string(", ")"),
            ("[1].map(x, ", ")"),
            ("object.a ? 1 : ", ""),
            ("", " + 1"),
            ("", ".a"),
            ("", "[0]"),
        ] {
            let nested = |depth| format!("{}object{}", open.repeat(depth), close.repeat(depth));
            let outcome = |depth| run(&scope(), &nested(depth), Expect::Any, &with_object(&object));
            assert!(!matches!(outcome(240), Outcome::Invalid(_)), "{open}{close}");
            // A set of policies packs their trees again, on whatever thread builds it.
            let deep = scope().compile(&nested(240), Expect::Any).unwrap();
            let packed = Checklists::new(vec![Some(Checklist::new(&scope(), vec![deep]))]);
            assert!(packed.get(0).is_some());
            let too_deep = 90_000 / (open.len() + close.len());
            assert!(matches!(outcome(too_deep), Outcome::Invalid(_)), "{open}{close}");
        }
    });
}

#[test]
fn the_deepest_program_can_work_on_the_deepest_values() {
    let nested = |inner: &str| format!("{}{inner}{}", "{1: ".repeat(8), "}".repeat(8));
    let wrapped =
        format!("[{}]{}[0]", nested("object.deep"), format!(".map(x, {})", nested("x")).repeat(30));
    let work = "variables.deep == variables.deep && '%s'.format([variables.deep]) != '' \
                && 'a'.find(object.pattern) == 'a'";
    let steps = [
        "#",
        "[1].map(x, [1].map(y, [1].map(z, #)[0])[0])[0]",
        "[1].all(x, [1].all(y, #))",
        "bool(bool(#))",
    ];
    for step in steps {
        let mut scope = scope();
        scope.add_variable("deep", &wrapped).unwrap();
        scope.add_variable("last", work).unwrap();
        let source = step.replace('#', "variables.last");
        let mut longest = scope.clone();
        for count in 0.. {
            if longest.add_variable("last", &source).is_err()
                || longest.compile("variables.last", Expect::Bool).is_err()
            {
                break;
            }
            scope = longest.clone();
            assert!(count < 1000, "variables can nest without limit");
        }
        on_a_small_stack(move || {
            let deep = (0..250).fold(json!(1), |inner, _| json!({"a": inner}));
            let pattern = "(a".repeat(80) + &")*".repeat(80);
            let object = document(&json!({"deep": deep, "pattern": pattern}));
            let outcome = run(&scope, "variables.last", Expect::Bool, &with_object(&object));
            assert_eq!(outcome, Outcome::Value(json!(true)));
        });
    }
}
