//! Policies over a large inventory: what they ask of the store, and what they cost.

use std::{cell::RefCell, collections::BTreeMap, fs};

use serde_json::{Value as Json, json};
use usher_eval::json::Document;
use usher_rego::{Arena, EvalError, Evaluation, Inputs, Module, Program, Store, Stored, Version};

use crate::support::{BUDGET, Outcome, check, compile, corpus};

const OBJECTS: usize = 5000;

/// The number of keys that lead to an object: `inventory.namespace[ns][version][kind][name]`.
const OBJECT_DEPTH: usize = 6;

/// A store that, like the engine's, has inner nodes above its objects.
struct Inventory {
    all: Document,
    /// How many reads had a path of each length.
    reads: RefCell<BTreeMap<usize, usize>>,
}

impl Inventory {
    /// Ingresses in 100 namespaces. Each two have the same host.
    fn new() -> Inventory {
        let mut all = json!({});
        for at in 0..OBJECTS {
            let namespace = format!("team-{}", at % 100);
            let name = format!("ingress-{at}");
            let kinds = &mut all["inventory"]["namespace"][&namespace]["networking.k8s.io/v1"];
            kinds["Ingress"][&name] = json!({
                "metadata": {"namespace": namespace, "name": name, "labels": {format!("l{}", at / 2): ""}},
                "spec": {"rules": [{"host": format!("host-{}", at / 2)}]},
            });
        }
        Inventory { all: Document::from_value(&all).unwrap(), reads: RefCell::default() }
    }

    /// The value of `rule`, and its cost.
    fn evaluate(&self, program: &Program, rule: &str, input: &Json) -> (Outcome, u64) {
        let input = Document::from_value(input).unwrap();
        let inputs =
            Inputs { input: Some(input.root().into()), data: Some(self), ..Inputs::default() };
        let arena = Arena::default();
        let mut evaluation = Evaluation::new(&arena, program, inputs, BUDGET, &|| false);
        (evaluation.rule(program.rule(0, rule).unwrap()).into(), evaluation.cost())
    }
}

impl Store for Inventory {
    fn read(&self, path: &[&str], _: &mut dyn FnMut(usize) -> bool) -> Option<Stored<'_>> {
        *self.reads.borrow_mut().entry(path.len()).or_default() += 1;
        Some(match path.iter().try_fold(self.all.root(), |json, key| json.get(key)) {
            None => Stored::Nothing,
            Some(json) if path.len() >= OBJECT_DEPTH => Stored::Document(json),
            Some(json) => Stored::Keys(json.entries().map(|(key, _)| key).collect()),
        })
    }
}

#[test]
fn a_scan_for_a_unique_host_takes_a_small_part_of_the_budget() {
    let path = "corpora/gatekeeper-library/library/general/uniqueingresshost/template.yaml";
    let Some(path) = corpus("a_scan_for_a_unique_host_takes_a_small_part_of_the_budget", path)
    else {
        return;
    };
    let template: Json = serde_saphyr::from_str(&fs::read_to_string(path).unwrap()).unwrap();
    let text = template["spec"]["targets"][0]["rego"].as_str().unwrap();
    let program = Program::compile(&[Module { name: "rego", text }], Version::V0).unwrap();
    let input = json!({"review": {
        "kind": {"group": "networking.k8s.io", "kind": "Ingress"},
        "object": {"metadata": {"namespace": "new", "name": "new"}, "spec": {"rules": [{"host": "host-7"}]}},
    }});
    let (outcome, cost) = Inventory::new().evaluate(&program, "violation", &input);
    let message = "ingress host conflicts with an existing ingress <host-7>";
    assert_eq!(outcome, Outcome::Value(json!([{"msg": message}])));
    println!("the scan costs {cost}");
    assert!(cost < BUDGET / 40, "{cost}");
}

#[test]
fn known_keys_are_asked_for_at_once() {
    let rules = r#"p := data.inventory.namespace[input.namespace]["networking.k8s.io/v1"].Ingress[input.name].spec.rules[0].host"#;
    let inventory = Inventory::new();
    let input = json!({"namespace": "team-4", "name": "ingress-104"});
    let (outcome, _) = inventory.evaluate(&compile(Version::V1, rules).unwrap(), "p", &input);
    assert_eq!(outcome, Outcome::Value(json!("host-52")));
    assert_eq!(inventory.reads.take(), BTreeMap::from([(8, 1)]));
}

#[test]
fn comprehensions_within_loops_are_not_quadratic() {
    let inventory = Inventory::new();
    for (group, size) in [
        (
            "[o.metadata.name | o := data.inventory.namespace[_][_].Ingress[_]; o.spec.rules[_].host == host]",
            2,
        ),
        ("{o.metadata.name | some o in all; host = o.spec.rules[0].host; not o.absent}", 2),
        ("{n: 1 | o := all[_]; o.metadata.labels[label]; n := o.metadata.name}", 2),
        ("[1 | o := all[_]; o.kind_of == null; false]", 0),
        ("[1 | o := all[_]; o.metadata.namespace == ns; o.spec.rules[0].host == host]", 1),
        ("hosts(all)", OBJECTS / 2),
        ("data.inventory.namespace", 100),
    ] {
        let rules = format!(
            "all := [o | o := data.inventory.namespace[_][_].Ingress[_]]
            hosts(objects) := {{host | host := objects[_].spec.rules[_].host}}
            p contains count({group}) if {{
                some each in all
                ns := each.metadata.namespace
                host := each.spec.rules[0].host
                each.metadata.labels[label]
            }}"
        );
        let (outcome, cost) =
            inventory.evaluate(&compile(Version::V1, &rules).unwrap(), "p", &json!({}));
        assert_eq!(outcome, Outcome::Value(json!([size])), "{group}");
        assert!(cost < BUDGET / 4, "{group}: {cost}");
    }
}

#[test]
fn a_partial_rule_is_computed_for_one_key_or_for_all_as_is_cheaper() {
    let inventory = Inventory::new();
    let common = "all := [o | o := data.inventory.namespace[_][_].Ingress[_]]";
    let one_key = r#"rivals[name] contains b.metadata.name if {
            some a in all
            name := a.metadata.name
            some b in all
            a.spec == b.spec
        }
        p := count(rivals[input])"#;
    let all_keys = "names contains o.metadata.name if some o in all
        p := count([o | some o in all; names[o.metadata.name]])";
    for (rules, expected) in [(one_key, 2), (all_keys, OBJECTS)] {
        let program = compile(Version::V1, &format!("{common}\n{rules}")).unwrap();
        let (outcome, cost) = inventory.evaluate(&program, "p", &json!("ingress-7"));
        assert_eq!(outcome, Outcome::Value(json!(expected)), "{rules}");
        assert!(cost < BUDGET / 20, "{rules}: {cost}");
    }
}

#[test]
fn an_indexed_comprehension_keeps_its_order() {
    let rules = "rows := [[n % 7, n] | some n in numbers.range(700, 1)]
        p := [group | some key in numbers.range(0, 7); group := [r[1] | some r in rows; r[0] == key]]";
    let group = |key| Vec::from_iter((1..=700).rev().filter(|n| n % 7 == key));
    let expected = json!(Vec::from_iter((0..=7).map(group)));
    check(Version::V1, rules, &json!({}), expected);
}

#[test]
fn a_store_can_stop_the_evaluation() {
    /// Charges this many bytes, and then gives up.
    struct Failing(usize);
    impl Store for Failing {
        fn read(&self, _: &[&str], charge: &mut dyn FnMut(usize) -> bool) -> Option<Stored<'_>> {
            assert_eq!(charge(self.0), self.0 == 0);
            None
        }
    }
    let program = compile(Version::V1, "p if not data.inventory").unwrap();
    for (bytes, error) in [(0, EvalError::Interrupted), (usize::MAX, EvalError::OutOfBudget)] {
        let inputs = Inputs { data: Some(&Failing(bytes)), ..Inputs::default() };
        let arena = Arena::default();
        let mut evaluation = Evaluation::new(&arena, &program, inputs, BUDGET, &|| false);
        assert_eq!(evaluation.rule(program.rule(0, "p").unwrap()), Err(error));
    }
}
