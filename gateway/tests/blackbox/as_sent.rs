//! `usher check` arrives at the objects that a real API server sends to webhooks, and at the Pods
//! that real controllers make.

use std::{collections::BTreeSet, path::Path};

use serde_json::{Value, json};
use usher_workers::{
    formats::document::{Dialect, Reader, SourceFile},
    kubernetes::resources::{ResourceType, Resources},
};

use crate::harness::{
    ALL_PLUGINS, ApiServer, Process, Ran, Recorder, example, expect, fixtures::*, program, say,
    shared, skip, until,
};

const DEFINITION: &str = include_str!("cases/racks.yaml");

/// The fields that `docs/check.md` says `check` leaves out. `*` stands for any index.
const LEFT_OUT: [&str; 10] = [
    "/metadata/uid",
    "/metadata/creationTimestamp",
    "/metadata/managedFields",
    "/spec/clusterIP",
    "/spec/clusterIPs",
    "/spec/ports/*/nodePort",
    "/spec/healthCheckNodePort",
    "/status/conditions/*/lastTransitionTime",
    "/status/lastPhaseTransitionTime",
    "/metadata/ownerReferences/*/uid",
];

#[tokio::test]
async fn check_arrives_at_the_objects_that_webhooks_are_sent() {
    let _ = need!(example("faulty-handlers"));
    let mut controllers = need!(program("kube-controller-manager"));
    let api = need!(ApiServer::with_flags(&[ALL_PLUGINS]).await);
    api.apply(DEFINITION).await;
    let recorder = Recorder::register(&api).await;
    api.until_gets(
        201,
        "/apis/example.com/v1/namespaces/default/racks",
        &json!({"apiVersion": "example.com/v1", "kind": "Rack", "metadata": {"name": "a"}}),
    )
    .await;

    let own = read("varied.yaml", include_bytes!("cases/varied.yaml").into());
    let (compared, mut wrong) = compare(&api, &recorder, &own).await;
    assert_eq!(compared, 2 * own.len(), "the API server refuses some of varied.yaml");
    match shared("corpora") {
        Ok(corpora) => {
            let (compared, more) = compare(&api, &recorder, &of_corpora(&corpora)).await;
            assert!(compared > 1000, "{compared}");
            say(&format!(
                "{compared} objects from the corpora were compared with the API server's"
            ));
            wrong.extend(more);
        }
        Err(why) => skip(&why),
    }

    controllers.args(["--kubeconfig", &api.kubeconfig, "--leader-elect=false", "--secure-port=0"]);
    controllers
        .arg("--controllers=deployment,replicaset,statefulset,daemonset,job,replicationcontroller");
    let _controllers = Process::start(&mut controllers);
    wrong.extend(compare_pods(&api, &recorder).await);
    assert!(
        wrong.is_empty(),
        "{} differ:\n{}",
        wrong.len(),
        wrong[..wrong.len().min(60)].join("\n")
    );
}

fn read(name: &str, bytes: Vec<u8>) -> Vec<Value> {
    let manifests = Reader::new(Dialect::Kubectl).all(&SourceFile { name: name.into(), bytes });
    manifests.unwrap_or_default().into_iter().map(|manifest| manifest.value).collect()
}

fn resource_of(object: &Value) -> Option<ResourceType> {
    let api_version = object["apiVersion"].as_str()?;
    let kind = object["kind"].as_str()?;
    let own = (kind == "Rack").then(|| ResourceType::guess(api_version, kind));
    own.or_else(|| Resources::built_in().find(api_version, kind))
}

/// Each different manifest of Kubernetes' own kinds that `check` takes, in the namespace `default`.
fn of_corpora(corpora: &Path) -> Vec<Value> {
    let mut folders = ["gatekeeper-library", "kyverno-policies", "vap-verdicts/policies"]
        .map(|it| corpora.join(it))
        .to_vec();
    let mut found = BTreeSet::new();
    while let Some(path) = folders.pop() {
        if path.is_dir() {
            folders.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
        } else if path.extension().is_some_and(|it| it == "yaml") {
            for mut object in read("", std::fs::read(path).unwrap()) {
                let is_usable =
                    usher_workers::admission::synthetic::check_metadata(&object["metadata"])
                        .is_ok();
                let is_admitted = |it: ResourceType| {
                    !["admissionregistration.k8s.io", "apiextensions.k8s.io"]
                        .contains(&it.group.as_str())
                };
                if is_usable && resource_of(&object).is_some_and(is_admitted) {
                    object["metadata"].as_object_mut().unwrap().remove("namespace");
                    found.insert(object.to_string());
                }
            }
        }
    }
    found.iter().map(|text| serde_json::from_str(text).unwrap()).collect()
}

/// What `check` gives its handlers for each manifest: the object in each phase, then its Pod in each.
async fn echoed(manifests: &[Value]) -> Vec<Vec<Value>> {
    let mut command = example("faulty-handlers").unwrap();
    command.env("ECHO", "1");
    let anything = json!({"resourceRules": [{"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["CREATE"], "resources": ["*", "nodes", "leases"]}]});
    let files = crate::harness::Folder::new();
    let policies = ["mutating", "validating"]
        .map(|name| policy(name, json!({"handler": {"name": name}, "matchConstraints": anything})));
    let policies = files.write("policies.yaml", DEFINITION.to_owned() + &documents(policies));
    let args = ["check", "-ojson", "--no-default-exemptions", "--policies", &policies, "-"];
    let ran = Ran::of(command, &args, documents(manifests.iter().cloned())).await;
    let refused = Vec::from_iter(
        ran.json_lines()
            .into_iter()
            .filter(|it| it["allowed"] == false)
            .map(|it| it["violations"].clone()),
    );
    assert_eq!(ran.code, 0, "{}{refused:?}", ran.err);
    let objects = |outcome: &Value| {
        let warnings = outcome["warnings"].as_array().into_iter().flatten();
        warnings
            .filter_map(|it| serde_json::from_str(it.as_str()?.split_once("ting: ")?.1).ok())
            .collect()
    };
    ran.json_lines().iter().map(objects).collect()
}

/// How many objects were compared, and the differences.
async fn compare(
    api: &ApiServer,
    recorder: &Recorder,
    manifests: &[Value],
) -> (usize, Vec<String>) {
    let mut accounts = BTreeSet::new();
    let mut compared = 0;
    let mut wrong = Vec::new();
    for (manifest, ours) in manifests.iter().zip(echoed(manifests).await) {
        let account = ["serviceAccountName", "serviceAccount"]
            .iter()
            .find_map(|it| manifest["spec"][it].as_str());
        let account = account.unwrap_or("default");
        if accounts.insert(account) {
            api.create(
                "/api/v1/namespaces/default/serviceaccounts",
                &json!({"metadata": {"name": account}}),
            )
            .await;
        }
        let recorded = recorder
            .create(api, &collection_of(&resource_of(manifest).unwrap(), "default"), manifest)
            .await;
        if manifests.len() < 200 && recorded.validating.is_none() {
            say(&recorded.reply.text);
        }
        for (index, theirs) in [recorded.mutating, recorded.validating].into_iter().enumerate() {
            let Some(theirs) = theirs else { continue };
            compared += 1;
            let subject =
                format!("{} {} in phase {index}", manifest["kind"], theirs["metadata"]["name"]);
            wrong.extend(
                differences(ours.get(index).unwrap_or(&Value::Null), &theirs)
                    .map(|it| format!("{subject}: {it}")),
            );
        }
    }
    (compared, wrong)
}

async fn compare_pods(api: &ApiServer, recorder: &Recorder) -> Vec<String> {
    api.create("/api/v1/nodes", &json!({"metadata": {"name": "node-xxxxx"}})).await.ok();
    api.patch("/api/v1/nodes/node-xxxxx", &json!({"spec": {"taints": null}})).await.ok();
    let workloads = read("workloads.yaml", include_bytes!("cases/workloads.yaml").into());
    api.apply(&documents(workloads.clone())).await;
    let mut wrong = Vec::new();
    for (workload, ours) in workloads.iter().zip(echoed(&workloads).await) {
        let name = &workload["metadata"]["name"];
        for (phase, ours) in ["Mutating", "Validating"].iter().zip(&ours[2..]) {
            let theirs = until("the controller's Pod", async || {
                let pod = recorder.first(phase, |pod| {
                    pod["kind"] == "Pod" && pod["metadata"]["labels"]["of"] == *name
                });
                expect(pod.is_some(), name).map(|()| pod.unwrap())
            })
            .await;
            wrong.extend(
                differences(ours, &theirs).map(|it| format!("the Pod of {name}, {phase}: {it}")),
            );
        }
    }
    wrong
}

fn differences(ours: &Value, theirs: &Value) -> impl Iterator<Item = String> {
    let changes = json_patch::diff(ours, theirs).0.into_iter().map(|change| json!(change));
    changes.filter_map(|change| {
        let path = change["path"].as_str().unwrap();
        let general = Vec::from_iter(
            path.split('/').map(|part| if part.parse::<usize>().is_ok() { "*" } else { part }),
        );
        let own = ours.pointer(path);
        let is_stand_in = own
            .and_then(Value::as_str)
            .zip(change["value"].as_str())
            .is_some_and(|(own, real)| stands_for(own, real));
        let is_left_out = LEFT_OUT.contains(&general.join("/").as_str())
            && (own.is_none() || path.starts_with("/metadata"));
        (!is_stand_in && !is_left_out).then(|| format!("check has {}, so {change}", json!(own)))
    })
}

/// Whether a text with `xxxxx` for random parts, or a stand-in uid, could be the real one.
fn stands_for(own: &str, real: &str) -> bool {
    let pattern =
        own.replace('.', r"\.").replace("xxxxxxxxxx", "[a-z0-9]+").replace("xxxxx", "[a-z0-9]{5}");
    usher_cel::is_match(&format!("^{}$", pattern.replace("offline", "[0-9a-f-]{36}")), real)
        == Ok(true)
}
