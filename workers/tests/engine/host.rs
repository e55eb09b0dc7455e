//! What the engine does when the host has to fetch.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use futures_util::future::BoxFuture;
use usher_cel::json::Document;
use usher_workers::{
    host::{Answer, Host, HostError, Query},
    ledger::Ledgers,
    objects::Objects,
    policy::Effect,
    registry::Verifier,
    runtime::{TransientError, client::Clients},
};

use super::*;

/// A host that has nothing cached.
struct Distant {
    objects: Objects,
    answer: Answer,
    fetches: AtomicUsize,
}

impl Host for Distant {
    fn objects(&self) -> &Objects {
        &self.objects
    }

    fn cached(&self, _: &Query) -> Option<Answer> {
        None
    }

    fn fetch<'a>(&'a self, query: &'a Query, _: Instant) -> BoxFuture<'a, Answer> {
        assert_eq!(*query, Query::Namespace("shop".into()));
        self.fetches.fetch_add(1, Relaxed);
        Box::pin(async { self.answer.clone() })
    }

    fn http_clients(&self) -> Result<&Clients, HostError> {
        Err(HostError::NotConfigured)
    }

    fn image_verifier(&self) -> Result<&Arc<Verifier>, HostError> {
        Err(HostError::NotConfigured)
    }

    fn require_authorizer(&self) -> Result<(), HostError> {
        Err(HostError::NotConfigured)
    }

    fn ledgers(&self) -> Result<&Arc<dyn Ledgers>, HostError> {
        Err(HostError::NotConfigured)
    }
}

/// What three policies with these fields come to, and how often the host had to fetch.
async fn effects(mut spec: Value, answer: Answer) -> (Vec<Effect>, usize) {
    spec["matchConstraints"] = json!({"resourceRules": rule(json!({}))});
    let host = Arc::new(Distant { objects: Objects::default(), answer, fetches: 0.into() });
    let shared = host.clone();
    let config = EngineConfig {
        new_host: Box::new(move |_| shared.clone()),
        ..EngineConfig::offline(Exemptions::system())
    };
    let engine = config.load(Vec::from(["a", "b", "c"].map(|name| compile(name, &spec))).into());
    let decision = select(engine, Phase::Validate, review(json!({}))).await.admit().await;
    let all = [Effect::Violation, Effect::NotNow].map(|effect| decision.with_effect(effect));
    (all.into_iter().flatten().map(|outcome| outcome.effect).collect(), host.fetches.load(Relaxed))
}

fn tier(name: &str) -> Answer {
    let namespace = json!({"metadata": {"name": "shop", "labels": {"tier": name}}});
    Ok(Some(Arc::new(Document::from_value(&namespace).unwrap())))
}

#[tokio::test]
async fn a_namespace_is_fetched_once_and_only_for_a_policy_that_applies() {
    let away = || Err(TransientError::unavailable("the API server is away"));
    let is_gold = json!([{"expression": "namespaceObject.metadata.labels.tier == 'gold'"}]);
    let reading = json!({"validations": is_gold});
    assert_eq!(effects(reading.clone(), tier("gold")).await, (vec![], 1));
    assert_eq!(effects(reading.clone(), tier("tin")).await, (vec![Effect::Violation; 3], 1));
    assert_eq!(effects(reading, away()).await, (vec![Effect::NotNow; 3], 1));

    let never = json!([{"name": "never", "expression": "false"}]);
    let unmatched = json!({"validations": is_gold, "matchConditions": never});
    assert_eq!(effects(unmatched, away()).await, (vec![], 0));

    let gold = json!({"namespaceSelector": {"matchLabels": {"tier": "gold"}}});
    let mut selecting = json!({"matchResources": gold, "validations": [{"expression": "false"}]});
    assert_eq!(effects(selecting.clone(), tier("gold")).await, (vec![Effect::Violation; 3], 1));
    assert_eq!(effects(selecting.clone(), tier("tin")).await, (vec![], 1));
    assert_eq!(effects(selecting.clone(), away()).await, (vec![Effect::NotNow; 3], 1));
    selecting["matchConditions"] = never;
    assert_eq!(effects(selecting, away()).await, (vec![], 1));
}
