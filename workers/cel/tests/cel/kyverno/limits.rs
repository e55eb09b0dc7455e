//! What keeps Kyverno's functions within the budget, and `random` the same when it is run again.

use std::io::Write;

use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::{Compression, write::GzEncoder};
use serde_json::json;
use usher_cel::{Arena, EvalError, Evaluation, Expect, Inputs, Program, Reach};

use super::scope;
use crate::support::{BUDGET, Outcome, document, run, with_object};

/// The error of an expression in which `object` is `text`.
fn error_on(text: &str, source: &str) -> EvalError {
    let object = document(&json!(text));
    match run(&scope(Reach::Cluster), source, Expect::Bool, &with_object(&object)) {
        Outcome::Error(error) => error,
        other => panic!("{source}: {other:?}"),
    }
}

fn assert_stopped(text: &str, source: &str) {
    let error = error_on(text, &format!("{source} == null || true"));
    assert!(matches!(error, EvalError::OutOfBudget | EvalError::TooCostly(_)), "{source}: {error}");
}

#[test]
fn a_gzip_bomb_is_stopped() {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(&vec![0; 1 << 20]).unwrap();
    let bomb = BASE64_STANDARD.encode(encoder.finish().unwrap().repeat(200));
    assert_stopped(&bomb, "dyn(gzip.decompress(base64.decode(object)))");
}

#[test]
fn yaml_aliases_cannot_multiply_without_limit() {
    let levels = (1..40).map(|n| format!("- &a{n} [*a{0}, *a{0}]\n", n - 1));
    assert_stopped(&format!("- &a0 x\n{}", String::from_iter(levels)), "yaml.parse(object)");
}

#[test]
fn texts_cannot_grow_without_limit() {
    let long = "a".repeat(20_000);
    assert_stopped(&long, "dyn(regex.replace(object, 'a', object))");
    assert_stopped(&long, "dyn(json.marshal(lists.range(10000).map(n, object)))");
    assert_stopped("", "dyn(random('((a{1000})+)+(((b+)+)+)+'))");
}

#[test]
fn deep_documents_are_refused() {
    let deep = "[".repeat(300) + &"]".repeat(300);
    for function in ["json.unmarshal", "yaml.parse"] {
        let error = error_on(&deep, &format!("{function}(object) == null")).to_string();
        assert!(error.contains("nest"), "{error}");
    }
}

#[test]
fn the_deepest_document_in_the_deepest_expression_fits_a_threads_stack() {
    let object = document(&json!(r#"{"a":"#.repeat(256) + "1" + &"}".repeat(256)));
    for function in ["json.unmarshal", "yaml.parse"] {
        let mut scope = scope(Reach::Cluster);
        scope.add_variable("v", &format!("json.marshal({function}(object)) == object")).unwrap();
        for _ in 0..98 {
            scope.add_variable("v", "cel.bind(a, variables.v, a)").unwrap();
        }
        let outcome = run(&scope, "variables.v", Expect::Bool, &with_object(&object));
        assert_eq!(outcome, Outcome::Value(json!(true)));
    }
}

#[test]
fn a_large_certificate_is_refused() {
    let text =
        format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----", "A".repeat(90_000));
    let error = error_on(&text, "x509.decode(object) == null");
    assert_eq!(error.to_string(), "x509: the PEM block is larger than 64 KiB");
}

/// `levels` bindings, each of which uses the one before it as `step` says.
fn chain_of_bindings(levels: usize, first: &str, step: &str) -> String {
    let bindings = format!("cel.bind(a, {step}, ").repeat(levels);
    format!("cel.bind(a, {first}, {bindings}a{})", ")".repeat(levels))
}

#[test]
fn a_bound_value_is_computed_once_and_a_failing_one_within_the_budget() {
    let source = chain_of_bindings(40, "object == null", "a && a");
    let outcome = run(&scope(Reach::Cluster), &source, Expect::Bool, &Inputs::default());
    assert_eq!(outcome, Outcome::Value(json!(true)));
    assert_stopped("", &format!("dyn({})", chain_of_bindings(40, "object.absent", "a && a")));
}

#[test]
fn bound_values_count_towards_the_depth() {
    let source = chain_of_bindings(40, "object", "[[[[[a]]]]][0][0][0][0][0]");
    let error = scope(Reach::Cluster).compile(&source, Expect::Any).unwrap_err();
    assert!(error.to_string().contains("nest more than 300 levels"), "{error}");
}

#[test]
fn random_repeats_only_for_the_same_call_and_request() {
    let scope = scope(Reach::Cluster);
    let [first, second] = [(); 2].map(|()| scope.compile("random()", Expect::String).unwrap());
    let last_text = |uid: &str, programs: &[&Program]| {
        let request = document(&json!({"uid": uid}));
        let inputs = Inputs { request: request.root(), ..Inputs::default() };
        let arena = Arena::default();
        let mut evaluation = Evaluation::new(&arena, &scope, &inputs, BUDGET, &|| false);
        let texts = Vec::from_iter(programs.iter().map(|it| evaluation.eval(it).unwrap().as_str()));
        texts.last().unwrap().unwrap().to_owned()
    };
    let text = last_text("a", &[&first]);
    assert_eq!(text, last_text("a", &[&first]));
    assert_eq!(text, last_text("a", &[&second, &first]));
    assert_ne!(text, last_text("b", &[&first]));
    assert_ne!(text, last_text("a", &[&second]));
    assert_ne!(text, last_text("a", &[&first, &first]));
}
