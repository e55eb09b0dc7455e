use std::time::Duration;

use serde_json::{Value, json};
use usher_proto::policy::ReinvocationPolicy;
use usher_workers::{
    admission::Phase, engine::EngineConfig, matching::Exemptions, webhooks::Webhook,
};

use crate::{compile, rule};

const RESOURCES: [&str; 3] = ["pods", "secrets", "configmaps"];

fn any_spec(random: &mut fastrand::Rng, resource: &str) -> Value {
    let mut constraints = json!({"resourceRules": rule(json!({"resources": [resource]}))});
    if random.bool() {
        constraints["objectSelector"] =
            json!({"matchLabels": {"tier": random.u8(..6).to_string()}});
    }
    let mut spec = json!({
        "matchConstraints": constraints, "failurePolicy": random.choice(["Fail", "Ignore", "Ignore"]),
    });
    if random.u8(..4) == 0 {
        spec["validations"] = json!([{"expression": "true"}]);
    } else {
        spec["mutations"] = json!([{"patchType": "JSONPatch", "jsonPatch": {"expression": "[]"}}]);
        spec["reinvocationPolicy"] = json!(random.choice(["Never", "Never", "IfNeeded"]));
    }
    spec
}

#[test]
fn mutators_keep_their_order_and_webhooks_that_fail_open_leave_a_write_its_time() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..100 {
        let resources = Vec::from_iter((0..random.usize(..80)).map(|_| {
            if random.u8(..8) == 0 { "*" } else { RESOURCES[random.usize(..RESOURCES.len())] }
        }));
        let policies = resources.iter().enumerate().map(|(position, resource)| {
            compile(&format!("p{position:02}"), &any_spec(&mut random, resource))
        });
        let mut exemptions = Exemptions::system();
        exemptions.exempt_installation("usher");
        let engine = EngineConfig::offline(exemptions).load(Vec::from_iter(policies).into());
        let set = engine.set();

        for position in 0..resources.len() {
            let own = set.webhooks().iter().filter(|webhook| webhook.key.workloads.is_none());
            let members = own.flat_map(|webhook| &webhook.members);
            let places = members.filter(|member| member.position == position).count();
            assert_eq!(places, usize::from(set.unregistrable(position).is_none()));
        }
        for resource in RESOURCES {
            let matching = |webhook: &Webhook| {
                let positions = webhook.members.iter().map(|member| member.position);
                Vec::from_iter(positions.filter(|at| ["*", resource].contains(&resources[*at])))
            };
            let called = |phase| {
                let webhooks =
                    set.webhooks().iter().filter(move |webhook| webhook.key.phase == phase);
                webhooks.filter(|it| it.key.workloads.is_none() && !matching(it).is_empty())
            };
            assert!(called(Phase::Mutate).flat_map(matching).is_sorted(), "{resource}");

            let time_taken =
                |webhook: &Webhook| match (webhook.key.fails_closed, webhook.key.reinvocation) {
                    (true, _) => Duration::ZERO,
                    (_, ReinvocationPolicy::IfNeeded) => 2 * webhook.time_limit.unwrap(),
                    _ => webhook.time_limit.unwrap(),
                };
            let mutating: Duration = called(Phase::Mutate).map(time_taken).sum();
            let validating = called(Phase::Validate).map(time_taken).max().unwrap_or_default();
            assert!(mutating + validating <= Duration::from_secs(30), "{resource}");
        }
        assert!(set.webhooks().iter().all(|webhook| webhook.time_limit != Some(Duration::ZERO)));
    }
}
