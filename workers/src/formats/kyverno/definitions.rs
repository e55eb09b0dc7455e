//! The CustomResourceDefinitions of the kinds that Usher runs.

use serde_json::{Value, json};

use super::Kind;

/// The definition of a kind. Its schema keeps every field, since Usher checks each object when it is
/// written. Its annotations keep Helm and Argo CD from deleting it.
pub fn of_kind(kind: &Kind) -> Value {
    let open_map = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let schema = json!({"type": "object", "required": ["spec"], "properties": {"spec": open_map, "status": open_map}});
    let mut names =
        json!({"kind": kind.name, "plural": kind.plural, "singular": kind.name.to_lowercase()});
    let mut common = json!({"served": true, "schema": {"openAPIV3Schema": schema}});
    if kind.is_policy() {
        let initials = kind.name.trim_end_matches("Policy").matches(char::is_uppercase);
        names["shortNames"] = json!([String::from_iter(initials).to_lowercase() + "pol"]);
        names["categories"] = json!(["kyverno"]);
        common["subresources"] = json!({"status": {}});
        common["additionalPrinterColumns"] = json!([
            {"name": "AGE", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
            {"name": "READY", "type": "string", "jsonPath": ".status.conditionStatus.ready"},
        ]);
    }
    let versions = kind.versions.iter().enumerate().map(|(position, name)| {
        let mut version = common.clone();
        version["name"] = json!(name);
        version["storage"] = json!(position == 0);
        version
    });
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{}.{}", kind.plural, kind.group), "annotations": usher_proto::crd::keeping_annotations()},
        "spec": {
            "group": kind.group, "names": names, "versions": Vec::from_iter(versions),
            "scope": if kind.is_namespaced() { "Namespaced" } else { "Cluster" },
        },
    })
}
