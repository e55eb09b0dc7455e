//! Modules with random damage never make the parser, the compiler or the evaluator panic or hang.
//!
//! `REGO_MUTATIONS` sets how many are tried, and `REGO_SEED` the first seed.

use std::{env, fs, panic, sync::mpsc, thread, time::Duration};

use fastrand::Rng;
use usher_eval::json::Document;
use usher_rego::{Arena, Evaluation, Inputs, Module, Program, Version};

use crate::{generator::generate, support::corpus};

/// How long one module may take before it counts as a hang. It takes about a millisecond.
const PATIENCE: Duration = Duration::from_secs(60);

const FRAGMENTS: &str = r#"{ } [ ] ( ) | , ; : := = == . _ - " ` $" $` \ \u \{ # not some every in if contains else default with as import package data input set() null 1e999999 0.5 é x p r0 future.keywords.not rego.v1"#;

#[test]
fn damaged_modules_are_refused_or_run() {
    let setting = |name, default| env::var(name).map_or(default, |text| text.parse().unwrap());
    let first: u64 = setting("REGO_SEED", 0);
    let count = setting("REGO_MUTATIONS", 3000);
    let samples = samples();
    let (sender, results) = mpsc::channel();
    let worker_samples = samples.clone();
    thread::spawn(move || {
        for seed in first..first + count {
            let text = mutate(&worker_samples, seed);
            sender.send(panic::catch_unwind(|| try_both_versions(&text)).ok()).unwrap();
        }
    });
    let mut loaded = 0;
    for seed in first..first + count {
        let Ok(Some(loads)) = results.recv_timeout(PATIENCE) else {
            panic!("seed {seed} panics or hangs:\n{}", mutate(&samples, seed));
        };
        loaded += u64::from(loads);
    }
    println!("{loaded} of {count} modules loaded");
    assert!((count / 20..count / 2).contains(&loaded), "{loaded} of {count}");
}

/// Generated modules, and those of OPA's cases if they are at hand.
fn samples() -> Vec<String> {
    let generated = |seed| generate(seed, if seed % 2 == 0 { Version::V0 } else { Version::V1 });
    let mut samples =
        Vec::from_iter((0..200).map(|seed| format!("package a\n{}", generated(seed).text)));
    if let Some(path) =
        corpus("damaged_modules_are_refused_or_run", "corpora/opa-cases/cases.jsonl")
    {
        for line in fs::read_to_string(path).unwrap().lines() {
            let case: serde_json::Value = serde_json::from_str(line).unwrap();
            samples.extend(case["modules"][0].as_str().map(str::to_owned));
        }
    }
    samples
}

fn mutate(samples: &[String], seed: u64) -> String {
    let mut rng = Rng::with_seed(seed);
    let mut text = rng.choice(samples).unwrap().clone();
    let span = |rng: &mut Rng, text: &str| {
        let start = text.floor_char_boundary(rng.usize(..=text.len()));
        let longest = 1 << rng.u8(..7);
        start..text.floor_char_boundary(start + rng.usize(..longest))
    };
    for _ in 0..rng.u8(1..4) {
        let place = span(&mut rng, &text);
        let other = rng.choice(samples).unwrap();
        let replacement = match rng.u8(..8) {
            0 => String::new(),
            1 => "\n".to_owned(),
            2 => other[span(&mut rng, other)].to_owned(),
            3 => text[span(&mut rng, &text)].to_owned(),
            4 => text[place.clone()].repeat(1 << rng.u8(..10)),
            5 => rng.char(..'\u{100}').to_string(),
            _ => (*rng.choice(&Vec::from_iter(FRAGMENTS.split(' '))).unwrap()).to_owned(),
        };
        text.replace_range(place, &replacement);
    }
    text
}

/// Compiles `text` and evaluates all its rules. Tells whether it loads in either version.
fn try_both_versions(text: &str) -> bool {
    let input = br#"{"n": 1, "s": "a", "list": [1, 2], "map": {"a": 1}, "items": [{"size": 1}]}"#;
    let input = Document::parse(input).unwrap();
    let store = input.root();
    let inputs = Inputs { input: Some(store.into()), data: Some(&store), ..Inputs::default() };
    let loads = [Version::V0, Version::V1].map(|version| {
        match Program::compile_with_query(&[Module { name: "rego", text }], version, "data") {
            Ok((program, query)) => {
                let arena = Arena::default();
                let mut evaluation = Evaluation::new(&arena, &program, inputs, 100_000, &|| false);
                evaluation.rule(query).ok().flatten().map(|value| value.to_json());
                true
            }
            Err(error) => {
                assert!((1..=text.split('\n').count()).contains(&error.line), "{error}");
                false
            }
        }
    });
    loads.contains(&true)
}
