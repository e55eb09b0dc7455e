//! No review keeps the async thread to itself.

use std::pin::pin;

use futures_util::FutureExt;
use usher_workers::{
    engine::{Observer, PolicyResult, PolicySource},
    kubernetes::field::read_spec,
    policy::{Effect, Exception},
};

use super::*;

/// Costs just too little to be polled for interruption.
const CHEAP: &str = "object.list.all(x, x >= 0)";

fn long_list() -> Review {
    review(json!({"object": {"metadata": {}, "list": vec![0; 1500]}}))
}

fn copies(count: usize, mut spec: Value) -> Vec<Arc<Policy>> {
    spec["matchConstraints"] = json!({"resourceRules": rule(json!({}))});
    vec![compile("p", &spec); count]
}

/// Whether `work` gives the thread up before it ends.
fn yields(work: impl Future) -> bool {
    pin!(work).now_or_never().is_none()
}

#[tokio::test]
async fn many_cheap_policies_let_other_tasks_run() {
    let validating = json!({"validations": [{"expression": CHEAP}]});
    let patch = json!({"expression": format!("{CHEAP} ? [] : []")});
    let mutating = json!({"mutations": [{"patchType": "JSONPatch", "jsonPatch": patch}]});
    for (phase, spec) in [(Phase::Validate, validating), (Phase::Mutate, mutating)] {
        let admission = select(engine(copies(300, spec)), phase, long_list()).await;
        assert!(yields(admission.admit()), "{phase:?}");
        assert!(admission.admit().await.allowed());
    }
}

#[tokio::test]
async fn so_do_many_cheap_validations_and_many_exceptions() {
    let validations = vec![json!({"expression": CHEAP}); 100];
    let policy = copies(1, json!({"validations": validations}));
    assert!(yields(select(engine(policy.clone()), Phase::Validate, long_list()).await.admit()));

    let spec = json!({
        "policyNames": ["p"], "matchConditions": [{"name": "never", "expression": format!("!{CHEAP}")}],
        "reason": "A test", "expiresAt": "2999-01-01T00:00:00Z",
    });
    let exception = Arc::new(Exception::compile("e", read_spec(&spec).unwrap()).unwrap());
    let exceptions = vec![exception; 300];
    let engine = engine(PolicySource { exceptions, ..policy.into() });
    assert!(yields(select(engine, Phase::Validate, long_list())));
}

#[tokio::test]
async fn a_large_review_is_written_for_a_worker_on_another_thread() {
    let request = json!({"uid": "1", "operation": "CREATE", "object": {"data": "x".repeat(8 << 20)},
        "resource": {"version": "v1", "resource": "pods"}});
    let body =
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request});
    let review = Review::parse(body.to_string().as_bytes()).unwrap();
    let admission = select(engine(Vec::new()), Phase::Validate, review).await;
    assert!(yields(admission.to_wire()));
    assert_eq!(admission.to_wire().await.unwrap().review, body.to_string());
}

#[tokio::test]
async fn policies_that_are_not_reached_by_the_deadline_have_failed() {
    let engine = Arc::new(engine(copies(3, json!({"validations": [{"expression": "true"}]}))));
    let options = Options::new(Phase::Validate, Instant::now(), SystemTime::now());
    let decision = Arc::new(engine.select(long_list(), options).await).admit().await;
    let causes = Vec::from_iter(decision.with_effect(Effect::NotNow).map(|it| it.message()));
    assert_eq!(causes, ["the deadline passed"; 3]);
}

/// Lets an hour pass whenever a policy has had its turn.
struct Stall;

impl Observer for Stall {
    fn took(&self, _: &[(usize, Duration)]) {
        tokio::time::advance(Duration::from_secs(3600)).now_or_never();
    }

    fn count(&self, _: &[(usize, PolicyResult)]) {}
}

#[tokio::test(start_paused = true)]
async fn a_violation_that_is_found_by_the_deadline_does_not_fail_open() {
    let policies = [("a", "true"), ("b", "false"), ("c", "true")].map(|(name, expression)| {
        let spec = json!({
            "matchConstraints": {"resourceRules": rule(json!({}))},
            "failurePolicy": "Ignore",
            "validations": [{"expression": expression}],
        });
        compile(name, &spec)
    });
    let engine = engine(policies.to_vec()).observed_by(Stall);
    let decision = select(engine, Phase::Validate, long_list()).await.admit().await;
    let refusing =
        Vec::from_iter(decision.with_effect(Effect::Violation).map(|it| &it.policy.name));
    assert_eq!(refusing, ["b"]);
}
