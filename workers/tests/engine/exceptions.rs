use std::{collections::BTreeSet, sync::Arc};

use serde_json::json;
use usher_proto::policy::Action;
use usher_workers::{
    admission::Phase, engine::PolicySource, kubernetes::field::read_spec, policy::Exception,
};

use crate::{compile, engine, review, rule, select};

const POLICIES: [&str; 4] = ["a", "b", "c", "d"];

#[tokio::test]
async fn the_index_finds_just_the_exceptions_that_apply() {
    let mut random = fastrand::Rng::with_seed(1);
    let denying = json!({"matchConstraints": {"resourceRules": rule(json!({}))}, "validations": [{"expression": "false"}]});
    let policies = POLICIES.map(|name| compile(name, &denying));
    for _ in 0..300 {
        let mut expected = BTreeSet::from(POLICIES);
        let mut exceptions = Vec::new();
        for _ in 0..random.usize(..6) {
            let mut applies = true;
            // One of two values, of which the first is the request's.
            let mut pick = |values: [&'static str; 2]| {
                let picked = random.bool().then(|| values[random.usize(..2)])?;
                applies &= picked == values[0];
                Some(picked)
            };
            let mut match_resources = json!({});
            let mut conditions = Vec::new();
            if let Some(resource) = pick(["pods", "secrets"]) {
                match_resources["resourceRules"] = rule(json!({"resources": [resource]}));
            }
            if let Some(name) = pick(["shop", "billing"]) {
                match_resources["namespaceSelector"] =
                    json!({"matchLabels": {"kubernetes.io/metadata.name": name}});
            }
            if let Some(tier) = pick(["web", "batch"]) {
                match_resources["objectSelector"] = json!({"matchLabels": {"tier": tier}});
            }
            if let Some(expression) = pick(["request.name == 'web'", "object.absent"]) {
                conditions.push(json!({"name": "condition", "expression": expression}));
            }
            let count = random.usize(1..=2);
            let names = random.choose_multiple(POLICIES, count);
            expected.retain(|name| !(applies && names.contains(name)));
            let spec = json!({
                "policyNames": names, "matchResources": match_resources, "matchConditions": conditions,
                "reason": "A test", "expiresAt": "2999-01-01T00:00:00Z",
            });
            exceptions.push(Arc::new(Exception::compile("e", read_spec(&spec).unwrap()).unwrap()));
        }
        let engine = engine(PolicySource { exceptions, ..policies.to_vec().into() });
        let request = review(json!({"object": {"metadata": {"labels": {"tier": "web"}}}}));
        let decision = select(engine, Phase::Validate, request).await.admit().await;
        let denied =
            decision.with_action(Action::Deny).map(|violation| violation.policy.name.as_str());
        assert_eq!(BTreeSet::from_iter(denied), expected);
    }
}
