//! The `handler` body: a function compiled into the program. Its typed face is in the `usher` crate.

use std::{
    collections::BTreeMap,
    sync::{Arc, LazyLock},
};

use futures_util::future::BoxFuture;
use serde_json::Value;
use tokio::{
    runtime::{Builder, Handle, Runtime},
    sync::oneshot,
};
use usher_cel::json::{Document, Json};
use usher_proto::{
    policy::{PolicySpec, Reason},
    remote::HandlerRef,
};

use super::mutations;
use crate::{
    admission::{Finding, Outcome, Phase, TransientError},
    engine::Admission,
    kubernetes::field::{FieldError, FieldPath, suggest},
    runtime::fair_queue::Permit,
};

/// Given the request and the object, as earlier mutators have left it.
pub type Function = dyn Fn(Json<'_>, Json<'_>) -> BoxFuture<'static, Reply> + Send + Sync;

pub struct Handler {
    pub phase: Phase,
    /// What it matches, unless a policy says otherwise.
    pub defaults: PolicySpec,
    pub function: Box<Function>,
}

pub struct Reply {
    pub warnings: Vec<String>,
    /// With the new object, from a mutator.
    pub result: Result<Option<Value>, Objection>,
}

#[derive(Debug)]
pub enum Objection {
    Deny(String),
    NotNow(String),
    /// The object does not fit the handler's type.
    Unreadable(String),
}

pub type Handlers = BTreeMap<String, Arc<Handler>>;

/// Finds the handler that a spec names, and fills in what the spec leaves to it.
pub(crate) fn resolve(
    spec: &mut PolicySpec,
    handlers: &Handlers,
) -> Result<Option<Arc<Handler>>, FieldError> {
    let Some(HandlerRef { name }) = &spec.handler else { return Ok(None) };
    let handler = handlers.get(name).ok_or_else(|| {
        let known: Vec<&str> = handlers.keys().map(String::as_str).collect();
        let hint = if known.is_empty() { "it has none".into() } else { suggest(name, &known) };
        FieldPath::spec()
            .field("handler")
            .field("name")
            .error(format!("this program has no handler {name:?}; {hint}"))
    })?;
    let constraints = spec.match_constraints.get_or_insert_default();
    if constraints.resource_rules.is_empty() {
        constraints.resource_rules.extend(
            handler.defaults.match_constraints.iter().flat_map(|own| own.resource_rules.clone()),
        );
    }
    if spec.match_conditions.is_empty() {
        spec.match_conditions.clone_from(&handler.defaults.match_conditions);
    }
    Ok(Some(handler.clone()))
}

/// Handlers that block for good must not use up the threads that parse and evaluate.
static THREADS: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
    Builder::new_current_thread().max_blocking_threads(4096).thread_name("handler").build()
});

/// On a thread of its own, which keeps `permit`: a handler that blocks then holds up only itself.
pub(crate) async fn call(
    handler: Arc<Handler>,
    call: Arc<Admission>,
    object: Option<Arc<Document>>,
    permit: Permit,
) -> Result<Outcome, TransientError> {
    let (mut done, outcome) = oneshot::channel();
    let runtime = Handle::current();
    THREADS.as_ref().map_err(|_| TransientError::Overloaded)?.spawn_blocking(move || {
        let _context = runtime.enter();
        let _permit = permit;
        let object = object.as_deref().map_or(call.review.attributes().object, Document::root);
        let replying = (handler.function)(call.review.request(), object);
        let reply = runtime.block_on(async {
            tokio::select! {
                reply = replying => Some(reply),
                () = done.closed() => None,
            }
        });
        reply.map(|reply| done.send(interpret(reply, object)).is_ok())
    });
    outcome.await.map_err(|_| TransientError::Panicked)
}

fn interpret(Reply { warnings, result }: Reply, before: Json<'_>) -> Outcome {
    let mut outcome =
        Outcome { findings: warnings.into_iter().map(Finding::Warning).collect(), changed: None };
    let changed = result.and_then(|after| {
        after
            .filter(|_| !before.is_null())
            .map(|after| mutations::finished(before, &after).map_err(Objection::Unreadable))
            .transpose()
    });
    match changed {
        Ok(changed) => outcome.changed = changed,
        Err(Objection::Deny(message)) => outcome.findings.push(Finding::Violation {
            code: Reason::Invalid.code(),
            message,
            why: "the handler denied it".into(),
        }),
        Err(Objection::NotNow(cause)) => {
            outcome.findings.push(Finding::TransientError(TransientError::Unavailable(cause)))
        }
        Err(Objection::Unreadable(cause)) => outcome.findings.push(Finding::Error(cause)),
    }
    outcome
}
