//! The CustomResourceDefinitions of Gatekeeper's kinds.

use serde_json::{Value, json};

use super::{
    CONSTRAINTS_GROUP, Kind,
    object::{CONSTRAINT_VERSIONS, MAX_CONSTRAINT_NAME},
    schema::PRESERVES,
    template::Template,
};

/// The label of a definition of constraints.
pub const CONSTRAINT_LABEL: &str = "gatekeeper.sh/constraint";

/// The definition of one of Gatekeeper's own kinds. Its schema keeps every field, since Usher checks
/// each object when it is written. Its annotations keep Helm and Argo CD from deleting it.
pub fn of_kind(kind: &Kind) -> Value {
    let schema = |version: &str| {
        let spec =
            if *kind == Kind::TEMPLATE { template_spec(version != "v1") } else { open_map() };
        map(json!({"spec": spec, "status": open_map()}))
    };
    let scope = if *kind == Kind::CONFIG { "Namespaced" } else { "Cluster" };
    let names =
        json!({"kind": kind.name, "plural": kind.plural, "singular": kind.name.to_lowercase()});
    let mut definition = definition(kind.group, kind.versions, scope, names, &schema, &json!([]));
    definition["metadata"]["annotations"] = usher_proto::crd::keeping_annotations();
    definition
}

/// A template is stored as `v1`, so only this default tells that it was written for an older version.
fn template_spec(is_legacy: bool) -> Value {
    let within = |field: &str, inner: Value| json!({"type": "object", PRESERVES: true, "properties": {field: inner}});
    let mut validation = within("legacySchema", json!({"type": "boolean", "default": is_legacy}));
    validation["default"] = json!({"legacySchema": is_legacy});
    within("crd", within("spec", within("validation", validation)))
}

/// The definition of a template's constraints, as Gatekeeper makes it.
pub(super) fn of_constraints(template: &Template) -> Value {
    let plural = template.kind.to_lowercase();
    let mut names = json!({
        "kind": template.kind, "listKind": format!("{}List", template.kind), "plural": plural,
        "singular": plural, "categories": ["constraint", "constraints"],
    });
    if !template.short_names.is_empty() {
        names["shortNames"] = json!(template.short_names);
    }
    let text = json!({"type": "string"});
    let scoped =
        map(json!({"action": text, "enforcementPoints": list(map(json!({"name": text})))}));
    let spec = map(json!({
        "match": match_schema(), "parameters": template.schema,
        "enforcementAction": {"type": "string", "default": "deny"}, "scopedEnforcementActions": list(scoped),
    }));
    let metadata = map(json!({"name": {"type": "string", "maxLength": MAX_CONSTRAINT_NAME}}));
    let schema = map(json!({"metadata": metadata, "spec": spec, "status": open_map()}));
    let columns = json!([
        {"name": "enforcement-action", "type": "string", "jsonPath": ".spec.enforcementAction"},
        {"name": "total-violations", "type": "integer", "jsonPath": ".status.totalViolations"},
    ]);
    let mut definition = definition(
        CONSTRAINTS_GROUP,
        &CONSTRAINT_VERSIONS,
        "Cluster",
        names,
        &|_| schema.clone(),
        &columns,
    );
    definition["metadata"]["labels"] = json!({CONSTRAINT_LABEL: "yes"});
    definition
}

fn definition(
    group: &str,
    versions: &[&str],
    scope: &str,
    names: Value,
    schema: &dyn Fn(&str) -> Value,
    columns: &Value,
) -> Value {
    let name = format!("{}.{group}", names["plural"].as_str().unwrap_or_default());
    let versions = versions.iter().enumerate().map(|(position, version)| {
        json!({
            "name": version, "served": true, "storage": position == 0, "subresources": {"status": {}},
            "schema": {"openAPIV3Schema": schema(version)}, "additionalPrinterColumns": columns,
        })
    });
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": name},
        "spec": {"group": group, "scope": scope, "names": names, "versions": Vec::from_iter(versions)},
    })
}

fn match_schema() -> Value {
    let text = json!({"type": "string"});
    let texts = list(text.clone());
    let selector = map(json!({
        "matchLabels": {"type": "object", "additionalProperties": text},
        "matchExpressions": list(map(json!({"key": text, "operator": text, "values": texts}))),
    }));
    map(json!({
        "kinds": list(map(json!({"apiGroups": texts, "kinds": texts}))),
        "scope": text, "namespaces": texts, "excludedNamespaces": texts, "name": text, "source": text,
        "labelSelector": selector, "namespaceSelector": selector,
    }))
}

fn map(properties: Value) -> Value {
    json!({"type": "object", "properties": properties})
}

fn list(items: Value) -> Value {
    json!({"type": "array", "items": items})
}

fn open_map() -> Value {
    json!({"type": "object", PRESERVES: true})
}
