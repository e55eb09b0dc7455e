//! The cel-spec suite, less what needs protobuf or a library that Kubernetes lacks.

use std::{collections::BTreeMap, fs};

use usher_cel::{Expect, Inputs, Reach, Scope};

use crate::{
    support::{Outcome, corpus, run},
    textproto::Item,
};

const FILES: [&str; 19] = [
    "basic",
    "comparisons",
    "conversions",
    "fields",
    "fp_math",
    "integer_math",
    "lists",
    "logic",
    "macros",
    "macros2",
    "namespace",
    "network_ext",
    "optionals",
    "parse",
    "plumbing",
    "string",
    "string_ext",
    "timestamps",
    "type_deduction",
];

/// Where the API server itself departs from the suite. The case files pin what it does instead.
const DEPARTURES: &str = include_str!("departures.txt");

#[test]
fn the_suite_passes() {
    let Some(directory) = corpus("the_suite_passes", "corpora/cel-spec/testdata") else { return };
    let mut counts = BTreeMap::<_, usize>::new();
    let mut wrong = Vec::new();
    for file in FILES {
        let text = fs::read_to_string(directory.join(format!("{file}.textproto"))).unwrap();
        for section in Item::parse(&text).all("section") {
            for test in section.all("test") {
                let name = format!("{file}/{}/{}", field(section, "name"), field(test, "name"));
                let departs = DEPARTURES.lines().any(|line| line == name);
                let group = match (left_out(test), check(test, &Scope::new(&[]))) {
                    (Some(why), _) => why,
                    (_, Ok(())) if !departs => "passed",
                    (_, Err(_)) if departs => "departure",
                    (_, Err(Outcome::Invalid(_))) if test.mentions("disable_check") => "unchecked",
                    (_, result) => {
                        wrong.push(format!("{name}: {result:?}"));
                        continue;
                    }
                };
                *counts.entry(group).or_default() += 1;
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    let expected = [
        ("declarations", 34),
        ("departure", 35),
        ("passed", 1420),
        ("protobuf", 123),
        ("unchecked", 28),
    ];
    assert_eq!(Vec::from_iter(counts), expected);
}

#[test]
fn the_extensions_of_kyvernos_dialect_pass() {
    let test = "the_extensions_of_kyvernos_dialect_pass";
    let Some(directory) = corpus(test, "corpora/cel-spec/testdata") else { return };
    let scope = Scope::new(&[]).kyverno(Reach::Cluster);
    let mut count = 0;
    for file in ["bindings_ext", "encoders_ext", "math_ext"] {
        let text = fs::read_to_string(directory.join(format!("{file}.textproto"))).unwrap();
        let suite = Item::parse(&text);
        let tests = suite.all("section").flat_map(|section| section.all("test"));
        for test in tests.filter(|test| left_out(test).is_none()) {
            assert_eq!(check(test, &scope), Ok(()), "{}", field(test, "expr"));
            count += 1;
        }
    }
    assert_eq!(count, 209);
}

fn field<'i>(item: &'i Item, name: &'i str) -> &'i str {
    item.get(name).map_or("", Item::text)
}

fn left_out(test: &Item) -> Option<&'static str> {
    let source = field(test, "expr");
    let builds_message = source.contains("google.protobuf.") && source.contains('{');
    if builds_message || source.contains("TestAllTypes") || test.mentions("object_value") {
        return Some("protobuf");
    }
    let is_qualified = |binding: &Item| field(binding, "key").contains('.');
    let is_unbound = test.mentions("type_env") && test.mentions("check_only");
    (is_unbound || test.all("bindings").any(is_qualified)).then_some("declarations")
}

/// The API has no way to declare a variable or to see a value's exact type, so CEL does both.
fn check(test: &Item, scope: &Scope) -> Result<(), Outcome> {
    let mut source = format!("({}\n)", field(test, "expr"));
    let is_name = |binding: &&Item| !matches!(field(binding, "key"), "true" | "false" | "null");
    for binding in test.all("bindings").filter(is_name) {
        let value = literal(binding.get("value").and_then(|value| value.get("value")).unwrap());
        source = format!("[dyn({value})].map({}, {source})[0]", field(binding, "key"));
    }
    let expects_error = test.get("eval_error").is_some();
    if !expects_error {
        let typed = test.get("typed_result");
        let same = match test.get("value").or(typed.and_then(|typed| typed.get("result"))) {
            Some(value) => same("it", value),
            None => (if typed.is_some() { "true" } else { "it == true" }).to_owned(),
        };
        source = format!("[dyn({source})].all(it, {same})");
    }
    match run(scope, &source, Expect::Any, &Inputs::default()) {
        Outcome::Error(_) | Outcome::Invalid(_) if expects_error => Ok(()),
        Outcome::Error(_) if test.mentions("check_only") => Ok(()),
        Outcome::Value(value) if value == true && !expects_error => Ok(()),
        outcome => Err(outcome),
    }
}

/// An expression that holds if `actual` is the value, with the same types throughout.
fn same(actual: &str, value: &Item) -> String {
    let (kind, content) = &value.fields[0];
    let expected = literal(value);
    let mut tests = vec![format!("type({actual}) == type({expected})")];
    tests.push(match content.bytes.to_ascii_lowercase().as_slice() {
        b"nan" if kind == "double_value" => format!("{actual} != {actual}"),
        _ => format!("{actual} == {expected}"),
    });
    for (at, item) in content.all("values").enumerate() {
        tests.push(same(&format!("{actual}[{at}]"), item));
    }
    for entry in content.all("entries") {
        let key = literal(entry.get("key").unwrap());
        tests.push(same(&format!("{actual}[{key}]"), entry.get("value").unwrap()));
    }
    tests.join(" && ")
}

fn literal(value: &Item) -> String {
    let (kind, content) = &value.fields[0];
    let escaped = || content.bytes.iter().map(|byte| format!("\\x{byte:02x}")).collect::<String>();
    let entry =
        |entry: &Item| ["key", "value"].map(|part| literal(entry.get(part).unwrap())).join(": ");
    match kind.as_str() {
        "null_value" => "null".to_owned(),
        "bool_value" | "int64_value" | "type_value" => content.text().to_owned(),
        "uint64_value" => format!("{}u", content.text()),
        "double_value" => format!("double('{}')", content.text()),
        "bytes_value" => format!("b'{}'", escaped()),
        "string_value" => format!("string(b'{}')", escaped()),
        "list_value" => {
            format!("[{}]", Vec::from_iter(content.all("values").map(literal)).join(", "))
        }
        "map_value" => {
            format!("{{{}}}", Vec::from_iter(content.all("entries").map(entry)).join(", "))
        }
        _ => "unsupported".to_owned(),
    }
}
