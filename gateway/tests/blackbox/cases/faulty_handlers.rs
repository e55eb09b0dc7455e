//! Handlers that misbehave, for the tests.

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

fn main() -> std::process::ExitCode {
    usher::run([Handler::validate("faulty", "v1", "pods", misbehave)])
}
