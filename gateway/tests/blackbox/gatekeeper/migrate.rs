//! `usher migrate` on files.

use serde_json::{Value, json};

use super::*;
use crate::harness::{assert_contains, shared, usher};

#[tokio::test]
async fn it_says_what_will_run_what_changes_and_which_rights_to_add() {
    let mut objects = vec![
        saying("Hosts", "data.inventory.namespace[_][_].Ingress"),
        constraint("Hosts", "pods", on(&["Pod", "Service"])),
        constraint(
            "Hosts",
            "shop",
            merged(on(&["Pod"]), json!({"match": {"namespaces": ["shop"]}})),
        ),
        sync_set("networking.k8s.io", "Ingress"),
        good_pod(),
    ];
    let ran = usher(&["migrate", "-"], documents(objects.clone())).await.ok();
    assert_contains(&ran.out, "and Gatekeeper does not. That affects Hosts/pods. --no-default");
    assert_contains(&ran.out, "The failure policy is Ignore");
    assert_contains(
        &ran.out,
        r#"{"apiGroups":[""],"resources":["pods","services"],"verbs":["list"]}"#,
    );
    assert_contains(
        &ran.out,
        r#"{"apiGroups":["networking.k8s.io"],"resources":["ingresses"],"verbs":["list","watch"]}"#,
    );
    assert_contains(&ran.out, "4 objects: 4 will run, 0 will not");

    let kyverno =
        json!({"apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy", "metadata": {"name": "k"}});
    objects.extend([
        saying("Asks", "external_data({})"),
        constraint("Asks", "c", json!({})),
        kyverno,
        within("other", config(json!({}))),
    ]);
    let ran = usher(&["migrate", "-ojson", "-"], documents(objects)).await;
    assert_eq!(ran.code, 1);
    let report: Value = serde_json::from_str(&ran.out).unwrap();
    let failing = report["objects"].as_array().unwrap().iter().filter(|it| it["runs"] == false);
    let names = Vec::from_iter(failing.map(|it| it["name"].as_str().unwrap()));
    assert_eq!(names, ["Asks/c", "ClusterPolicy/k", "Config/config", "ConstraintTemplate/asks"]);
    assert_contains(report["objects"][3]["reason"].as_str().unwrap(), "external_data");
    assert_eq!(usher(&["migrate", "-"], good_pod().to_string()).await.code, 2);
}

#[tokio::test]
async fn all_of_the_library_will_run() {
    let library = need!(shared("corpora/gatekeeper-library"));
    let ran = usher(&["migrate", library.to_str().unwrap()], "").await.ok();
    assert_contains(&ran.out, "86 objects: 86 will run");
    assert!(!ran.out.contains("warning"), "{}", ran.out);
}
