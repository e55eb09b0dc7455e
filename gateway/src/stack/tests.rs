//! The whole stack over a validator that misbehaves as no real one can be made to, on a paused clock.

use std::{future::pending, time::Duration};

use http_body_util::Full;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};
use tower::{ServiceExt, service_fn};
use usher_workers::{
    engine::EngineConfig,
    formats::{Bundle, document::SourceFile},
    matching::Exemptions,
};

use super::{context::Admitted, *};

const LIMITS: Limits = Limits {
    review_bytes: 1 << 20,
    buffered_bytes: 64 << 20,
    read_timeout: Duration::from_secs(3),
    concurrency: 2,
    queue: 8,
    decisions_per_second: 0,
};

trait Stack:
    Service<Request<Full<Bytes>>, Response = Response<ResponseBody>, Error = Infallible> + Clone
{
}
impl<
    S: Service<Request<Full<Bytes>>, Response = Response<ResponseBody>, Error = Infallible> + Clone,
> Stack for S
{
}

/// A stack with one policy for Pods, which has `fields`; or with nothing loaded.
fn stack<F: Future<Output = Admitted> + Send + 'static>(
    fields: Option<&str>,
    validator: fn() -> F,
) -> impl Stack + use<F> {
    stack_within(LIMITS, fields, validator)
}

fn stack_within<F: Future<Output = Admitted> + Send + 'static>(
    limits: Limits,
    fields: Option<&str>,
    validator: fn() -> F,
) -> impl Stack + use<F> {
    let metrics = Arc::new(Metrics::new().unwrap());
    let config = EngineConfig::offline(Exemptions::system());
    let label_guard =
        usher_workers::formats::gatekeeper::ignore_label_policy(&[], &Default::default());
    let ignore_label =
        crate::store::IgnoreLabel { guard: label_guard.unwrap().into(), is_enforcing: false };
    let policies = Arc::new(PolicyStore::new(
        Default::default(),
        config,
        ignore_label,
        false,
        metrics.clone(),
    ));
    if let Some(fields) = fields {
        let rule = "{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [pods]}";
        let spec = format!(
            "{{matchConstraints: {{resourceRules: [{rule}]}}, validations: [{{expression: 'true'}}], {fields}}}"
        );
        let yaml = format!(
            "apiVersion: usher.dev/v1\nkind: AdmissionPolicy\nmetadata: {{name: p}}\nspec: {spec}"
        );
        let file = SourceFile { name: "p.yaml".into(), bytes: yaml.into() };
        policies.set_files(Bundle::load(&[file], &policies.compile_options, false).unwrap().source);
    }
    let admit = guard(limits, &metrics, service_fn(move |_: Arc<Admission>| validator()));
    build(
        Config {
            limits,
            policies,
            cluster: None,
            events: None,
            blocking: BlockingLimit::new(),
            metrics,
        },
        admit,
    )
}

async fn send(stack: &impl Stack, user: &str, resource: &str) -> Response<ResponseBody> {
    let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
        "uid": "the-uid", "operation": "CREATE", "namespace": user, "userInfo": {"username": user},
        "resource": {"group": "", "version": "v1", "resource": resource}, "object": {},
    }});
    let request = Request::post("/validate?timeout=2s").header("content-type", "application/json");
    let body = review.to_string();
    let request = request.header("content-length", body.len()).body(body.into()).unwrap();
    stack.clone().oneshot(request).await.unwrap()
}

async fn ask(stack: &impl Stack, user: &str, resource: &str) -> Value {
    let start = Instant::now();
    let body = send(stack, user, resource).await.into_body().collect().await.unwrap().to_bytes();
    assert!(start.elapsed() < Duration::from_millis(1900), "answered after {:?}", start.elapsed());
    serde_json::from_slice::<Value>(&body).unwrap()["response"].take()
}

async fn hangs() -> Admitted {
    pending().await
}

async fn panics() -> Admitted {
    panic!("a fault in a validator")
}

async fn takes_100ms() -> Admitted {
    sleep(Duration::from_millis(100)).await;
    Ok(Decision::default())
}

async fn assert_follows_failure_policy<F: Future<Output = Admitted> + Send + 'static>(
    validator: fn() -> F,
    cause: &str,
    detail: &str,
) {
    let status = json!({
        "code": 429, "reason": "TooManyRequests", "details": {"retryAfterSeconds": 1},
        "message": format!("not now, try again: p: {detail}"),
    });
    let closed = ask(&stack(Some("failurePolicy: Fail"), validator), "ada", "pods").await;
    assert_eq!(closed, json!({"uid": "the-uid", "allowed": false, "status": status}));
    let open = json!({
        "uid": "the-uid", "allowed": true, "warnings": [format!("not checked by p: {detail}")],
        "auditAnnotations": {"failed-open": json!([{"cause": cause, "policy": "p"}]).to_string()},
    });
    for fields in ["failurePolicy: Ignore", "validationActions: [Warn]"] {
        assert_eq!(ask(&stack(Some(fields), validator), "ada", "pods").await, open);
    }
}

#[tokio::test(start_paused = true)]
async fn a_validator_that_hangs_follows_the_failure_policy_in_time() {
    assert_follows_failure_policy(hangs, "deadline", "the deadline passed").await;
}

#[tokio::test(start_paused = true)]
async fn a_validator_that_panics_follows_the_failure_policy() {
    assert_follows_failure_policy(panics, "panic", "the validator crashed").await;
}

#[tokio::test(start_paused = true)]
async fn a_fault_never_blocks_what_no_policy_matches() {
    let admitted = json!({"uid": "the-uid", "allowed": true});
    assert_eq!(ask(&stack(Some(""), hangs), "ada", "secrets").await, admitted);
    let only_eve =
        "matchConditions: [{name: eve, expression: \"request.userInfo.username == 'eve'\"}]";
    assert_eq!(ask(&stack(Some(only_eve), hangs), "ada", "pods").await, admitted);
}

#[tokio::test]
async fn before_policies_are_loaded_the_caller_is_sent_elsewhere() {
    let response = send(&stack(None, hangs), "ada", "pods").await;
    assert_eq!(response.status(), 503);
    assert_eq!(
        (&response.headers()["retry-after"], &response.headers()["connection"]),
        (&"0".parse().unwrap(), &"close".parse().unwrap())
    );
}

#[tokio::test(start_paused = true)]
async fn a_noisy_tenant_is_shed_and_a_quiet_one_is_not() {
    let stack = stack(Some(""), takes_100ms);
    let noisy = futures_util::future::join_all((0..100).map(|_| ask(&stack, "noisy", "pods")));
    let quiet = async {
        sleep(Duration::from_millis(1)).await;
        let start = Instant::now();
        (ask(&stack, "quiet", "pods").await, start.elapsed())
    };
    let (noisy, (quiet, waited)) = tokio::join!(noisy, quiet);
    assert_eq!(quiet["allowed"], true);
    assert!(waited <= Duration::from_millis(200), "{waited:?}");
    let shed = noisy.iter().filter(|response| {
        response["status"]["message"] == "not now, try again: p: the gateway is overloaded"
    });
    assert_eq!(shed.count(), 100 - (LIMITS.concurrency + LIMITS.queue - 1));
}

#[tokio::test(start_paused = true)]
async fn one_tenant_cannot_hold_all_of_the_buffer() {
    let limits = Limits { buffered_bytes: 512 << 10, concurrency: 2000, ..LIMITS };
    let stack = stack_within(limits, Some(""), hangs);
    let noisy = futures_util::future::join_all((0..1000).map(|_| ask(&stack, "noisy", "pods")));
    let quiet = async {
        sleep(Duration::from_millis(1)).await;
        send(&stack, "quiet", "secrets").await.status()
    };
    let (noisy, quiet) = tokio::join!(noisy, quiet);
    assert_eq!(quiet, 200);
    assert!(noisy.iter().all(|response| response["status"]["code"] == 429));
}
