//! What merging needs to know of a kind: its fields, and how each list and map is combined.

use std::{
    collections::BTreeMap,
    sync::{Arc, LazyLock},
};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use usher_cel::json::Json;

use crate::objects::ObjectCache;

const QUANTITY: &str = "api.resource.Quantity";
const INT_OR_STRING: &str = "util.intstr.IntOrString";

/// An OpenAPI schema without what merging does not use.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Schema {
    /// A built-in type that stands in for this one.
    #[serde(rename = "ref", skip_serializing_if = "Option::is_none")]
    pub(crate) reference: Option<String>,
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub(crate) json_type: Option<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) fields: BTreeMap<String, Schema>,
    /// The items of a list, or the values under a map's other keys.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) each: Option<Box<Schema>>,
    /// For a list that can be merged, the fields that identify an item; none for a set.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) keys: Option<Vec<String>>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) atomic: bool,
    /// Stands in for a missing key field, such as a port's protocol.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) default: Option<Value>,
}

impl Schema {
    pub fn from_openapi(schema: &Value) -> Self {
        let text = |key: &str| schema.get(key).and_then(Value::as_str);
        let reference =
            schema.pointer("/allOf/0/$ref").or(schema.get("$ref")).and_then(Value::as_str);
        let fields = schema.get("properties").and_then(Value::as_object).into_iter().flatten();
        let each = schema.get("items").or(schema.get("additionalProperties"));
        let open = schema.get("x-kubernetes-preserve-unknown-fields").filter(|open| **open == true);
        let merges = text("x-kubernetes-patch-strategy").is_some_and(|s| s.contains("merge"));
        let keys = match text("x-kubernetes-list-type") {
            Some("map") => {
                serde_json::from_value(schema["x-kubernetes-list-map-keys"].clone()).ok()
            }
            Some("set") => Some(Vec::new()),
            None if merges => {
                Some(text("x-kubernetes-patch-merge-key").map(String::from).into_iter().collect())
            }
            _ => None,
        };
        Self {
            reference: reference.map(Self::short_name),
            json_type: text("type").map(String::from),
            fields: fields.map(|(name, field)| (name.clone(), Self::from_openapi(field))).collect(),
            each: each.or(open).map(|each| Box::new(Self::from_openapi(each))),
            keys,
            atomic: text("x-kubernetes-map-type") == Some("atomic"),
            default: schema
                .get("default")
                .filter(|d| {
                    d.as_str().is_some_and(|d| !d.is_empty()) || d.as_i64().is_some_and(|d| d != 0)
                })
                .cloned(),
        }
    }

    /// `#/components/schemas/io.k8s.api.core.v1.Pod` to `core.v1.Pod`.
    pub fn short_name(reference: &str) -> String {
        let start = reference.rmatch_indices('.').nth(2).map_or(0, |(dot, _)| dot + 1);
        reference[start..].to_owned()
    }

    fn referring_to(name: &str) -> Self {
        Self { reference: Some(name.to_owned()), ..Self::default() }
    }

    pub(crate) fn resolved(&self) -> &Self {
        self.reference
            .as_ref()
            .and_then(|name| Schemas::built_in().0.get(name))
            .map_or(self, Arc::as_ref)
    }

    pub(crate) fn admits(&self, value: &Value) -> bool {
        match self.json_type.as_deref() {
            _ if value.is_null() => true,
            Some("object") => value.is_object(),
            Some("array") => value.is_array(),
            Some("string") => value.is_string(),
            Some("boolean") => value.is_boolean(),
            Some("integer") => value.is_i64(),
            Some("number") => value.is_number(),
            _ => true,
        }
    }

    /// The pointer to a part of the wrong type.
    pub(crate) fn misfit(&self, value: &Value) -> Option<String> {
        let schema = self.resolved();
        let within = |key: &dyn std::fmt::Display, part: Option<&Self>, value| {
            Some(format!("/{key}{}", part.or(schema.each.as_deref())?.misfit(value)?))
        };
        match value {
            _ if !schema.admits(value) => Some(String::new()),
            Value::Bool(_) | Value::Object(_) | Value::Array(_)
                if matches!(self.reference.as_deref(), Some(QUANTITY | INT_OR_STRING)) =>
            {
                Some(String::new())
            }
            Value::Object(fields) => {
                fields.iter().find_map(|(key, value)| within(key, schema.fields.get(key), value))
            }
            Value::Array(items) => {
                items.iter().enumerate().find_map(|(index, item)| within(&index, None, item))
            }
            _ => None,
        }
    }

    /// A manifest may say `cpu: 1`, and the API server sends `"1"`.
    pub(crate) fn quote_quantities(&self, value: &mut Value) {
        let schema = self.resolved();
        let each = self.resolved().each.as_deref();
        match value {
            Value::Number(number) if self.reference.as_deref() == Some(QUANTITY) => {
                *value = number.to_string().into()
            }
            Value::Object(fields) => {
                for (key, value) in fields {
                    schema.fields.get(key).or(each).inspect(|field| field.quote_quantities(value));
                }
            }
            Value::Array(items) => items
                .iter_mut()
                .for_each(|item| _ = each.inspect(|each| each.quote_quantities(item))),
            _ => {}
        }
    }

    /// A custom resource's metadata is Kubernetes' own, whatever its schema says.
    fn with_metadata(mut self) -> Self {
        let text = Self { json_type: Some("string".into()), ..Self::default() };
        self.fields.insert("apiVersion".into(), text.clone());
        self.fields.insert("kind".into(), text);
        self.fields.insert("metadata".into(), Self::referring_to("meta.v1.ObjectMeta"));
        self
    }
}

/// Schemas by `apiVersion/kind`. The built-in ones also hold the types that these refer to.
#[derive(Debug, Default)]
pub struct Schemas(BTreeMap<String, Arc<Schema>>);

impl Schemas {
    /// Kubernetes' own kinds. A test keeps the file equal to what a real API server publishes.
    pub(crate) fn built_in() -> &'static Self {
        static BUILT_IN: LazyLock<Schemas> = LazyLock::new(|| {
            let lines = include_str!("built-in-schemas.jsonl").lines();
            let entries =
                lines.filter_map(|line| serde_json::from_str::<(String, Schema)>(line).ok());
            Schemas(entries.map(|(name, schema)| (name, Arc::new(schema))).collect())
        });
        &BUILT_IN
    }

    pub(crate) fn of_built_in(object: &Value) -> Option<&'static Schema> {
        Self::built_in()
            .0
            .get(&format!("{}/{}", object["apiVersion"].as_str()?, object["kind"].as_str()?))
            .map(Arc::as_ref)
    }

    pub fn add_definition(&mut self, definition: &Value) {
        let text =
            |pointer: &str| definition.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
        for version in definition["spec"]["versions"].as_array().into_iter().flatten() {
            let name = version["name"].as_str().unwrap_or_default();
            let schema =
                Schema::from_openapi(&version["schema"]["openAPIV3Schema"]).with_metadata();
            let key = format!("{}/{name}/{}", text("/spec/group"), text("/spec/names/kind"));
            self.0.insert(key, Arc::new(schema));
        }
    }

    /// For an unknown kind, only the metadata's lists can be merged.
    pub(crate) fn of(object: Json<'_>, sources: &[Arc<ObjectCache>]) -> Arc<Schema> {
        let text = |key: &str| object.get(key).and_then(Json::as_str).unwrap_or_default();
        let key = format!("{}/{}", text("apiVersion"), text("kind"));
        let custom =
            || sources.iter().find_map(|source| source.schemas.read().0.get(&key).cloned());
        Self::built_in().0.get(&key).cloned().or_else(custom).unwrap_or_else(|| {
            Arc::new(Schema { each: Some(Box::default()), ..Schema::default() }.with_metadata())
        })
    }
}
