//! What the engine shares between policies must not show in their results.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use serde_json::{Value, json};
use usher_workers::{
    admission::Phase,
    engine::{Decision, Observer, PolicyResult},
    policy::Effect,
};

use crate::{compile, engine, review, rule, select};

fn random_spec(random: &mut fastrand::Rng) -> Value {
    let variable = random.choice(["object.n", "object.n + 1", "object.missing", "oldObject.n"]);
    let mut spec = json!({
        "matchConstraints": {"resourceRules": rule(json!({}))},
        "matchResources": {},
        "variables": [{"name": "v", "expression": variable}],
        "validations": [{"expression": "variables.v > 1"}],
    });
    let without =
        |key: &str| json!({"matchExpressions": [{"key": key, "operator": "DoesNotExist"}]});
    match random.u8(..10) {
        0 => spec["matchConstraints"]["resourceRules"] = rule(json!({"operations": ["UPDATE"]})),
        1 => spec["matchConstraints"]["objectSelector"] = without("a"),
        2 => spec["matchConstraints"]["namespaceSelector"] = without("kubernetes.io/metadata.name"),
        3 => spec["matchResources"]["objectSelector"] = without("b"),
        4 => spec["matchResources"]["excludeResourceRules"] = rule(json!({})),
        5 => spec["matchConditions"] = json!([{"name": "c", "expression": "object.n != 1"}]),
        6 => spec["allowExistingViolations"] = json!(true),
        7 => {
            spec["matchConstraints"]["objectSelector"] = without("a");
            spec["matchResources"]["objectSelector"] = without("b");
        }
        _ => {}
    }
    spec
}

fn random_request(random: &mut fastrand::Rng) -> Value {
    let object = |random: &mut fastrand::Rng| {
        let label = random.choice(["a", "b", "c"]).unwrap();
        json!({"metadata": {"labels": {label: "1"}}, "n": random.u8(..3)})
    };
    match random.bool() {
        true => json!({"object": object(random)}),
        false => {
            json!({"operation": "UPDATE", "object": object(random), "oldObject": object(random)})
        }
    }
}

fn violations(decision: &Decision) -> Vec<String> {
    let found = decision.with_effect(Effect::Violation);
    found.map(|outcome| format!("{}: {}", outcome.policy.name, outcome.message())).collect()
}

#[tokio::test]
async fn policies_find_together_what_each_finds_alone() {
    let mut random = fastrand::Rng::with_seed(20);
    let mut found = 0;
    for _ in 0..10 {
        let policies =
            Vec::from_iter((10..40).map(|n| compile(&format!("p{n}"), &random_spec(&mut random))));
        for _ in 0..10 {
            let request = random_request(&mut random);
            let admit = async |policies: Vec<_>| {
                let admission = select(engine(policies), Phase::Validate, review(request.clone()));
                violations(&admission.await.admit().await)
            };
            let mut alone = Vec::new();
            for policy in &policies {
                alone.extend(admit(vec![policy.clone()]).await);
            }
            assert_eq!(admit(policies.clone()).await, alone, "{request}");
            found += alone.len();
        }
    }
    assert!((500..2500).contains(&found), "{found}");
}

#[derive(Clone, Default)]
struct Times(Arc<Mutex<Vec<(usize, Duration)>>>);

impl Observer for Times {
    fn took(&self, times: &[(usize, Duration)]) {
        self.0.lock().unwrap().extend(times);
    }

    fn count(&self, _: &[(usize, PolicyResult)]) {}
}

#[tokio::test]
async fn each_policy_is_timed_once_whatever_it_comes_to() {
    let long = "object.list.all(a, object.list.all(b, a == b))";
    let expressions = ["true", "false", "object.missing", "object.list.all(a, a == 0)", long];
    let policies = expressions.iter().cycle().take(20).enumerate().map(|(at, expression)| {
        let spec = json!({
            "matchConstraints": {"resourceRules": rule(json!({}))},
            "validations": [{"expression": expression}],
        });
        compile(&format!("p{at:02}"), &spec)
    });
    let times = Times::default();
    let engine = engine(Vec::from_iter(policies)).observed_by(times.clone());
    let review = review(json!({"object": {"metadata": {}, "list": vec![0; 200]}}));
    let decision = select(engine, Phase::Validate, review).await.admit().await;
    assert_eq!(violations(&decision).len(), 8);
    let mut times = times.0.lock().unwrap().clone();
    times.sort();
    assert!(times.iter().map(|(at, _)| *at).eq(0..20), "{times:?}");
    assert!(times.iter().all(|(_, time)| !time.is_zero()), "{times:?}");
}
