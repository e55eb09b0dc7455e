//! Endless work ends at the budget, and whatever is too deep or too large at a stated limit. The
//! tests run on threads with 2 MiB of stack, as evaluation does.

use std::cell::Cell;

use serde_json::json;
use usher_rego::{Arena, CompileErrorKind, EvalError, Evaluation, Inputs, Version::V1};

use crate::support::{Outcome, compile, run};

/// A budget that an unoptimised build spends quickly.
const SMALL_BUDGET: u64 = 200_000;

const ENDLESS: &str = "r := numbers.range(1, 100)
    p if { some a in r; some b in r; some c in r; some d in r; some e in r; a + b + c + d + e < 0 }";

fn run_within(rules: &str, budget: u64, interrupt: &dyn Fn() -> bool) -> Outcome {
    let program = compile(V1, rules).unwrap();
    let arena = Arena::default();
    let mut evaluation = Evaluation::new(&arena, &program, Inputs::default(), budget, interrupt);
    evaluation.rule(program.rule(0, "p").unwrap()).into()
}

/// `count` lines, each made from its number and the next.
fn lines(count: usize, line: impl Fn(usize, usize) -> String) -> String {
    Vec::from_iter((0..count).map(|at| line(at, at + 1))).join("\n")
}

fn nested(open: &str, middle: &str, close: &str, depth: usize) -> String {
    format!("{}{middle}{}", open.repeat(depth), close.repeat(depth))
}

#[test]
fn endless_work_ends_at_the_budget() {
    let doubling = |of: &str| {
        lines(80, |at, next| format!("v{next} := {}", of.replace('#', &format!("v{at}"))))
    };
    for rules in [
        ENDLESS.to_owned(),
        "r := numbers.range(1, 100)\np if { r[_]; r[_]; r[_]; r[_]; r[_]; false }".into(),
        "r := numbers.range(1, 999)\np if every a in r { every b in r { every c in r { a } } }"
            .into(),
        "r := numbers.range(1, 999)\np contains x if { x := [r[_], r[_], r[_]] with input as 1 }"
            .into(),
        "p := count(numbers.range(1, 20000000000))".into(),
        format!("v0 := 1\n{}\np := v80", doubling("[#, #]")),
        format!("v0 := 1\n{}\np if {{ v80 == [v79, v79] }}", doubling("[#, #]")),
        format!("v0 := 1\n{}\np := count(sprintf(\"%v\", [v80]))", doubling("{1: #, 2: #}")),
        format!("v0 := \"a\"\n{}\np := count(v80)", doubling("concat(\"\", [#, #])")),
        format!("v0 := [1]\n{}\np := count(v80)", doubling("array.concat(#, #)")),
        format!(
            "f0(x) := x\n{}\np := f80(1)",
            lines(80, |at, next| format!("f{next}(x) := count([f{at}([x, 1]), f{at}([x, 2])])"))
        ),
    ] {
        let outcome = run_within(&rules, SMALL_BUDGET, &|| false);
        assert_eq!(outcome, Outcome::Error(EvalError::OutOfBudget), "{rules:.200}");
    }
}

#[test]
fn an_interrupt_is_polled_and_ends_the_evaluation() {
    let polls = Cell::new(0);
    let interrupt = || polls.replace(polls.get() + 1) == 5;
    assert_eq!(run_within(ENDLESS, u64::MAX, &interrupt), Outcome::Error(EvalError::Interrupted));
    assert_eq!(polls.get(), 6);
}

#[test]
fn calls_with_the_same_arguments_do_not_multiply() {
    let functions = lines(60, |at, next| format!("f{next}(x) := f{at}(x) + f{at}(x)"));
    let outcome =
        run_within(&format!("f0(x) := x\n{functions}\np := f60(1)"), SMALL_BUDGET, &|| false);
    assert_eq!(outcome, Outcome::Value(json!(1_u64 << 60)));
}

#[test]
fn the_deepest_evaluation_fits_the_stack() {
    // At the bottom of each chain, the deepest values are compared, sorted and printed.
    let deep = lines(295, |at, next| format!("d{next} := {{\"k\": d{at}}}"));
    let bottom = format!(
        "{{ d0 := input\n{deep}\n count({{d295, {{\"k\": d294}}}}) == 1; sprintf(\"%v\", [d295]) }}"
    );
    for link in [
        "r#(x) if r@(x)",
        "r#(x) := y if y := [z | z := r@(x)]",
        "r#(x) if r@(x) with input as 1",
        "r#(x) if every y in [x] { r@(y) }",
        "r#(x) if { some y in {\"a\": x}; r@(y) }",
        "r#(_) if s#\ns#[k].a contains 1 if { k := r@(1) }",
        "r#(_) if t#.u\nt#.u.v if r@(1)",
    ] {
        let mut endings = Vec::new();
        for length in [45, 65, 98, 197, 400] {
            let link = |at: usize, next: usize| {
                link.replace('#', &at.to_string()).replace('@', &next.to_string())
            };
            let rules = format!("p if r0(1)\n{}\nr{length}(_) if {bottom}", lines(length, link));
            endings.push(match run(V1, &rules, &json!(1)) {
                Outcome::Value(_) => true,
                Outcome::Error(EvalError::Failed(message)) => {
                    assert!(message.ends_with("loops and rules nest more than 200 levels deep"));
                    false
                }
                other => panic!("{other:?}"),
            });
        }
        assert_eq!((endings[0], endings[4]), (true, false), "{link}");
    }
}

#[test]
fn a_value_that_nests_too_deeply_is_an_error() {
    let rules = format!(
        "p := v2000 if {{ v0 := 1\n{} }}",
        lines(2000, |at, next| format!("v{next} := [v{at}]"))
    );
    let message = "a value nests more than 300 levels deep";
    assert_eq!(run(V1, &rules, &json!(1)), Outcome::Error(EvalError::Failed(message.into())));
}

#[test]
fn terms_nest_up_to_a_limit() {
    for (open, close) in [
        ("[", "]"),
        ("{", "}"),
        ("(", ")"),
        ("{1: ", "}"),
        ("abs(", ")"),
        ("input[", "]"),
        ("1 + ", ""),
        ("(", " + 1 + 1 + 1)"),
        ("[x | x := ", "]"),
        ("[1 | every x in [1] { ", "}]"),
        ("[1 | true with input as ", "]"),
        ("$\"{", "}\""),
    ] {
        let outcome =
            |depth| run(V1, &format!("p := {}", nested(open, "1", close, depth)), &json!([0, 1]));
        let is_refused = |depth: &usize| matches!(outcome(*depth), Outcome::Invalid(_));
        let first_refused = Vec::from_iter(0..200).partition_point(|depth| !is_refused(depth));
        assert!(first_refused > 20, "{open}: {first_refused}");
        assert!(matches!(outcome(first_refused - 1), Outcome::Value(_)), "{open}");
        for depth in [first_refused, 20_000] {
            let Outcome::Invalid(error) = outcome(depth) else { panic!("{open} loads") };
            assert_eq!(error.message, "terms nest more than 100 levels deep", "{open}");
        }
    }
}

#[test]
fn ambiguous_brackets_do_not_take_exponential_time() {
    for (open, close) in
        [("[a | ", ", 1]"), ("{a | ", ", 1}"), ("{1: a | ", ", 2: 1}"), ("[1 | a, ", "]")]
    {
        let error = compile(V1, &format!("p := {}", nested(open, "b", close, 22))).unwrap_err();
        assert_eq!(error.kind, CompileErrorKind::Syntax, "{open}: {error}");
    }
}

#[test]
fn a_module_that_is_too_large_is_refused() {
    let error = compile(V1, &"#".repeat(3 << 20)).unwrap_err();
    assert_eq!(error.message, "the module is longer than 2 MiB");

    // Each round of ordering can place only the last line that is left.
    let backwards = lines(5000, |at, next| format!("v{at} = v{next}"));
    let error = compile(V1, &format!("p if {{ {backwards}\nv5000 = 1 }}")).unwrap_err();
    assert_eq!((error.line, error.kind), (2, CompileErrorKind::TooLarge));
}
