//! Handlers for the tests: one that misbehaves or, with `ECHO` set, two that show what they are given.

use serde_json::Value;
use usher::{Handler, Refusal, Request};

async fn misbehave(request: Request<Value>) -> Result<(), Refusal> {
    match request.name.as_str() {
        "hang" => std::future::pending().await,
        "block" => loop {
            std::thread::park();
        },
        "panic" => std::panic::resume_unwind(Box::new(())),
        _ => Ok(request.name.parse::<u8>().map(drop)?),
    }
}

async fn echo(request: Request<Value>) -> Result<Value, Refusal> {
    request.warn(request.object.to_string());
    Ok(request.object)
}

fn main() -> std::process::ExitCode {
    if std::env::var_os("ECHO").is_some() {
        return usher::run([
            Handler::mutate("mutating", "*/*", "*", echo),
            Handler::validate("validating", "*/*", "*", async |it| echo(it).await.map(drop)),
        ]);
    }
    usher::run([Handler::validate("faulty", "v1", "pods", misbehave)])
}
