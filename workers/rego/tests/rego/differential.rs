//! Generated programs give the same values, messages and errors here as in the real OPA.
//!
//! `REGO_PROGRAMS` sets how many programs of each version are tried, and `REGO_SEED` the first seed.

use std::{collections::BTreeMap, env, fs, path::Path, process::Command};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value as Json;
use usher_eval::json::Document;
use usher_rego::{Arena, CompileError, EvalError, Evaluation, Inputs, Module, Program, Version};

use crate::{
    generator::{Generated, data, generate},
    support::{BUDGET, Outcome, opa},
};

/// How many programs one run of OPA is given.
const BATCH: usize = 250;

/// Where a program has a conflict, OPA's index of rules decides in which order the definitions run,
/// and so whether the conflict is reached. Usher follows it only in part, so this must stay rare.
const ERROR_ORDER: &str = "another error, or none";

#[test]
fn generated_v0_programs_agree_with_opa() {
    compare("generated_v0_programs_agree_with_opa", Version::V0);
}

#[test]
fn generated_v1_programs_agree_with_opa() {
    compare("generated_v1_programs_agree_with_opa", Version::V1);
}

fn compare(test: &str, version: Version) {
    if opa(test).is_none() {
        return;
    }
    let setting = |name, default| env::var(name).map_or(default, |text| text.parse().unwrap());
    let first: u64 = setting("REGO_SEED", 0);
    let seeds = Vec::from_iter(first..first + setting("REGO_PROGRAMS", 100));
    let mut counts = BTreeMap::<&str, usize>::new();
    let mut wrong = Vec::new();
    let mut batches = Vec::from_iter(seeds.chunks(BATCH));
    while let Some(batch) = batches.pop() {
        let programs = batch.iter().map(|seed| (format!("p{seed}"), generate(*seed, version)));
        let programs = BTreeMap::from_iter(programs);
        let Some(answers) = Answers::of_opa(&programs, version) else {
            match batch.len() {
                1 => *counts.entry("crashes OPA").or_default() += 1,
                len => batches.extend(batch.chunks(len.div_ceil(4))),
            }
            continue;
        };
        for (package, program) in &programs {
            match answers.check(package, program, version) {
                Ok(sorts) => sorts.into_iter().for_each(|it| *counts.entry(it).or_default() += 1),
                Err(why) => {
                    wrong.push(format!("{package}: {why}\n{}\n{}", program.text, program.input))
                }
            }
        }
    }
    println!("{version:?}: {counts:?}");
    assert!(wrong.is_empty(), "{} programs differ:\n\n{}", wrong.len(), wrong.join("\n\n"));
    assert!(counts.get(ERROR_ORDER) <= Some(&(1 + seeds.len() / 100)), "{counts:?}");
    for sort in ["value", "empty", "error", "refused"] {
        assert!(counts.get(sort) > Some(&(seeds.len() / 50)), "few of {sort}: {counts:?}");
    }
}

/// What OPA makes of a batch of programs.
#[derive(Default)]
struct Answers {
    /// The first error of each package that does not compile.
    refusals: BTreeMap<String, Json>,
    /// The text of each rule of each package, or its error.
    results: BTreeMap<String, Result<String, String>>,
}

impl Answers {
    /// `None` if one of the programs crashes OPA, or gives an error that names no file.
    fn of_opa(programs: &BTreeMap<String, Generated>, version: Version) -> Option<Answers> {
        let directory = tempfile::tempdir().unwrap();
        let file = |package: &str| directory.path().join(format!("{package}.rego"));
        for (package, program) in programs {
            fs::write(file(package), format!("package {package}\n{}", program.text)).unwrap();
        }
        let mut answers = Answers::default();
        // The compiler stops after the first of its stages that finds errors.
        while let Some(errors) =
            run_opa(&["check", "--max-errors=-1"], version, directory.path())?["errors"].as_array()
        {
            for error in errors {
                let path = Path::new(error["location"]["file"].as_str()?);
                let package = path.file_stem().unwrap().to_str().unwrap();
                answers.refusals.entry(package.to_owned()).or_insert_with(|| {
                    fs::remove_file(file(package)).unwrap();
                    error.clone()
                });
            }
        }
        // Unlike a query, a run of tests goes on after an error.
        let mut tests = "package tests\nimport rego.v1\n".to_owned();
        for (package, program) in programs.iter().filter(|it| !answers.refusals.contains_key(it.0))
        {
            for rule in &program.outputs {
                let value = format!("data.{package}.{rule} with input as {}", program.input);
                tests += &format!("test_{package}_{rule} if {{ x := {value}; print(x) }}\n");
            }
        }
        fs::write(file("tests"), tests).unwrap();
        fs::write(directory.path().join("data.json"), data().to_string()).unwrap();
        for test in
            run_opa(&["test", "--timeout=1m"], version, directory.path())?.as_array().unwrap()
        {
            let result = match test["output"].as_str() {
                Some(output) => {
                    Ok(String::from_utf8(BASE64_STANDARD.decode(output).unwrap()).unwrap())
                }
                None => Err(test["error"]["message"].as_str().unwrap().to_owned()),
            };
            answers.results.insert(test["name"].as_str().unwrap().to_owned(), result);
        }
        Some(answers)
    }

    /// The sorts of answer on which Usher agrees, or how it differs.
    fn check(
        &self,
        package: &str,
        generated: &Generated,
        version: Version,
    ) -> Result<Vec<&'static str>, String> {
        let text = format!("package {package}\n{}", generated.text);
        let compiled = Program::compile(&[Module { name: package, text: &text }], version);
        if let Some(refusal) = self.refusals.get(package) {
            return check_refusal(refusal, &text, compiled.err()).map(|sort| vec![sort]);
        }
        let program = compiled.map_err(|error| format!("OPA loads it, but {error}"))?;
        let input = Document::from_value(&generated.input).unwrap();
        let data = Document::from_value(&data()).unwrap();
        let store = data.root();
        let inputs =
            Inputs { input: Some(input.root().into()), data: Some(&store), ..Inputs::default() };
        let check_rule = |rule: &String| {
            let arena = Arena::default();
            let mut evaluation = Evaluation::new(&arena, &program, inputs, BUDGET, &|| false);
            let outcome = Outcome::from(evaluation.rule(program.rule(0, rule).unwrap()));
            match (&self.results[&format!("test_{package}_{rule}")], &outcome) {
                (Ok(theirs), Outcome::Value(ours)) if ours == theirs.trim_end() => {
                    let is_empty = ["[]", "[set()]", "[{}]"].contains(&theirs.trim_end());
                    Ok(if is_empty { "empty" } else { "value" })
                }
                (Err(theirs), Outcome::Error(EvalError::Failed(ours)))
                    if ours.ends_with(theirs) =>
                {
                    Ok("error")
                }
                (theirs, ours) => {
                    let difference = format!("{rule} is {theirs:?} in OPA, but {ours:?}");
                    println!("{package}: {difference}");
                    if difference.contains(" must ") { Ok(ERROR_ORDER) } else { Err(difference) }
                }
            }
        };
        generated.outputs.iter().map(check_rule).collect()
    }
}

fn check_refusal(
    theirs: &Json,
    text: &str,
    ours: Option<CompileError>,
) -> Result<&'static str, String> {
    let message = theirs["message"].as_str().unwrap();
    // With the newer `not`, OPA finds variables unsafe that have values.
    let is_only_checked_by_opa = theirs["code"] == "rego_type_error"
        || text.contains("future.keywords.not") && message.ends_with("is unsafe")
        || ["unused", "is undeclared"].iter().any(|end| message.ends_with(end));
    match ours {
        Some(_) => Ok("refused"),
        None if is_only_checked_by_opa => Ok("refused by OPA only"),
        None => {
            Err(format!("it loads, but OPA says {message} on line {}", theirs["location"]["row"]))
        }
    }
}

/// What OPA prints, which is null if it prints nothing. `None` if it crashes.
fn run_opa(arguments: &[&str], version: Version, directory: &Path) -> Option<Json> {
    let mut command = Command::new("opa");
    command.args(arguments).arg("--format=json").arg(directory);
    let output =
        command.args((version == Version::V0).then_some("--v0-compatible")).output().unwrap();
    match String::from_utf8([output.stdout, output.stderr].concat()).unwrap().trim() {
        "" => Some(Json::Null),
        text if text.starts_with("panic: ") => None,
        text => serde_json::from_str(text).unwrap_or_else(|_| panic!("OPA printed {text:.2000}")),
    }
}
