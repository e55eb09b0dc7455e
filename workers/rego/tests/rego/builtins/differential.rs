//! Random calls, whose answers must be the real OPA's: the same text, or the same class of error.
//!
//! `USHER_REGO_CALLS` sets the number of rounds, each of which calls every function several times.

use std::{collections::BTreeMap, fs, process::Command};

use fastrand::Rng;
use serde_json::Value as Json;
use usher_eval::json::Document;
use usher_rego::{Arena, EvalError, Evaluation, Inputs, Module, Program, Version};

use super::grammar::Grammar;
use crate::support::{BUDGET, opa};

const CALLS_PER_SIGNATURE: usize = 12;

/// `u` hides an operand's type from OPA's type checker. Its first argument keeps OPA from answering
/// for `2.0` what it has cached for `2`. Rule `rN` is on line N + 3.
const HEADER: &str = "package test\nu(_, x) = x\n";

/// A module with one rule for each call, and the input that some of their operands come from.
struct Round {
    calls: Vec<String>,
    module: String,
    input: Vec<Json>,
}

#[test]
fn calls_give_opas_answers() {
    let grammar = Grammar::new();
    let rounds = std::env::var("USHER_REGO_CALLS").map_or(1, |count| count.parse().unwrap());
    let mut differences = Vec::new();
    let mut calls = 0;
    let mut defined = 0;
    let mut known = 0;
    for seed in 0..rounds {
        let Some(opa) = opa("calls_give_opas_answers") else { return };
        let round = Round::new(&grammar, &mut Rng::with_seed(seed));
        for ((call, theirs), ours) in round.calls.iter().zip(round.ask(opa)).zip(round.run()) {
            calls += 1;
            defined += usize::from(theirs.starts_with('['));
            if ours != theirs && is_known(call, &theirs, &ours) {
                known += 1;
            } else if ours != theirs {
                differences.push(format!("{call}\n    OPA:   {theirs}\n    Usher: {ours}"));
            }
        }
    }
    println!("{calls} calls, of which {defined} have a value and {known} differ as is known");
    assert!(differences.is_empty(), "{} differ:\n{}", differences.len(), differences.join("\n"));
    assert!(defined > calls / 2 && known < calls / 500);
}

/// Whether a difference is one of those in docs/rego.md, or comes from a fault of OPA's that no policy
/// can depend on.
fn is_known(call: &str, theirs: &str, ours: &str) -> bool {
    let has_any = |parts: &[&str]| parts.iter().any(|part| call.contains(part));
    match call.split_once('(').unwrap().0 {
        "mul" | "div" | "product" => theirs == "[-0]" && ours == "[0]",
        // OPA looks only at the divisor's lowest 64 bits for a zero.
        "rem" => theirs == "eval_builtin_error" && has_any(&["E", ", 18446744073709551617"]),
        "min" => ours == "[null]" && call.starts_with("min({"),
        "yaml.marshal" => has_any(&[r"\u007f", r"\u0085", r"\u2028"]),
        _ if has_any(&["(?i)*"]) => ours == "eval_builtin_error",
        "net.cidr_merge" => has_any(&["::ffff:"]),
        "json.unmarshal" => call.ends_with("null`)") && ours == "eval_builtin_error",
        // OPA keeps templates in one cache with the patterns of the other calls.
        "regex.template_match" => !call.starts_with("regex.template_match(`"),
        "replace" => theirs.contains(r"\x") && call.contains(r#", "", "#),
        // Bytes that are not UTF-8.
        _ => theirs.contains(r"\x") && ours.contains(char::REPLACEMENT_CHARACTER),
    }
}

impl Round {
    fn new(grammar: &Grammar, rng: &mut Rng) -> Round {
        let mut round = Round { calls: Vec::new(), module: HEADER.to_owned(), input: Vec::new() };
        for (name, kinds) in grammar.signatures.repeat(CALLS_PER_SIGNATURE) {
            let operands = grammar.operands(rng, kinds);
            let hidden = Vec::from_iter(operands.iter().map(|it| round.hide(rng, it))).join(", ");
            let call = match name {
                "walk" => format!("[x | walk({hidden}, x)]"),
                // OPA keeps a text such as `+1` or `.5`, which is no JSON.
                "to_number" => format!("to_number({hidden}) + 1"),
                _ => format!("{name}({hidden})"),
            };
            round.module += &format!("r{} = sprintf(\"%v\", [[{call}]])\n", round.calls.len());
            round.calls.push(format!("{name}({})", operands.join(", ")));
        }
        round
    }

    /// An expression for an operand. Half of those that JSON holds exactly come from the input.
    fn hide(&mut self, rng: &mut Rng, source: &str) -> String {
        match serde_json::from_str(source) {
            Ok(json) if rng.bool() && keeps_its_numbers(&json, source) => {
                self.input.push(json);
                format!("input[{}]", self.input.len() - 1)
            }
            _ => format!("u({}, {source})", rng.u32(..)),
        }
    }

    /// Each call's value as Rego source, or the code of its error, or `undefined`.
    fn ask(&self, mut opa: Command) -> Vec<String> {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("test.rego"), &self.module).unwrap();
        fs::write(folder.path().join("input.json"), Json::from(self.input.clone()).to_string())
            .unwrap();
        let arguments =
            "eval --v0-compatible --show-builtin-errors -d test.rego -i input.json data.test";
        let output = opa.current_dir(&folder).args(arguments.split(' ')).output().unwrap();
        let answer: Json = serde_json::from_slice(&output.stdout).unwrap_or_default();
        let values = &answer["result"][0]["expressions"][0]["value"];
        assert!(
            values.is_object(),
            "{answer:.2000}{:.2000}",
            String::from_utf8_lossy(&output.stderr)
        );
        let errors = answer["errors"].as_array().into_iter().flatten();
        let codes: BTreeMap<_, _> = errors
            .map(|it| (it["location"]["row"].as_u64().unwrap() as usize - 3, &it["code"]))
            .collect();
        let text =
            |at| values[format!("r{at}")].as_str().or(codes.get(&at).and_then(|it| it.as_str()));
        (0..self.calls.len()).map(|at| text(at).unwrap_or("undefined").to_owned()).collect()
    }

    /// The same from Usher.
    fn run(&self) -> Vec<String> {
        let input = Document::from_value(&self.input.clone().into()).unwrap();
        let inputs = Inputs { input: Some(input.root().into()), ..Inputs::default() };
        let run = |(at, rule): (usize, &str)| {
            let module = Module { name: "rego", text: &format!("{HEADER}{rule}") };
            let program = Program::compile(&[module], Version::V0).expect(rule);
            let arena = Arena::default();
            let evaluation = Evaluation::new(&arena, &program, inputs, BUDGET, &|| false);
            let rule = program.rule(0, &format!("r{at}")).unwrap();
            match evaluation.with_strict_builtin_errors().rule(rule) {
                Ok(value) => value.map_or("undefined", |it| it.as_str().unwrap()).to_owned(),
                Err(EvalError::Failed(message)) => message.split(": ").nth(1).unwrap().to_owned(),
                Err(error) => error.to_string(),
            }
        };
        self.module[HEADER.len()..].lines().enumerate().map(run).collect()
    }
}

/// Whether a document would give each number of `json` the text that it has in `source`.
fn keeps_its_numbers(json: &Json, source: &str) -> bool {
    match json {
        Json::Array(items) => items.iter().all(|item| keeps_its_numbers(item, source)),
        Json::Object(fields) => fields.values().all(|value| keeps_its_numbers(value, source)),
        Json::Number(number) if !number.is_i64() => {
            let text = number.as_f64().unwrap().to_string();
            text.contains('.') && source.split([' ', ',', '[', ']', '}']).any(|word| word == text)
        }
        _ => true,
    }
}
