//! OPA's own cases of the language and its built-in functions.

use std::fs;

use serde_json::{Value as Json, json};
use usher_eval::json::Document;
use usher_rego::{Arena, EvalError, Evaluation, Inputs, Module, Program, Value, Version};

use crate::support::{BUDGET, Outcome, corpus};

const DEPARTURES: &str = include_str!("departures.txt");

#[test]
fn opas_cases_pass() {
    let Some(path) = corpus("opas_cases_pass", "corpora/opa-cases/cases.jsonl") else { return };
    let text = fs::read_to_string(path).unwrap();
    let mut wrong = Vec::new();
    for line in text.lines() {
        let case: Json = serde_json::from_str(line).unwrap();
        let note = case["note"].as_str().unwrap();
        let outcome = run(&case);
        match (is_expected(&case, &outcome), DEPARTURES.lines().any(|line| line == note)) {
            (true, true) => wrong.push(format!("{note}: passes, but is listed as a departure")),
            (false, false) => wrong.push(format!("{note}: {outcome:?}")),
            _ => {}
        }
    }
    assert!(wrong.is_empty(), "{} cases fail:\n{}", wrong.len(), wrong.join("\n"));
    assert_eq!(text.lines().count(), 1303);
}

/// The array of the query's answers, each with the variables that the case looks at.
fn run(case: &Json) -> Outcome {
    let texts = case["modules"].as_array().into_iter().flatten();
    let modules =
        Vec::from_iter(texts.map(|text| Module { name: "module", text: text.as_str().unwrap() }));
    let names = case["want_result"][0].as_object().into_iter().flat_map(|answer| answer.keys());
    let answer = Vec::from_iter(names.map(|name| format!("{name:?}: {name}"))).join(", ");
    let query = format!("[{{{answer}}} | {}\n]", case["query"].as_str().unwrap());
    let (program, rule) = match Program::compile_with_query(&modules, Version::V1, &query) {
        Ok(compiled) => compiled,
        Err(error) => return Outcome::Invalid(error),
    };

    let arena = Arena::default();
    let document = Document::from_value(case).unwrap();
    let input_term = case["input_term"]
        .as_str()
        .map(|term| Program::compile_with_query(&[], Version::V1, term).unwrap());
    let input = match &input_term {
        Some((program, rule)) => {
            let inputs = Inputs::default();
            Evaluation::new(&arena, program, inputs, BUDGET, &|| false).rule(*rule).unwrap()
        }
        None => document.root().get("input").map(Value::from),
    };
    let data = document.root().at(&["data"]);
    let inputs = Inputs { input, data: Some(&data), ..Inputs::default() };
    let mut evaluation = Evaluation::new(&arena, &program, inputs, BUDGET, &|| false);
    if case["strict_error"] == true {
        evaluation = evaluation.with_strict_builtin_errors();
    }
    evaluation.rule(rule).into()
}

fn is_expected(case: &Json, outcome: &Outcome) -> bool {
    match (outcome, case["want_error_code"].as_str()) {
        (Outcome::Error(EvalError::Failed(message)), Some(code)) => message.contains(code),
        // A few cases expect a built-in function to fail, and name no code.
        (_, None) if case["strict_error"] == true && case["want_result"].is_null() => {
            matches!(outcome, Outcome::Error(EvalError::Failed(_)))
        }
        (Outcome::Value(answers), None) => {
            let sorts = case["sort_bindings"] == true;
            normal_answers(answers, sorts) == normal_answers(&case["want_result"], sorts)
        }
        _ => false,
    }
}

/// The answers in a fixed order. With `sorts`, so are the items of an array that a variable holds.
fn normal_answers(answers: &Json, sorts: bool) -> Vec<Json> {
    let mut answers = Vec::from_iter(answers.as_array().unwrap().iter().map(normal_numbers));
    for answer in answers.iter_mut().filter(|_| sorts) {
        let arrays = answer.as_object_mut().unwrap().values_mut().filter_map(Json::as_array_mut);
        arrays.for_each(|items| items.sort_by_key(Json::to_string));
    }
    answers.sort_by_key(Json::to_string);
    answers
}

/// `value` with `1.0` as `1`.
fn normal_numbers(value: &Json) -> Json {
    match value {
        Json::Array(items) => items.iter().map(normal_numbers).collect(),
        Json::Object(map) => {
            map.iter().map(|(key, it)| (key.clone(), normal_numbers(it))).collect()
        }
        _ => match value.as_f64().filter(|it| value.is_f64() && *it == (*it as i64) as f64) {
            Some(whole) => json!(whole as i64),
            None => value.clone(),
        },
    }
}
