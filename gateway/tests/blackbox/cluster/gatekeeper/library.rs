//! The public library, through a real API server.

use std::path::Path;

use serde_json::{Value, json};
use usher_workers::objects::Objects;

use super::*;
use crate::{
    gatekeeper::sync_set,
    harness::{fixtures::*, say, shared},
};

/// One case of a suite whose object can be created, in a namespace of its own.
struct Case {
    name: String,
    namespace: String,
    constraint: Value,
    object: Value,
    inventory: Vec<Value>,
    is_violation: bool,
}

/// The templates, and the cases. Each test's constraint is confined to the namespaces of its cases.
fn suites(library: &Path) -> (Vec<Value>, Vec<Case>) {
    let mut templates = Vec::new();
    let mut cases = Vec::new();
    for folder in children(library).iter().flat_map(|group| children(group)) {
        let load = |path: &Value| objects_in(&folder.join(path.as_str().unwrap()));
        templates.extend(load(&json!("template.yaml")));
        for test in load(&json!("suite.yaml"))[0]["tests"].as_array().unwrap() {
            let id = format!("test-{}", cases.len());
            let confined = json!({"metadata": {"name": id}, "spec": {"match": {"namespaces": [format!("{id}-*")]}}});
            let constraint = merged(load(&test["constraint"]).remove(0), confined);
            for case in test["cases"].as_array().unwrap() {
                let none = [json!("no"), json!(false), json!(0)];
                let mut assertions = case["assertions"].as_array().unwrap().iter();
                cases.push(Case {
                    name: format!(
                        "{} {}/{}",
                        folder.file_name().unwrap().display(),
                        test["name"],
                        case["name"]
                    ),
                    namespace: format!("{id}-{}", cases.len()),
                    constraint: constraint.clone(),
                    object: load(&case["object"]).remove(0),
                    inventory: case["inventory"]
                        .as_array()
                        .into_iter()
                        .flatten()
                        .flat_map(load)
                        .collect(),
                    is_violation: assertions.any(|it| !none.contains(&it["violations"])),
                });
            }
        }
    }
    (templates, cases)
}

impl Case {
    /// Where an object of the case is written, and the object for there.
    fn placed(&self, object: &Value) -> (String, Value) {
        let resource = Objects::default().resource_of(object);
        let root = if resource.group.is_empty() { "api" } else { "apis" };
        let root = format!("/{root}/{}", resource.api_version());
        match object["kind"].as_str() {
            Some("Namespace") => {
                let name = json!({"metadata": {"name": format!("{}-new", self.namespace)}});
                (format!("{root}/namespaces"), merged(object.clone(), name))
            }
            _ if !resource.namespaced => (format!("{root}/{}", resource.plural), object.clone()),
            _ => (
                format!("{root}/namespaces/{}/{}", self.namespace, resource.plural),
                within(&self.namespace, object.clone()),
            ),
        }
    }

    /// False if the API server itself refuses its object, as it does an incomplete one.
    async fn run(&self, api: &ApiServer) -> bool {
        api.create_namespace(&self.namespace, json!({})).await;
        let mut stored = Vec::new();
        for (collection, object) in self.inventory.iter().map(|it| self.placed(it)) {
            let reply = api.create(&collection, &object).await;
            assert!(reply.is_success() || reply.status == 422, "{}: {}", self.name, reply.text);
            if !reply.is_success() {
                return false;
            }
            stored.push(format!("{collection}/{}", object["metadata"]["name"].as_str().unwrap()));
        }
        let (collection, object) = self.placed(&self.object);
        let mark = format!("[{}] ", self.constraint["metadata"]["name"].as_str().unwrap());
        let is_judged = until(&self.name, async || {
            let reply = api.create(&format!("{collection}?dryRun=All"), &object).await;
            // An update's object may exist, and that is found only after admission.
            let is_judged = [201, 403, 409].contains(&reply.status);
            let is_warned = reply
                .headers
                .get_all("warning")
                .iter()
                .any(|it| it.to_str().unwrap().contains(&mark));
            expect(!is_judged || is_warned == self.is_violation, &reply).map(|()| is_judged)
        })
        .await;
        for path in stored {
            api.delete(&path).await.ok();
        }
        is_judged
    }
}

#[tokio::test]
async fn its_templates_and_mutators_work_with_the_inventory() {
    let corpus = need!(shared("corpora/gatekeeper-library"));
    let usher = need!(enforcing(1, &["--scan-interval=0"]).await);
    let api = &usher.api;
    let (templates, mut cases) = suites(&corpus.join("library"));
    cases.retain(|case| case.object["kind"] != "AdmissionReview");
    // As warnings, they let the inventory be stored even where that violates them.
    let warning = json!({"spec": {"enforcementAction": "warn"}});
    let mut constraints =
        Vec::from_iter(cases.iter().map(|case| merged(case.constraint.clone(), warning.clone())));
    constraints.dedup();
    let synced =
        [("", "Service"), ("networking.k8s.io", "Ingress"), ("policy", "PodDisruptionBudget")];
    enforce(
        api,
        &[synced.map(|(group, kind)| sync_set(group, kind)).into(), templates, constraints]
            .concat(),
    )
    .await;
    let mut judged = Vec::new();
    for case in &cases {
        judged.extend(case.run(api).await.then_some(case));
    }
    let kinds = std::collections::BTreeSet::from_iter(
        judged.iter().map(|case| case.constraint["kind"].to_string()),
    );
    say(&format!(
        "{} of the library's {} manifests, of {} templates, reach admission",
        judged.len(),
        cases.len(),
        kinds.len()
    ));
    assert!(judged.len() >= 100 && kinds.len() >= 27);
    assert!(judged.iter().any(|case| case.is_violation && !case.inventory.is_empty()));

    let folders = children(&corpus.join("mutation/pod-security-policy"));
    let files = folders
        .iter()
        .flat_map(|folder| children(&folder.join("samples")))
        .filter(|path| path.is_file());
    let mut mutators = Vec::from_iter(files.flat_map(|path| objects_in(&path)));
    for mutator in &mut mutators {
        // One sample has a name that no API server takes.
        mutator["metadata"]["name"] =
            mutator["metadata"]["name"].as_str().unwrap().to_lowercase().into();
    }
    enforce(api, &mutators).await;
    let spec = api.try_pod("default", &good_pod()).await.ok()["spec"].take();
    let of_pod = json!({"fsGroup": 3000, "supplementalGroups": [3000], "seccompProfile": {"type": "RuntimeDefault"}});
    assert_eq!(spec["securityContext"], of_pod);
    let of_container = json!({
        "runAsUser": 1000, "runAsGroup": 2000, "runAsNonRoot": true, "readOnlyRootFilesystem": true, "allowPrivilegeEscalation": false,
    });
    assert_eq!(spec["containers"][0]["securityContext"], of_container);
}
