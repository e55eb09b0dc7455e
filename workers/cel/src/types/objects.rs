//! The types whose fields Kubernetes or Kyverno declares.

use super::{Type, signature::parse_type};

pub(crate) const JSON_PATCH: &str = "JSONPatch";

/// The declared fields of the type `object`, each with its type.
fn fields(object: &str) -> &'static [(&'static str, &'static str)] {
    match object {
        "AdmissionRequest" => &[
            ("kind", "GroupVersionKind"),
            ("resource", "GroupVersionResource"),
            ("subResource", "string"),
            ("requestKind", "GroupVersionKind"),
            ("requestResource", "GroupVersionResource"),
            ("requestSubResource", "string"),
            ("name", "string"),
            ("namespace", "string"),
            ("operation", "string"),
            ("userInfo", "UserInfo"),
            ("dryRun", "bool"),
            ("options", "dyn"),
        ],
        "GroupVersionKind" => &[("group", "string"), ("version", "string"), ("kind", "string")],
        "GroupVersionResource" => {
            &[("group", "string"), ("version", "string"), ("resource", "string")]
        }
        "UserInfo" => &[
            ("username", "string"),
            ("uid", "string"),
            ("groups", "list<string>"),
            ("extra", "map<string, list<string>>"),
        ],
        "Namespace" => &[
            ("metadata", "NamespaceMetadata"),
            ("spec", "NamespaceSpec"),
            ("status", "NamespaceStatus"),
        ],
        "NamespaceMetadata" => &[
            ("name", "string"),
            ("generateName", "string"),
            ("namespace", "string"),
            ("labels", "map<string, string>"),
            ("annotations", "map<string, string>"),
            // Declared in capitals, so it compiles and is never found.
            ("UID", "string"),
            ("creationTimestamp", "timestamp"),
            ("deletionGracePeriodSeconds", "int"),
            ("deletionTimestamp", "timestamp"),
            ("generation", "int"),
            ("resourceVersion", "string"),
            ("finalizers", "list<string>"),
        ],
        "NamespaceSpec" => &[("finalizers", "list<string>")],
        "NamespaceStatus" => &[("conditions", "list<NamespaceCondition>"), ("phase", "string")],
        "NamespaceCondition" => &[
            ("status", "string"),
            ("type", "string"),
            ("lastTransitionTime", "timestamp"),
            ("message", "string"),
            ("reason", "string"),
        ],
        "Exceptions" => &[("allowedImages", "list<string>"), ("allowedValues", "list<string>")],
        "ServiceAccount" => &[("Name", "string"), ("Namespace", "string")],
        JSON_PATCH => &[("op", "string"), ("from", "string"), ("path", "string"), ("value", "dyn")],
        _ => &[],
    }
}

/// Whether the type has whatever fields it is given, as `Object` and `Object.spec` do.
fn is_schemaless(object: &str) -> bool {
    object == "Object" || object.starts_with("Object.")
}

pub(crate) fn is_patch_type(name: &str) -> bool {
    name == JSON_PATCH || is_schemaless(name)
}

pub(crate) fn field_type(object: &str, field: &str) -> Option<Type> {
    if is_schemaless(object) {
        return Some(Type::Dyn);
    }
    parse_type(fields(object).iter().find(|(name, _)| *name == field)?.1)
}

pub(crate) fn field_names(object: &str) -> impl Iterator<Item = &'static str> + use<> {
    fields(object).iter().map(|(name, _)| *name)
}
