//! Compiles and evaluates one expression.

use std::{cell::Cell, error::Error, io::Write, path::PathBuf};

use serde_json::Value;
use usher_cel::{
    Arena, CompileError, EvalError, Evaluation, Expect, InputName, Inputs, Scope, json::Document,
};

/// What Kubernetes gives the validations of one binding.
pub(crate) const BUDGET: u64 = 10_000_000;

#[derive(Debug, PartialEq)]
pub(crate) enum Outcome {
    Value(Value),
    Error(EvalError),
    Invalid(CompileError),
}

pub(crate) fn scope() -> Scope {
    Scope::new(&[
        InputName::Object,
        InputName::OldObject,
        InputName::Request,
        InputName::NamespaceObject,
    ])
}

pub(crate) fn document(value: &Value) -> Document {
    Document::from_value(value).unwrap()
}

pub(crate) fn with_object(object: &Document) -> Inputs<'_> {
    Inputs { object: object.root(), ..Inputs::default() }
}

/// A value that JSON cannot hold comes back as the reason why.
pub(crate) fn run(scope: &Scope, source: &str, expect: Expect, inputs: &Inputs) -> Outcome {
    let program = match scope.compile(source, expect) {
        Ok(program) => program,
        Err(error) => return Outcome::Invalid(error),
    };
    let arena = Arena::default();
    match Evaluation::new(&arena, scope, inputs, BUDGET, &|| false).eval(&program) {
        Ok(value) => {
            Outcome::Value(to_json(value).unwrap_or_else(|error| error.to_string().into()))
        }
        Err(error) => Outcome::Error(error),
    }
}

pub(crate) fn to_json(value: usher_cel::Value<'_>) -> Result<Value, Box<dyn Error>> {
    let room = Cell::new(32_usize << 20);
    let charge = |bytes: usize| {
        room.set(room.get().checked_sub(bytes).ok_or("the value is too large")?);
        Ok::<(), Box<dyn Error>>(())
    };
    Ok(Document::build(|builder| builder.copy(value, usher_cel::json::NullFrom::Null, &charge))?
        .root()
        .to_value())
}

pub(crate) fn failed(message: &str) -> Outcome {
    Outcome::Error(EvalError::Failed(message.to_owned()))
}

/// The path of outside data, which lives beside the workspace. Reports a skip if it is absent.
pub(crate) fn corpus(test: &str, path: &str) -> Option<PathBuf> {
    let found = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../../../shared").join(path);
    if found.exists() {
        return Some(found);
    }
    report_skip(test, &format!("../shared/{path} is absent"));
    None
}

pub(crate) fn report_skip(test: &str, why: &str) {
    // `eprintln!` would be captured, and the skip would pass unseen.
    let notice = format!("SKIPPED {test}: {why}\n");
    std::io::stderr().write_all(notice.as_bytes()).unwrap();
}
