//! Keeps the policies that the chart lists in a ConfigMap. Helm cannot make them itself, since on a
//! first install their kind does not exist yet.

use std::{collections::BTreeMap, convert::Infallible, time::Duration};

use serde_json::{Value, json};
use tokio::{sync::watch, time::sleep};
use usher_proto::crd;
use usher_workers::runtime::fingerprint;

use super::{Leader, TICK};
use crate::{
    api::{
        Target,
        reflector::{Update, View, reflect},
    },
    cluster::{Installation, changed, policies::Stored},
    text::clipped,
};

/// The name under which a policy was made. A user's copy has its labels too, and is not ours.
const NAME_ANNOTATION: &str = "usher.dev/library-policy";
const RETRY: Duration = Duration::from_secs(5);
const MAX_PROBLEM_BYTES: usize = 1024;

/// What is to be done to one policy. `seen` is its stored version, with nothing but its metadata.
enum Change {
    Create {
        spec: Value,
    },
    Update {
        seen: Value,
        spec: Value,
    },
    Delete {
        seen: Value,
    },
    /// Nothing can be done, for this reason.
    Impossible(String),
}

pub(super) async fn run(leader: &Leader) -> Infallible {
    let installation = &leader.replica.installation;
    let target = Target::new("v1", "configmaps")
        .within(&installation.namespace)
        .named(&installation.library());
    let listed = watch::Sender::<View<Value>>::default();
    let following = reflect(
        &leader.replica.api,
        &target,
        |mut map| Some(map["data"].take()),
        |update, _| {
            if !matches!(update, Update::Failed(_)) {
                listed.send_modify(|view| update.apply_to(view.get_or_insert_default()));
            }
        },
    );
    tokio::select! {
        never = following => never,
        never = reconcile(leader, listed.subscribe()) => never,
    }
}

async fn reconcile(leader: &Leader, mut listed: watch::Receiver<View<Value>>) -> Infallible {
    let mut policies = leader.replica.policies.subscribe();
    _ = policies.wait_for(|policies| policies.version != 0).await;
    loop {
        // A ConfigMap that has been lost must not take the policies with it.
        let data = listed.borrow_and_update().as_ref().and_then(|all| all.values().next().cloned());
        let changes = data.map(|data| {
            let stored = policies.borrow_and_update();
            let by_name = stored.all.iter().map(|((_, name), policy)| (name.as_str(), policy));
            plan(&data, by_name.collect(), &leader.replica.installation)
        });
        let mut problems = Vec::new();
        for (name, change) in changes.into_iter().flatten() {
            let failure = make(leader, &name, change).await.err();
            problems.extend(
                failure.map(|why| {
                    format!("the chart's policy {name} is not as its values say: {why}")
                }),
            );
        }
        let has_problems = !problems.is_empty();
        leader.report(
            "library",
            has_problems.then(|| clipped(problems.join(". "), MAX_PROBLEM_BYTES)),
        );
        sleep(TICK).await;
        tokio::select! {
            () = changed(&mut listed) => {}
            () = changed(&mut policies) => {}
            () = sleep(RETRY), if has_problems => {}
        }
    }
}

/// The changes that make the installation's own policies those in `data`, where each is a spec in JSON.
fn plan(
    data: &Value,
    mut stored: BTreeMap<&str, &Stored>,
    installation: &Installation,
) -> Vec<(String, Change)> {
    let seen = |policy: &Stored| json!({"metadata": policy.metadata});
    let is_ours = |policy: &Stored| {
        let labelled = json!({"metadata": {"labels": policy.metadata["labels"]}});
        Installation::owner_of(&labelled).as_ref() == Some(installation)
            && policy.metadata["annotations"][NAME_ANNOTATION] == policy.metadata["name"]
    };
    let mut changes = Vec::new();
    for (name, text) in data.as_object().into_iter().flatten() {
        let spec = serde_json::from_str::<Value>(text.as_str().unwrap_or_default());
        let change = match (spec, stored.remove(name.as_str())) {
            (Err(error), _) => {
                Change::Impossible(format!("its entry in the ConfigMap is not JSON: {error}"))
            }
            (Ok(spec), None) => Change::Create { spec },
            (Ok(_), Some(policy)) if !is_ours(policy) => Change::Impossible(
                "another policy has its name; delete that, or take it out of the values".into(),
            ),
            (Ok(spec), Some(policy)) if policy.spec == fingerprint(&spec) => continue,
            (Ok(spec), Some(policy)) => Change::Update { seen: seen(policy), spec },
        };
        changes.push((name.clone(), change));
    }
    let unlisted = stored.into_iter().filter(|(_, policy)| is_ours(policy));
    changes.extend(
        unlisted.map(|(name, policy)| (name.to_owned(), Change::Delete { seen: seen(policy) })),
    );
    changes
}

async fn make(leader: &Leader, name: &str, change: Change) -> Result<(), String> {
    let target = Target::own(&crd::POLICY);
    let policy = |spec: Value| {
        let metadata = json!({"name": name, "labels": leader.replica.installation.labels(), "annotations": {NAME_ANNOTATION: name}});
        json!({"apiVersion": usher_proto::API_VERSION, "kind": crd::POLICY.name, "metadata": metadata, "spec": spec})
    };
    let made = match change {
        // RBAC can limit an apply to one name, and a POST to none.
        Change::Create { spec } => {
            leader.replica.api.apply(&target.path_of(name), &policy(spec)).await.map(drop)
        }
        Change::Update { seen, spec } => {
            leader.term.write(&target, Some(&seen), policy(spec)).await.map(drop)
        }
        Change::Delete { seen } => leader.term.delete(&target, &seen).await.map(drop),
        Change::Impossible(why) => return Err(why),
    };
    made.or_else(|error| if error.is_conflict() { Ok(()) } else { Err(error.to_string()) })
}
