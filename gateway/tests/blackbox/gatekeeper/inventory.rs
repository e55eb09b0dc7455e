//! `data.inventory`.

use serde_json::json;

use super::*;
use crate::harness::assert_contains;

#[tokio::test]
async fn it_holds_the_synced_kinds_at_every_depth_and_nothing_else() {
    let names = r#"{[n, v, k, o] | data.inventory.namespace[n][v][k][o]}"#;
    let cases = [
        (
            names,
            r#"[["a","v1","ConfigMap","x"],["a-b","networking.k8s.io/v1","Ingress","i"],["a-b","v1","ConfigMap","y"]]"#,
        ),
        ("{k | data.inventory[k]}", r#"["cluster","namespace"]"#),
        ("{o | data.inventory.cluster.v1.Namespace[o]}", r#"["a"]"#),
        (r#"data.inventory.namespace.a.v1.ConfigMap.x.data"#, r#"{"key":"1"}"#),
        (r#"count(data.inventory.namespace["a-b"])"#, "2"),
        (
            r#"[h | h := data.inventory.namespace[_][_].Ingress[_].spec.rules[0].host]"#,
            r#"["i.example.com"]"#,
        ),
        ("[s | s := data.inventory.namespace[_][_].Secret]", "[]"),
    ];
    let secret =
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s", "namespace": "a"}});
    let exclusion = json!([{"excludedNamespaces": ["hidden"], "processes": ["sync"]}]);
    let mut policies = vec![
        config(
            json!({"match": exclusion, "sync": {"syncOnly": [{"version": "v1", "kind": "ConfigMap"}]}}),
        ),
        sync_set("networking.k8s.io", "Ingress"),
        sync_set("", "Namespace"),
        within("a", config_map("x", json!({"key": "1"}))),
        within("hidden", config_map("z", json!({}))),
        within("a-b", ingress("i", &["i.example.com"])),
        namespace("a", json!({})),
        namespace("hidden", json!({})),
        secret,
    ];
    for (index, (term, _)) in cases.iter().enumerate() {
        let kind = format!("Say{index}");
        policies.extend([saying(&kind, term), constraint(&kind, "c", on(&["Pod"]))]);
    }
    let found = violations(&policies, &[good_pod(), within("a-b", config_map("y", json!({})))])
        .await
        .concat();
    let expected =
        cases.iter().enumerate().map(|(index, (_, json))| format!("Say{index}/c Deny: {json}"));
    assert_eq!(found, Vec::from_iter(expected));
}

#[tokio::test]
async fn a_template_that_reads_a_kind_that_is_not_synced_draws_a_warning() {
    let reader = saying("Say", "data.inventory.namespace[_][_].Ingress[_]");
    let ran = lint(&[reader.clone(), sync_set("", "Service")]).await;
    assert_eq!(ran.code, 1);
    assert_contains(
        &ran.out,
        "reads Ingress objects from data.inventory, and no Config or SyncSet syncs them [not-synced]",
    );
    lint(&[reader, sync_set("networking.k8s.io", "Ingress")]).await.ok();
}
