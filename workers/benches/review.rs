//! Times parsing and judging one review, without TLS or HTTP.
//!
//! `cargo bench -p usher-workers` takes the reference workload from `../shared`.

use std::{
    error::Error,
    fs,
    hint::black_box,
    path::Path,
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use serde_json::{Value, json};
use usher_workers::{
    admission::{Options, Phase, Review},
    engine::{Engine, EngineConfig, PolicySource},
    formats::{Bundle, document::SourceFile, usher::read_exception},
    kubernetes::field::FieldError,
    matching::Exemptions,
    policy::Exception,
};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Outcome = Result<(), Box<dyn Error>>;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Outcome {
    let shared = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared");
    let read = |name: &str| {
        fs::read(shared.join(name)).map_err(|error| format!("../shared/{name}: {error}"))
    };
    let body = read("bench/review.json")?;
    let mut files = Vec::new();
    for name in String::from_utf8(read("bench/policies.txt")?)?.lines() {
        files.push(SourceFile {
            name: name.into(),
            bytes: read(&format!("corpora/vap-verdicts/policies/{name}.yaml"))?,
        });
    }
    let source = Bundle::load(&files, &Default::default(), false)?.source;
    println!("{} bytes, {} policies; best of 20 rounds", body.len(), source.policies.len());

    time("parse into serde_json::Value, for scale", async || {
        black_box(serde_json::from_slice::<Value>(&body)?);
        Ok(())
    })
    .await?;
    time("parse", async || {
        black_box(Review::parse(&body)?);
        Ok(())
    })
    .await?;
    let with = |exceptions| {
        EngineConfig::offline(Exemptions::system())
            .load(PolicySource { exceptions, ..source.clone() })
    };
    time_admitting("parse, match and evaluate", with(Vec::new()), &body).await?;

    let names = Vec::from_iter(source.policies.iter().map(|policy| policy.name.as_str()));
    let by_condition = |other: &str| json!({"matchConditions": [{"name": "other", "expression": format!("request.name == '{other}'")}]});
    let by_namespace = |other: &str| json!({"matchResources": {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": other}}}});
    for (what, exceptions) in [
        ("a condition and one policy", exceptions(&names[..1], by_condition)?),
        ("a condition and every policy", exceptions(&names, by_condition)?),
        ("a namespace and every policy", exceptions(&names, by_namespace)?),
    ] {
        let what = format!("the same with 1,000 exceptions, each with {what}");
        time_admitting(&what, with(exceptions), &body).await?;
    }
    Ok(())
}

/// None of them applies. `match_resources` gives the part of the spec that says so.
fn exceptions(
    policies: &[&str],
    match_resources: impl Fn(&str) -> Value,
) -> Result<Vec<Arc<Exception>>, FieldError> {
    let compile = |number| {
        let name = format!("other-{number}");
        let mut spec = match_resources(&name);
        spec["policyNames"] = json!(policies);
        spec["reason"] = "A benchmark".into();
        spec["expiresAt"] = "2999-01-01T00:00:00Z".into();
        read_exception(
            &json!({"metadata": {"name": name}, "spec": spec}),
            std::time::SystemTime::now(),
        )
        .map(Arc::new)
    };
    (0..1000).map(compile).collect()
}

async fn time_admitting(what: &str, engine: Engine, body: &[u8]) -> Outcome {
    let engine = Arc::new(engine);
    let deadline = tokio::time::Instant::now() + Duration::from_hours(1);
    time(what, async || {
        let options = Options::new(Phase::Validate, deadline, SystemTime::now());
        let admission = Arc::new(engine.clone().select(Review::parse(body)?, options).await);
        let admitted = admission.admit().await.allowed();
        if admitted && !admission.matches_nothing() {
            Ok(())
        } else {
            Err("the review must match and pass".into())
        }
    })
    .await
}

async fn time(what: &str, mut work: impl AsyncFnMut() -> Outcome) -> Outcome {
    const REPEATS: u32 = 2000;
    let mut best = Duration::MAX;
    for _ in 0..20 {
        let start = Instant::now();
        for _ in 0..REPEATS {
            work().await?;
        }
        best = best.min(start.elapsed() / REPEATS);
    }
    println!("{:7.1} µs  {what}", best.as_secs_f64() * 1e6);
    Ok(())
}
