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

use usher_workers::{
    Call, Engine, Phase, PolicySet, Terms, Verdict,
    files::{Bundle, SourceFile},
    matching::Exemptions,
    review::Review,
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
    let (body, mut files) = (read("bench/review.json")?, Vec::new());
    for name in String::from_utf8(read("bench/policies.txt")?)?.lines() {
        files.push(SourceFile {
            name: name.into(),
            bytes: read(&format!("corpora/vap-verdicts/policies/{name}.yaml"))?,
        });
    }
    let bundle = Bundle::load(&files, &Default::default(), false)?;
    let (set, engine) = (
        Arc::new(PolicySet::new(bundle.policies, Vec::new(), Exemptions::system(), Vec::new())),
        Engine::new(1),
    );
    println!("{} bytes, {} policies; best of 20 rounds", body.len(), set.policies().len());

    time("parse into serde_json::Value, for scale", async || {
        black_box(serde_json::from_slice::<serde_json::Value>(&body)?);
        Ok(())
    })
    .await?;
    time("parse", async || {
        black_box(Review::parse(&body)?);
        Ok(())
    })
    .await?;
    let deadline = tokio::time::Instant::now() + Duration::from_hours(1);
    time("parse, match and evaluate", async || {
        let call = Arc::new(Call::new(
            set.clone(),
            Review::parse(&body)?,
            Terms::new(Phase::Validate, deadline, SystemTime::now()),
        ));
        let admitted = Verdict::of(&call, Ok(engine.judge(&call).await)).allowed();
        if admitted && !call.matches_nothing() {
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
