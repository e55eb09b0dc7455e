//! Usher with two handlers for a custom resource.

use serde::{Deserialize, Serialize};
use usher::{Handler, Operation, Refusal, Request};

#[derive(Deserialize, Serialize)]
struct Widget {
    spec: Spec,
}

#[derive(Deserialize, Serialize)]
struct Spec {
    #[serde(default)]
    items: Vec<String>,
    size: Option<u32>,
}

async fn check_items(request: Request<Widget>) -> Result<(), Refusal> {
    match request.object.spec.items.len() {
        0 => return Err(Refusal::deny("a widget needs at least one item")),
        1 => request.warn("one item is rather few"),
        _ => {}
    }
    Ok(())
}

async fn default_size(mut request: Request<Widget>) -> Result<Widget, Refusal> {
    request.object.spec.size.get_or_insert(1);
    Ok(request.object)
}

fn main() -> std::process::ExitCode {
    usher::run([
        Handler::validate("check-items", "example.com/v1", "widgets", check_items)
            .when_changed("spec.items"),
        Handler::mutate("default-size", "example.com/v1", "widgets", default_size)
            .on([Operation::Create]),
    ])
}
