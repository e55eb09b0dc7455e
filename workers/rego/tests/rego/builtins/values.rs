//! Answers that are pinned here, and so are checked even without OPA.

use serde_json::{Value as Json, json};
use usher_rego::Version;

use crate::support::{Outcome, run};

fn check(input: &Json, cases: &[(&str, Json)]) {
    for (expression, expected) in cases {
        let outcome = run(Version::V1, &format!("p := {expression}"), input);
        assert_eq!(outcome, Outcome::Value(expected.clone()), "{expression}");
    }
}

#[test]
fn sprintf_prints_its_mistakes_as_go_does() {
    check(
        &json!({"b": [1.5, null], "a": "x\n"}),
        &[
            (r#"sprintf("%v and %v", ["a"])"#, json!("a and %!v(MISSING)")),
            (r#"sprintf("%v", ["a", 1, 1.5])"#, json!("a%!(EXTRA int=1, float64=1.5)")),
            (r#"sprintf("%d %s", ["a", 1])"#, json!("%!d(string=a) %!s(int=1)")),
            (
                r#"sprintf("%-5s|%06.2f|%#x|%[1]q", ["é", -1.5, 255])"#,
                json!("é    |-01.50|0xff|\"é\""),
            ),
            (r#"sprintf("%v", [input])"#, json!(r#"{"a": "x\n", "b": [1.5, null]}"#)),
            (r#"sprintf("%v %v", [{"b", 1.50}, set()])"#, json!(r#"{1.50, "b"} set()"#)),
        ],
    );
}

#[test]
fn arithmetic_has_opas_precision() {
    check(
        &json!({"tenth": 0.1, "two": 2.0}),
        &[
            ("input.tenth + 0.2 == 0.3", json!(true)),
            ("[7, 8, 9][input.two]", json!(9)),
            (
                "json.marshal([1 / 3, 9223372036854775807 + 1])",
                json!("[0.33333333333333333334,9223372036854775808]"),
            ),
            ("123456789012345678901234567890 < 123456789012345678901234567891", json!(true)),
            ("1e999999999 > 1e999999998", json!(true)),
        ],
    );
}

#[test]
fn opas_slips_in_arithmetic_are_not_copied() {
    check(
        &Json::Null,
        &[
            ("[10.0 == 1, 10.0 > 1]", json!([false, true])),
            ("[ceil(-0.5), floor(-0.5)]", json!([0, -1])),
            ("sum([9223372036854775807, 1]) > 0", json!(true)),
            ("10 % 18446744073709551616", json!(10)),
            ("min({null, 1})", json!(null)),
        ],
    );
}

#[test]
fn a_glob_matches_what_its_syntax_says() {
    let globs =
        r#"[glob.match("?", [], ""), glob.match("a**a", [], "a"), glob.match("?b", [], "éb")]"#;
    check(&Json::Null, &[(globs, json!([false, false, true]))]);
}

#[test]
fn each_byte_that_is_not_utf8_is_replaced() {
    check(&Json::Null, &[(r#"hex.decode("61e282")"#, json!("a\u{fffd}\u{fffd}"))]);
}

#[test]
fn a_large_object_of_a_document_reads_as_a_built_one() {
    let fields = (0..50).rev().map(|number| (format!("k{number}"), json!(number)));
    let built = r#"{sprintf("k%d", [n]): n | some n in numbers.range(0, 49)}"#;
    check(
        &fields.collect(),
        &[
            (&format!("[input == {built}, input < {built}]"), json!([true, false])),
            (&format!("json.marshal(input) == json.marshal({built})"), json!(true)),
            (&format!(r#"object.union({built}, {{1: 2, [3]: 4}}).k37"#), json!(37)),
        ],
    );
}

#[test]
fn a_long_array_is_sorted_and_made_a_set() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut numbers = Vec::from_iter((0..500).map(|_| rng.i64(-200..200)));
    let input = json!(numbers);
    numbers.sort_unstable();
    check(&input, &[("sort(input)", json!(numbers))]);
    numbers.dedup();
    check(&input, &[("{n | some n in input}", json!(numbers))]);
}
