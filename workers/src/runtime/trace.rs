//! Spans around calls between processes. With tracing off, there is never a current span.

use http::HeaderMap;
use opentelemetry::{
    Context, KeyValue, global,
    trace::{SpanKind, TraceContextExt, Tracer},
};
use opentelemetry_http::{HeaderExtractor, HeaderInjector};

/// Starts the span of a request that has come in. It ends when the context is dropped.
pub fn serving(name: &'static str, headers: &HeaderMap) -> Context {
    let parent =
        global::get_text_map_propagator(|propagator| propagator.extract(&HeaderExtractor(headers)));
    child(&parent, name, SpanKind::Server)
}

/// Starts the span of a request that is going out, and gives the request its `traceparent`.
pub fn calling<B>(name: &'static str, request: &mut http::Request<B>) -> Option<Context> {
    let context = Context::map_current(|parent| {
        parent.has_active_span().then(|| child(parent, name, SpanKind::Client))
    })?;
    context.span().set_attribute(KeyValue::new(
        "server.address",
        request.uri().host().unwrap_or_default().to_owned(),
    ));
    global::get_text_map_propagator(|propagator| {
        propagator.inject_context(&context, &mut HeaderInjector(request.headers_mut()))
    });
    Some(context)
}

fn child(parent: &Context, name: &'static str, kind: SpanKind) -> Context {
    let tracer = global::tracer("usher");
    parent.with_span(tracer.span_builder(name).with_kind(kind).start_with_context(&tracer, parent))
}
