//! The tables of Kubernetes' own kinds that are compiled into Usher equal what a real API server
//! publishes. `UPDATE_TABLES=1` rewrites them.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;
use usher_workers::kubernetes::schema::Schema;

use crate::harness::{ApiServer, project, skip};

const RELEASE: &str = "v1.34.";

#[tokio::test]
async fn the_built_in_tables_are_the_api_servers() {
    let api = need!(ApiServer::start().await);
    if !api.get("/version").await.ok()["gitVersion"].as_str().unwrap().starts_with(RELEASE) {
        return skip(&format!("the API server on PATH is not {RELEASE}x"));
    }
    let mut schemas = BTreeMap::new();
    let mut resources = BTreeSet::new();
    let paths = api.get("/openapi/v3").await.ok();
    let is_version = |path: &&String| {
        *path == "api/v1" || (path.starts_with("apis/") && path.matches('/').count() == 2)
    };
    for path in paths["paths"].as_object().unwrap().keys().filter(is_version) {
        let api_version = path.split_once('/').unwrap().1;
        let group = api_version.split_once('/').unwrap_or_default().0;
        for resource in api.get(&format!("/{path}")).await.ok()["resources"].as_array().unwrap() {
            let [plural, kind] = ["name", "kind"].map(|key| resource[key].as_str().unwrap());
            let scope = if resource["namespaced"] == true { "Namespaced" } else { "Cluster" };
            resources.extend(
                (!plural.contains('/')).then(|| format!("{group}/{kind} {plural} {scope}\n")),
            );
        }
        for (name, schema) in
            api.get(&format!("/openapi/v3/{path}")).await.ok()["components"]["schemas"]
                .as_object()
                .unwrap()
        {
            let name = Schema::short_name(name);
            let kind = &schema["x-kubernetes-group-version-kind"][0];
            let kind = kind["kind"]
                .as_str()
                .filter(|_| kind["group"] == group && schema["properties"]["metadata"].is_object());
            if kind.is_some_and(|kind| kind.ends_with("List")) {
                continue;
            }
            schemas
                .extend(kind.map(|kind| (format!("{api_version}/{kind}"), json!({"ref": name}))));
            schemas.insert(name, json!(Schema::from_openapi(schema)));
        }
    }
    let schemas: String = schemas.into_iter().map(|entry| format!("{}\n", json!(entry))).collect();
    for (file, published) in [
        ("kubernetes/built-in-schemas.jsonl", schemas),
        ("kubernetes/built-in-resources.txt", resources.into_iter().collect()),
    ] {
        let path = project("workers/src").join(file);
        if std::env::var_os("UPDATE_TABLES").is_some() {
            std::fs::write(&path, &published).unwrap();
        }
        assert!(std::fs::read_to_string(path).unwrap() == published, "{file} is out of date");
    }
}
