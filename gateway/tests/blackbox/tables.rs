//! The tables of Kubernetes' own kinds that are compiled into Usher equal what a real API server
//! publishes and does. `UPDATE_TABLES=1` rewrites them.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use http::Request;
use serde_json::{Map, Value, json};
use usher_proto::matching::Operation;
use usher_workers::kubernetes::{
    resources::{ResourceType, Resources},
    schema::{Schema, go_type_name},
};

use crate::harness::{ApiServer, Recorder, TOKEN, fixtures::collection_of, project, skip};

const RELEASE: &str = "v1.34.";

/// The fields whose default is the time, or comes from an admission plugin.
const NO_CONSTANTS: [&str; 2] = ["timeAdded", "taints"];

type Types = BTreeMap<String, Schema>;

#[tokio::test]
async fn the_built_in_tables_are_the_api_servers() {
    let api = need!(ApiServer::start().await);
    if !api.get("/version").await.ok()["gitVersion"].as_str().unwrap().starts_with(RELEASE) {
        return skip(&format!("the API server on PATH is not {RELEASE}x"));
    }
    let resources = discover(&api).await;
    let mut types = published_types(&api).await;
    learn_decoding(&api, &resources, &mut types).await;
    let lines =
        BTreeSet::from_iter(resources.endpoints.iter().map(|endpoint| format!("{endpoint}\n")));
    for (file, published) in [
        (
            "kubernetes/schema/built-in.jsonl",
            types.iter().map(|entry| format!("{}\n", json!(entry))).collect(),
        ),
        ("kubernetes/built-in-resources.txt", String::from_iter(lines)),
    ] {
        let path = project("workers/src").join(file);
        if std::env::var_os("UPDATE_TABLES").is_some() {
            std::fs::write(&path, &published).unwrap();
        }
        assert!(std::fs::read_to_string(path).unwrap() == published, "{file} is out of date");
    }
}

async fn discover(api: &ApiServer) -> Resources {
    let mut resources = Resources::default();
    for path in ["/api", "/apis"] {
        let request = Request::get(path)
            .header("host", "localhost")
            .header("authorization", format!("Bearer {TOKEN}"))
            .header(
                "accept",
                "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList",
            );
        let list = api.client.forward(request.body(Default::default()).unwrap()).await;
        resources.add_discovered(&serde_json::from_slice(list.body()).unwrap());
    }
    resources
}

/// Each type by its name, and a reference to it for each `apiVersion/kind`.
async fn published_types(api: &ApiServer) -> Types {
    let mut types = Types::new();
    let paths = api.get("/openapi/v3").await.ok();
    let is_version = |path: &&String| {
        *path == "api/v1" || (path.starts_with("apis/") && path.matches('/').count() == 2)
    };
    for path in paths["paths"].as_object().unwrap().keys().filter(is_version) {
        let api_version = path.split_once('/').unwrap().1;
        let group = api_version.split_once('/').unwrap_or_default().0;
        let document = api.get(&format!("/openapi/v3/{path}")).await.ok();
        for (full_name, schema) in document["components"]["schemas"].as_object().unwrap() {
            let kind = &schema["x-kubernetes-group-version-kind"][0];
            let kind = kind["kind"]
                .as_str()
                .filter(|_| kind["group"] == group && schema["properties"]["metadata"].is_object());
            if kind.is_some_and(|kind| kind.ends_with("List")) {
                continue;
            }
            let reference = Schema::from_openapi(&json!({"$ref": full_name}));
            types.extend(kind.map(|kind| (format!("{api_version}/{kind}"), reference)));
            types.insert(go_type_name(full_name).unwrap().into(), Schema::from_openapi(schema));
        }
    }
    types
}

/// OpenAPI tells neither which zero values are dropped nor most defaults. A mutating webhook is sent
/// any object that decodes, so each type is sent twice: empty, and with every field zero.
async fn learn_decoding(api: &ApiServer, resources: &Resources, types: &mut Types) {
    let recorder = Recorder::register(api).await;
    let created = resources
        .endpoints
        .iter()
        .filter(|it| it.subresource.is_empty() && it.operations.contains(&Operation::Create));
    let mut kinds = Vec::from_iter(created.map(|endpoint| &endpoint.resource));
    // These give the types in them other defaults than the kinds that share those types do.
    kinds.sort_by_key(|it| {
        (
            ["Pod", "Job", "VolumeAttachment"].contains(&it.kind.as_str()),
            it.api_version(),
            it.kind.clone(),
        )
    });
    let mut known = BTreeSet::new();
    for resource in kinds {
        let Some(kind) = types.get(&format!("{}/{}", resource.api_version(), resource.kind)) else {
            continue;
        };
        let mut waiting = VecDeque::from([(kind.reference.clone().unwrap(), Vec::new())]);
        while let Some((name, path)) = waiting.pop_front() {
            if known.contains(&name) {
                continue;
            }
            let probe =
                async |fields: Value| decoded(api, &recorder, resource, &path, fields).await;
            let zeros = Value::from_iter(
                types[&name]
                    .fields
                    .iter()
                    .filter_map(|(name, field)| Some((name.clone(), zero(field)?))),
            );
            let (Some(absent), Some(kept)) = (probe(json!({})).await, probe(zeros.clone()).await)
            else {
                continue;
            };
            known.insert(name.clone());
            let mut learnt = types[&name].clone();
            for (name, field) in &mut learnt.fields {
                if path.is_empty() && ["apiVersion", "kind", "metadata"].contains(&name.as_str()) {
                    continue;
                }
                let inner = field
                    .reference
                    .as_ref()
                    .or(field.each.as_ref().and_then(|it| it.reference.as_ref()));
                let inner = inner.filter(|name| !types[*name].fields.is_empty());
                let is_struct = inner.is_some() && field.reference.is_some();
                field.default = absent
                    .get(name)
                    .map(|it| if is_struct && it.is_object() { json!({}) } else { it.clone() });
                field.default.take_if(|_| NO_CONSTANTS.contains(&name.as_str()));
                field.drops_zero = zeros.get(name).is_some_and(|zero| kept.get(name) != Some(zero));
                let into = field
                    .json_type
                    .as_deref()
                    .map(|json_type| if json_type == "array" { "0" } else { "key" });
                let inner_path =
                    path.iter().cloned().chain([name.clone()]).chain(into.map(String::from));
                waiting.extend(inner.map(|inner| (inner.clone(), Vec::from_iter(inner_path))));
            }
            types.insert(name, learnt);
        }
    }
    assert!(known.len() > 300, "only {} types reached a webhook", known.len());
}

fn zero(field: &Schema) -> Option<Value> {
    Some(match field.json_type.as_deref()? {
        "string" => json!(""),
        "boolean" => json!(false),
        "array" => json!([]),
        "object" => json!({}),
        _ => json!(0),
    })
}

/// What a webhook finds at `path` of an object that has only `fields` there.
async fn decoded(
    api: &ApiServer,
    recorder: &Recorder,
    resource: &ResourceType,
    path: &[String],
    fields: Value,
) -> Option<Map<String, Value>> {
    let wrap =
        |inner: Value, key: &String| if key == "0" { json!([inner]) } else { json!({key: inner}) };
    let mut object = path.iter().rev().fold(fields, wrap);
    object["apiVersion"] = resource.api_version().into();
    object["kind"] = resource.kind.as_str().into();
    object["metadata"] = json!({"name": "probe"});
    let sent = recorder.create(api, &collection_of(resource, "default"), &object).await.mutating?;
    sent.pointer(&String::from_iter(path.iter().map(|key| format!("/{key}"))))?.as_object().cloned()
}
