//! Reads OpenAPI v3, as an API server publishes it and as a CustomResourceDefinition has it.

use serde_json::Value;

use super::Schema;

const OWN_PACKAGES: [&str; 4] = [
    "io.k8s.api.",
    "io.k8s.apimachinery.",
    "io.k8s.apiextensions-apiserver.",
    "io.k8s.kube-aggregator.",
];

/// The short name of one of Kubernetes' own types: `core.v1.Pod` for `io.k8s.api.core.v1.Pod`.
pub fn go_type_name(name: &str) -> Option<&str> {
    let (dot, _) = name.rmatch_indices('.').nth(2)?;
    OWN_PACKAGES.iter().any(|package| name.starts_with(package)).then(|| &name[dot + 1..])
}

impl Schema {
    /// The schema, with its references not yet followed.
    pub fn from_openapi(schema: &Value) -> Self {
        let text = |key: &str| schema.get(key).and_then(Value::as_str);
        let is_set = |key: &str| schema.get(key) == Some(&Value::Bool(true));
        let reference = schema.pointer("/allOf/0/$ref").or(schema.get("$ref"));
        let reference = reference.and_then(|path| path.as_str()?.rsplit('/').next());
        let fields = schema.get("properties").and_then(Value::as_object).into_iter().flatten();
        let each = schema.get("items").or(schema.get("additionalProperties"));
        let anything = || Self { is_nullable: true, ..Self::default() };
        let each = (each.map(Self::from_openapi))
            .or_else(|| is_set("x-kubernetes-preserve-unknown-fields").then(anything));
        let read = Self {
            reference: reference.map(|name| go_type_name(name).unwrap_or(name).to_owned()),
            json_type: text("type").map(String::from),
            format: text("format").filter(|it| ["byte", "int32"].contains(it)).map(String::from),
            fields: fields
                .map(|(name, field)| (name.clone(), Self::from_openapi(field).into()))
                .collect(),
            each: each.map(Box::new),
            keys: merge_keys(schema),
            atomic: text("x-kubernetes-map-type") == Some("atomic"),
            default: schema.get("default").cloned(),
            is_nullable: is_set("nullable"),
            ..Self::default()
        };
        if is_set("x-kubernetes-embedded-resource") { read.with_metadata() } else { read }
    }
}

fn merge_keys(list: &Value) -> Option<Vec<String>> {
    let text = |key: &str| list.get(key).and_then(Value::as_str);
    let merges = text("x-kubernetes-patch-strategy").is_some_and(|it| it.contains("merge"));
    match text("x-kubernetes-list-type") {
        Some("map") => serde_json::from_value(list["x-kubernetes-list-map-keys"].clone()).ok(),
        Some("set") => Some(Vec::new()),
        None if merges => {
            Some(Vec::from_iter(text("x-kubernetes-patch-merge-key").map(Into::into)))
        }
        _ => None,
    }
}
