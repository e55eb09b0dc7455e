//! What two releases must agree on while they run side by side. `released/version-1.json` was
//! written by the release 670d052, and is never edited.

use std::collections::BTreeSet;

use base64::{Engine as _, prelude::BASE64_STANDARD};
use prost::Message;
use usher_proto::{
    capacity::LedgerStatus,
    worker::{
        Finding, InspectRequest, InspectResponse, JudgeResponse, PolicyVersion, ReserveRequest,
        ReserveResponse, inspect_response::Outcome,
    },
};
use usher_workers::{
    evaluators::{CompileOptions, capacity::Capacity},
    formats::{Bundle, document::SourceFile},
    ledger,
};

use super::*;

fn released(part: &str) -> Value {
    serde_json::from_str::<Value>(include_str!("released/version-1.json")).unwrap()[part].take()
}

#[track_caller]
fn assert_released(part: &str, actual: Value) {
    assert_eq!(actual, released(part));
}

fn encoded(message: &impl Message) -> String {
    BASE64_STANDARD.encode(message.encode_to_vec())
}

fn released_engine() -> Arc<Engine> {
    let bytes = include_bytes!("released/policies.yaml").to_vec();
    let file = SourceFile { name: "policies.yaml".into(), bytes };
    let compile_options = CompileOptions { namespace: "usher".into(), ..CompileOptions::default() };
    let bundle = Bundle::load(&[file], &compile_options, true).unwrap();
    let mut exemptions = Exemptions::system();
    exemptions.exempt_installation("usher");
    Arc::new(EngineConfig::offline(exemptions).load(bundle.source))
}

async fn admission(phase: Phase) -> Arc<Admission> {
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"labels": {"app": "web"}}, "spec": {}});
    let review = review(json!({"object": pod, "userInfo": {"username": "ada"}}));
    let now = SystemTime::UNIX_EPOCH + Duration::from_secs(1_800_000_000);
    let options = Options::new(phase, Instant::now() + Duration::from_secs(600), now);
    Arc::new(released_engine().select(review, options).await)
}

#[test]
fn policies_keep_their_fingerprints_and_ledger_hashes() {
    let set = released_engine().set().clone();
    let hashes = set.policies().iter().map(|policy| {
        let ledger = Capacity::of(policy).map(|capacity| &capacity.hash);
        (policy.name.clone(), json!({"spec": policy.version().fingerprint, "ledger": ledger}))
    });
    assert_released("fingerprints", hashes.collect());
}

/// A replica that does not know a webhook's path runs every mutator for it, some of them twice.
#[test]
fn webhooks_keep_their_paths() {
    let engine = released_engine();
    let known = engine.set().webhooks().iter().filter(|webhook| webhook.key.workloads.is_none());
    let ids: BTreeSet<_> = known.map(|webhook| webhook.id.clone()).collect();
    assert_eq!(ids, serde_json::from_value(released("webhooks")).unwrap());
}

#[tokio::test]
async fn a_call_and_its_answer_keep_their_bytes() {
    let mut exchanges = Vec::new();
    for phase in [Phase::Validate, Phase::Mutate] {
        let admission = admission(phase).await;
        let mut response = admission.admit().await.into_wire(&admission);
        // Fields that the release does not have, and passes over.
        response.unmatched.clear();
        response.changed_by.clear();
        exchanges.push(json!([encoded(&admission.to_wire().await.unwrap()), encoded(&response)]));
    }
    assert_released("judge", json!(exchanges));
}

#[tokio::test]
async fn each_kind_of_finding_keeps_its_meaning() {
    let admission = admission(Phase::Validate).await;
    let meanings = (0..=10).map(|kind| {
        let finding = Finding {
            policy: 0,
            kind,
            text: "text".into(),
            label: "label".into(),
            number: 403,
            ..Finding::default()
        };
        let sent = JudgeResponse { findings: vec![finding], ..JudgeResponse::default() };
        let decision = Decision::from_wire(sent, &admission).unwrap();
        let results: Vec<_> = decision.remarks().map(|(_, result, _)| result.as_str()).collect();
        json!([results, encoded(&decision.into_wire(&admission))])
    });
    assert_released("findings", meanings.collect());
}

#[test]
fn ledgers_and_reservations_keep_their_json() {
    let reservation = |id: &str, growth: Value| {
        let fields = json!({
            "id": id, "resource": "jobs.batch", "namespace": "shop", "name": id, "uid": id,
            "resourceVersion": "69", "growth": growth,
        });
        serde_json::from_value(fields).unwrap()
    };
    let mut status: LedgerStatus = serde_json::from_value(json!({
        "unit": "vCPU", "capacity": 10, "nodes": 2, "used": "1500m", "policyHash": "hash",
        "observedResourceVersion": "70", "observedResourceVersions": {"jobs.batch": "70"},
    }))
    .unwrap();
    let recovering = LedgerStatus { recovering: true, ..status.clone() };
    let decisions = [
        ledger::reserve(&mut status, "hash", &reservation("a", json!(8))),
        ledger::reserve(&mut status, "hash", &reservation("b", json!("2500m"))),
        ledger::reserve(&mut status, "hash", &reservation("c", json!(9))),
        ledger::reserve(&mut status, "other", &reservation("d", json!(1))),
        ledger::decide(&recovering, "hash", &reservation("e", json!(1))),
    ];
    assert_released("ledger", json!({"decisions": decisions, "status": status}));
}

#[test]
fn the_other_messages_keep_their_bytes() {
    let reserve = ReserveRequest {
        policy: "pool".into(),
        policy_hash: "hash".into(),
        reservation: "{}".into(),
        withdraw: true,
    };
    let policy = PolicyVersion { name: "signed".into(), fingerprint: "0a1b".into() };
    let inspect = InspectRequest {
        policy: Some(policy),
        image: "example.com/app:1".into(),
        ..Default::default()
    };
    let inspected = [Outcome::Digest, Outcome::Refusal, Outcome::Failure].map(|outcome| {
        encoded(&InspectResponse {
            outcome: Some(outcome("text".into())),
            refresh_millis: 1,
            expiry_millis: 2,
            retry_seconds: 3,
        })
    });
    let reserved = ReserveResponse { decision: "\"Granted\"".into() };
    let messages = json!([encoded(&reserve), encoded(&reserved), encoded(&inspect), inspected]);
    assert_released("messages", messages);
}
