//! Calls that would take much time or memory end at the budget, having taken little of either.

use serde_json::json;
use usher_eval::json::Document;
use usher_rego::{Arena, EvalError, Evaluation, Inputs, Version};

use super::grammar::Grammar;
use crate::support::{BUDGET, Outcome, compile, run};

/// The engine's budget would allow a call that is charged as it goes half a second.
const SMALL_BUDGET: u64 = 20_000;

/// `vast` shares its parts, so it is cheap to make and has 2^40 leaves.
const RULES: &str = "
twice(x) := [x, x]
many(x) := twice(twice(twice(twice(twice(twice(twice(twice(x))))))))
vast(x) := many(many(many(many(many(x)))))
both(x) := {\"a\": x, \"b\": x}
wide(x) := both(both(both(both(both(both(both(both(x))))))))
tree(x) := wide(wide(wide(wide(wide(x)))))
";

/// The error that `call` ends with, and the memory that it has taken.
fn attempt(call: &str, budget: u64) -> (Option<EvalError>, usize) {
    let aliases = (0..30).map(|at| format!("k{}: &a{0} [*a{at}, *a{at}]\n", at + 1));
    let input = json!({
        "text": "a".repeat(20_000),
        "list": Vec::from_iter(0..3000),
        "words": Vec::from_iter((0..3000).map(|at| format!("w{at}"))),
        "cidrs": vec!["10.0.0.0/8"; 3000],
        "bomb": format!("k0: &a0 x\n{}", String::from_iter(aliases)),
        "deep": format!("{}{}", "[".repeat(400), "]".repeat(400)),
    });
    let input = Document::from_value(&input).unwrap();
    let program = compile(Version::V1, &format!("{RULES}p if {{ _ = {call} }}")).expect(call);
    let arena = Arena::default();
    let inputs = Inputs { input: Some(input.root().into()), ..Inputs::default() };
    let mut evaluation = Evaluation::new(&arena, &program, inputs, budget, &|| false);
    (evaluation.rule(program.rule(0, "p").unwrap()).err(), arena.allocated_bytes())
}

#[test]
fn a_call_whose_size_is_known_is_refused_before_it_starts() {
    for call in [
        "numbers.range(1, 20000000)",
        "numbers.range_step(-1e30, 1e30, 3)",
        r#"net.cidr_expand("::/0")"#,
        r#"net.cidr_expand("10.0.0.0/8")"#,
        "bits.lsh(1, 1e9)",
        "bits.lsh(1, 1e30)",
        "1e999999999 + 1",
        "1e-999999999 * 2",
        "round(1e99999999999999999999)",
        "format_int(1e999999999, 2)",
        "sum([0.5, 1e999999999])",
        "time.date(1e999999999)",
        r#"units.parse("1e999999")"#,
        r#"units.parse_bytes("1e999999Ki")"#,
        "concat(input.text, array.concat(input.words, input.words))",
        r#"regex.match(concat("", [input.text | some _ in numbers.range(1, 11)]), "a")"#,
    ] {
        let (error, bytes) = attempt(call, BUDGET);
        assert_eq!(error, Some(EvalError::OutOfBudget), "{call}");
        assert!(bytes < 1 << 20, "{call} took {bytes} bytes");
    }
}

#[test]
fn a_call_that_grows_as_it_goes_stops_at_the_budget() {
    for call in [
        "vast(1) == vast(1)",
        "tree(1) < tree(1)",
        "count({vast(1), vast(1)})",
        r#"sprintf("%v", [vast(1)])"#,
        r#"sprintf("%9999999d", [1])"#,
        r#"sprintf("%.9999999f", [1.5])"#,
        r#"$"{vast(1)}""#,
        "json.marshal(vast(1))",
        "yaml.marshal(tree(1))",
        "json.marshal_with_options(input.list, {\"indent\": input.text})",
        "yaml.unmarshal(input.bomb)",
        "yaml.is_valid(input.bomb)",
        "[x | walk(vast(1), x)]",
        "object.union(tree(1), tree(2))",
        "object.subset(tree(1), tree(1))",
        "json.remove({\"a\": input.list}, [[\"a\", word] | some word in input.words])",
        "json.patch(input.list, [{\"op\": \"remove\", \"path\": \"/0\"} | some _ in input.list])",
        r#"replace(input.text, "a", input.text)"#,
        r#"strings.replace_n({"": input.text}, input.text)"#,
        r#"regex.replace(input.text, "", input.text)"#,
        r#"regex.find_n("a*b|a", input.text, -1)"#,
        r#"regex.find_all_string_submatch_n("(a?){30}a*", input.text, -1)"#,
        r#"regex.globs_match(".*a.*a.*a.*a.*b", substring(input.text, 0, 200))"#,
        "indexof_n(input.text, substring(input.text, 0, 9000))",
        "strings.any_prefix_match(input.cidrs, input.words)",
        "net.cidr_contains_matches(input.cidrs, input.cidrs)",
        "product([1e3000 | some _ in input.list])",
        "graph.reachable_paths({n: numbers.range(1, 20) | some n in numbers.range(1, 20)}, [1])",
    ] {
        let (error, bytes) = attempt(call, SMALL_BUDGET);
        assert_eq!(error, Some(EvalError::OutOfBudget), "{call}");
        assert!(bytes < 16 << 20, "{call} took {bytes} bytes");
    }
    // What the calls are given is itself within the budget.
    assert_eq!(attempt("[vast(1), tree(1), [[w] | some w in input.words]]", SMALL_BUDGET).0, None);
}

#[test]
fn a_value_is_followed_to_300_levels_and_no_further() {
    let too_deep = Some(EvalError::Failed("a value nests more than 300 levels deep".to_owned()));
    for reader in ["json.unmarshal", "yaml.unmarshal"] {
        assert_eq!(attempt(&format!("{reader}(input.deep)"), BUDGET).0, too_deep);
    }
    let nested = |levels: usize| {
        let text = format!("{}1{}", r#"{"a":"#.repeat(levels), "}".repeat(levels));
        format!("json.unmarshal(`{text}`)")
    };
    let path = format!("\"{}\"", "/a".repeat(299));
    let within = format!("{{\"a\": {}}}", nested(299));
    let beyond = format!("{{\"a\": {}}}", nested(300));
    for call in [
        "X == X",
        "X < X",
        "sprintf(\"%v\", [X])",
        "yaml.unmarshal(json.marshal(X))",
        "yaml.marshal(X)",
        "[x | walk(X, x)]",
        "object.subset(X, X)",
    ] {
        assert_eq!(attempt(&call.replace('X', &within), BUDGET).0, None, "{call}");
        assert_eq!(attempt(&call.replace('X', &beyond), BUDGET).0, too_deep, "{call}");
    }
    for call in [
        "object.union(X, X)",
        "json.filter(X, [P])",
        r#"json.patch(X, [{"op": "remove", "path": P}])"#,
    ] {
        assert_eq!(
            attempt(&call.replace('X', &within).replace('P', &path), BUDGET).0,
            None,
            "{call}"
        );
    }
}

#[test]
fn an_extreme_operand_gives_a_value_or_none_or_ends_the_budget() {
    let grammar = Grammar::new();
    let mut rng = fastrand::Rng::with_seed(0);
    let rounds = std::env::var("USHER_REGO_CALLS").map_or(1, |count| count.parse().unwrap());
    for (name, kinds) in grammar.signatures.repeat(10 * rounds) {
        let mut operands = grammar.operands(&mut rng, kinds);
        for _ in 0..rng.usize(1..=2) {
            let at = rng.usize(..operands.len());
            operands[at] = grammar.expand(&mut rng, "extreme");
        }
        let call = format!("{name}({}, x)", operands.join(", "));
        match run(Version::V0, &format!("p = count([1 | {call}])"), &json!(null)) {
            Outcome::Value(_) | Outcome::Error(EvalError::OutOfBudget) => {}
            other => panic!("{call}: {other:?}"),
        }
    }
}
