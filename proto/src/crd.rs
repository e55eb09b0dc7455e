//! Usher's CustomResourceDefinitions. Schemas come from the types that read the resources.

use schemars::{JsonSchema, generate::SchemaSettings};
use serde_json::{Value, json};

use crate::{
    GROUP,
    capacity::{LedgerSpec, LedgerStatus},
    exception::{ExceptionSpec, ExceptionStatus},
    policy::PolicySpec,
    status::PolicyStatus,
};

/// One of Usher's custom resource kinds.
pub struct Kind {
    pub name: &'static str,
    pub plural: &'static str,
    description: &'static str,
    is_namespaced: bool,
    spec: fn() -> Value,
    status: Option<fn() -> Value>,
    /// The columns of `kubectl get`: heading, type and path.
    columns: &'static [Column],
    /// The further columns of `kubectl get -o wide`.
    wide_columns: &'static [Column],
}

type Column = (&'static str, &'static str, &'static str);

pub const POLICY: Kind = Kind {
    name: "AdmissionPolicy",
    plural: "admissionpolicies",
    description: "A rule that Usher applies to writes.",
    is_namespaced: false,
    spec: schema::<PolicySpec>,
    status: Some(schema::<PolicyStatus>),
    columns: &[
        ("Action", "string", ".status.action"),
        ("Severity", "string", ".spec.severity"),
        ("On failure", "string", ".status.failurePolicy"),
        ("Ready", "string", ".status.conditions[?(@.type=='Ready')].status"),
        ("Violations", "integer", ".status.scan.violations"),
        ("Message", "string", ".status.conditions[?(@.type=='Ready')].message"),
    ],
    wide_columns: &[
        ("Description", "string", ".spec.description"),
        ("Help", "string", ".spec.helpURL"),
        ("Namespaced exceptions", "string", ".spec.namespacedExceptions.maxDuration"),
    ],
};

pub const LEDGER: Kind = Kind {
    name: "CapacityLedger",
    plural: "capacityledgers",
    description: "What is in use and reserved under a capacity or unique policy. Usher writes it.",
    is_namespaced: false,
    spec: schema::<LedgerSpec>,
    status: Some(schema::<LedgerStatus>),
    columns: &[
        ("Policy", "string", ".spec.policyName"),
        ("Capacity", "string", ".status.capacity"),
        ("Used", "string", ".status.used"),
        ("Reserved", "string", ".status.reserved"),
        ("Unit", "string", ".status.unit"),
        ("Type", "string", ".status.type"),
    ],
    wide_columns: &[],
};

pub const EXCEPTION: Kind = Kind {
    name: "AdmissionException",
    plural: "admissionexceptions",
    description: "Lifts policies for a time, for some requests or for all.",
    is_namespaced: false,
    spec: schema::<ExceptionSpec>,
    status: Some(schema::<ExceptionStatus>),
    columns: &[
        ("Policies", "string", ".spec.policyNames"),
        ("Expires", "string", ".spec.expiresAt"),
        ("State", "string", ".status.state"),
        ("Reason", "string", ".spec.reason"),
    ],
    wide_columns: &[
        ("Validations", "string", ".spec.validationNames"),
        ("Message", "string", ".status.message"),
    ],
};

pub const NAMESPACED_EXCEPTION: Kind = Kind {
    name: "NamespacedAdmissionException",
    plural: "namespacedadmissionexceptions",
    description: "Lifts policies for a time, in its own namespace, if they allow that.",
    is_namespaced: true,
    ..EXCEPTION
};

/// All of Usher's kinds.
pub const KINDS: [Kind; 4] = [POLICY, EXCEPTION, NAMESPACED_EXCEPTION, LEDGER];

impl Kind {
    /// The name of the kind's CustomResourceDefinition.
    pub fn definition_name(&self) -> String {
        format!("{}.{GROUP}", self.plural)
    }

    /// The kind's CustomResourceDefinition, as JSON.
    pub fn definition(&self) -> Value {
        let columns = self.columns.iter().chain([&("Age", "date", ".metadata.creationTimestamp")]);
        let columns =
            columns.map(|(name, kind, path)| json!({"name": name, "type": kind, "jsonPath": path}));
        let wide_columns = self.wide_columns.iter().map(|(name, kind, path)| {
            json!({"name": name, "type": kind, "jsonPath": path, "priority": 1})
        });
        let columns = Value::from_iter(columns.chain(wide_columns));
        let scope = if self.is_namespaced { "Namespaced" } else { "Cluster" };
        let mut version = json!({
            "name": "v1", "served": true, "storage": true, "additionalPrinterColumns": columns,
            "schema": {"openAPIV3Schema": {
                "type": "object", "description": self.description, "required": ["spec"],
                "properties": {"spec": (self.spec)()},
            }},
        });
        if let Some(status) = self.status {
            version["subresources"] = json!({"status": {}});
            version["schema"]["openAPIV3Schema"]["properties"]["status"] = status();
        }
        json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": self.definition_name(), "annotations": keeping_annotations()},
            "spec": {
                "group": GROUP, "scope": scope, "versions": [version],
                "names": {"kind": self.name, "plural": self.plural, "categories": ["usher"]},
            },
        })
    }
}

/// The annotations that keep Helm, Argo CD and Flux from deleting a definition, which would delete
/// every policy with it.
pub fn keeping_annotations() -> Value {
    json!({
        "helm.sh/resource-policy": "keep",
        "argocd.argoproj.io/sync-options": "Prune=false,Delete=false",
        "kustomize.toolkit.fluxcd.io/prune": "disabled",
    })
}

fn schema<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::openapi3().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let mut schema = settings.into_generator().into_root_schema_for::<T>().to_value();
    make_structural(&mut schema);
    schema
}

/// Rewrites a generated schema into the structural form that the API server requires.
fn make_structural(schema: &mut Value) {
    let Some(fields) = schema.as_object_mut() else { return };
    fields.retain(|key, _| !["title", "nullable", "default", "format"].contains(&key.as_str()));
    // The API server would drop a misspelt field, and so switch a rule off. Kept, it is refused.
    if fields.get("additionalProperties").is_some_and(Value::is_boolean) {
        fields.remove("additionalProperties");
        fields.insert("x-kubernetes-preserve-unknown-fields".into(), true.into());
    }
    for (key, value) in fields {
        match (key.as_str(), value) {
            ("description", Value::String(text)) => *text = text.replace('\n', " "),
            ("enum", Value::Array(values)) => values.retain(|value| !value.is_null()),
            ("properties", Value::Object(properties)) => {
                properties.values_mut().for_each(make_structural)
            }
            ("items" | "additionalProperties", inner) => make_structural(inner),
            _ => {}
        }
    }
}
