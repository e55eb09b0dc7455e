//! Compiles and evaluates one module, and finds outside data and the real OPA.

use std::{fs, io::Write, path::PathBuf, process::Command, sync::LazyLock, thread};

use serde_json::Value as Json;
use usher_eval::json::Document;
use usher_rego::{Arena, CompileError, EvalError, Evaluation, Inputs, Module, Program, Version};

/// What the engine gives one policy.
pub(crate) const BUDGET: u64 = 10_000_000;

#[derive(Debug, PartialEq)]
pub(crate) enum Outcome {
    Value(Json),
    Undefined,
    Error(EvalError),
    Invalid(CompileError),
}

/// Compiles `rules` as the package `test`. Its first line is line 2 of the module `rego`.
pub(crate) fn compile(version: Version, rules: &str) -> Result<Program, CompileError> {
    Program::compile(&[Module { name: "rego", text: &format!("package test\n{rules}") }], version)
}

/// The value of the rule `p` among `rules`.
pub(crate) fn run(version: Version, rules: &str, input: &Json) -> Outcome {
    match compile(version, rules) {
        Ok(program) => evaluate(&program, "p", input),
        Err(error) => Outcome::Invalid(error),
    }
}

/// The value of a rule of the program's first module.
pub(crate) fn evaluate(program: &Program, rule: &str, input: &Json) -> Outcome {
    let input = Document::from_value(input).unwrap();
    let inputs = Inputs { input: Some(input.root().into()), ..Inputs::default() };
    let arena = Arena::default();
    let mut evaluation = Evaluation::new(&arena, program, inputs, BUDGET, &|| false);
    evaluation.rule(program.rule(0, rule).unwrap()).into()
}

impl From<Result<Option<usher_rego::Value<'_>>, EvalError>> for Outcome {
    fn from(result: Result<Option<usher_rego::Value<'_>>, EvalError>) -> Self {
        match result {
            Ok(Some(value)) => Outcome::Value(value.to_json()),
            Ok(None) => Outcome::Undefined,
            Err(error) => Outcome::Error(error),
        }
    }
}

/// Checks the value of the rule `p`. Where the real OPA is at hand, it must give that value too.
#[track_caller]
pub(crate) fn check(version: Version, rules: &str, input: &Json, expected: Json) {
    assert_eq!(run(version, rules, input), Outcome::Value(expected.clone()), "{rules}");
    let Some(mut opa) = opa(thread::current().name().unwrap_or_default()) else { return };
    let module = tempfile::Builder::new().suffix(".rego").tempfile().unwrap();
    fs::write(&module, format!("package test\n{rules}")).unwrap();
    opa.args(["eval", &format!("x := data.test.p with input as {input}")]);
    opa.args((version == Version::V0).then_some("--v0-compatible"))
        .arg("--data")
        .arg(module.path());
    let answer: Json = serde_json::from_slice(&opa.output().unwrap().stdout).unwrap();
    assert_eq!(answer["result"][0]["bindings"]["x"], expected, "OPA, on {rules}: {answer}");
}

/// The path of outside data, which lives beside the workspace. Reports a skip if it is absent.
pub(crate) fn corpus(test: &str, path: &str) -> Option<PathBuf> {
    let found = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../../../shared").join(path);
    if !found.exists() {
        return skip(test, &format!("../shared/{path} is absent"));
    }
    Some(found)
}

/// A command that runs the real OPA. Reports a skip if there is none.
pub(crate) fn opa(test: &str) -> Option<Command> {
    static IS_ABSENT: LazyLock<bool> =
        LazyLock::new(|| Command::new("opa").arg("help").output().is_err());
    if *IS_ABSENT {
        return skip(test, "opa is not on the PATH");
    }
    Some(Command::new("opa"))
}

fn skip<T>(test: &str, reason: &str) -> Option<T> {
    // `eprintln!` would be captured, and the skip would pass unseen.
    std::io::stderr().write_all(format!("SKIPPED {test}: {reason}\n").as_bytes()).unwrap();
    None
}
