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

use super::{Body, CompileOptions, concurrency_limit};
use crate::{
    admission::{Finding, Phase, Review},
    kubernetes::{
        field::{FieldError, FieldPath, suggest},
        mutation::{Revision, revise},
    },
    policy::{
        Policy,
        evaluator::{Describe, EvaluateAsync, Evaluator, Output},
        input::AsyncInput,
    },
    runtime::{Context, TransientError, fair_queue::FairQueue},
};

pub(crate) const BODY: Body = Body {
    name: "handler",
    is_given: |spec| spec.handler.is_some(),
    accepts: &["maxConcurrency"],
    complete: Some(complete),
    compile,
};

/// Handlers that block for good must not use up the threads that parse and evaluate.
static THREADS: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
    Builder::new_current_thread().max_blocking_threads(4096).thread_name("handler").build()
});

/// A handler's function. It is given the request, and the object as earlier mutators have left it.
pub type Function = dyn Fn(Json<'_>, Json<'_>) -> BoxFuture<'static, Reply> + Send + Sync;

/// A function that a program has registered.
pub struct Handler {
    pub phase: Phase,
    /// What it matches, unless a policy says otherwise.
    pub defaults: PolicySpec,
    pub function: Box<Function>,
}

/// A program's handlers, by name.
pub type Handlers = BTreeMap<String, Arc<Handler>>;

/// What a handler's function answers.
pub struct Reply {
    pub warnings: Vec<String>,
    /// A mutator that admits gives the new object.
    pub result: Result<Option<Value>, Objection>,
}

/// Why a handler does not admit a write.
#[derive(Debug)]
pub enum Objection {
    Deny(String),
    NotNow(String),
    /// The object does not fit the handler's type.
    Unreadable(String),
}

/// A handler as one policy uses it.
struct HandlerCall {
    handler: Arc<Handler>,
    queue: FairQueue,
}

/// The spec of the policy that enforces a handler while no other names it.
pub(crate) fn default_spec(name: &str) -> PolicySpec {
    PolicySpec { handler: Some(HandlerRef { name: name.to_owned() }), ..PolicySpec::default() }
}

/// Takes the handler's own rules and conditions where the spec has none.
fn complete(spec: &mut PolicySpec, options: &CompileOptions) -> Result<(), FieldError> {
    let defaults = &find(spec, &options.handlers)?.1.defaults;
    let rules = &mut spec.match_constraints.get_or_insert_default().resource_rules;
    if rules.is_empty() {
        rules.extend(defaults.match_constraints.iter().flat_map(|own| own.resource_rules.clone()));
    }
    if spec.match_conditions.is_empty() {
        spec.match_conditions.clone_from(&defaults.match_conditions);
    }
    Ok(())
}

fn compile(
    spec: &PolicySpec,
    options: &CompileOptions,
    policy: &mut Policy,
) -> Result<(), FieldError> {
    let (name, handler) = find(spec, &options.handlers)?;
    let call = HandlerCall { handler: handler.clone(), queue: concurrency_limit(spec)? };
    policy.replaces = Some(name.clone());
    policy.set_evaluator(handler.phase, Evaluator::Async(Arc::new(call)));
    Ok(())
}

fn find<'a>(
    spec: &PolicySpec,
    handlers: &'a Handlers,
) -> Result<(&'a String, &'a Arc<Handler>), FieldError> {
    let name = spec.handler.as_ref().map_or("", |handler| &handler.name);
    handlers.get_key_value(name).ok_or_else(|| {
        let known: Vec<&str> = handlers.keys().map(String::as_str).collect();
        let hint = if known.is_empty() { "it has none".into() } else { suggest(name, &known) };
        let at = FieldPath::spec().field("handler").field("name");
        at.error(format!("this program has no handler {name:?}; {hint}"))
    })
}

impl Describe for HandlerCall {
    fn summarize<'a>(&self, finding: &'a Finding) -> Option<&'a str> {
        matches!(finding, Finding::Transient(TransientError::Unavailable(_)))
            .then_some("the handler could not evaluate it")
    }
}

impl EvaluateAsync for HandlerCall {
    fn evaluate<'a>(
        &'a self,
        input: &'a AsyncInput,
    ) -> BoxFuture<'a, Result<Output, TransientError>> {
        Box::pin(self.call(input))
    }
}

impl HandlerCall {
    /// Calls the function on a thread of its own, which keeps the place in the queue. A handler that
    /// blocks then holds up only itself.
    async fn call(&self, input: &AsyncInput) -> Result<Output, TransientError> {
        let permit = self.queue.enter(|| input.review.tenant(), input.deadline()).await?;
        let handler = self.handler.clone();
        let review = input.review.clone();
        let runtime = Handle::current();
        let (mut done, output) = oneshot::channel();
        THREADS.as_ref().map_err(|_| TransientError::Overloaded)?.spawn_blocking(move || {
            let _context = runtime.enter();
            let _permit = permit;
            let replying = (handler.function)(review.request(), review.object());
            let reply = runtime.block_on(async {
                tokio::select! {
                    reply = replying => Some(reply),
                    () = done.closed() => None,
                }
            });
            reply.map(|reply| done.send(interpret(reply, &review)).is_ok())
        });
        output.await.map_err(|_| TransientError::Panicked)
    }
}

fn interpret(Reply { warnings, result }: Reply, review: &Review) -> Output {
    let mut findings = Vec::from_iter(warnings.into_iter().map(Finding::Warning));
    let changed = result.and_then(|after| match after.filter(|_| !review.object().is_null()) {
        Some(after) => replace_object(review, &after),
        None => Ok(None),
    });
    let changed = changed.unwrap_or_else(|objection| {
        findings.push(match objection {
            Objection::Deny(message) => Finding::Violation {
                code: Reason::Invalid.code(),
                message,
                summary: "the handler denied it".into(),
                validation: None,
            },
            Objection::NotNow(cause) => TransientError::Unavailable(cause).into(),
            Objection::Unreadable(cause) => Finding::Error(cause),
        });
        None
    });
    Output { findings, changed }
}

fn replace_object(review: &Review, after: &Value) -> Result<Option<Revision>, Objection> {
    let after = Document::from_value(after).map_err(|error| {
        Objection::Unreadable(format!("the mutated object is not usable: {error}"))
    })?;
    let revised = Context::uninterrupted(|context| {
        revise(&review.object_document(), context, |_, editor| editor.copy(after.root()))
    });
    revised.map_err(|error| Objection::Unreadable(error.to_string()))
}
