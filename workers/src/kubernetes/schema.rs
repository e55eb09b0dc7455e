//! What merging needs to know of a kind: its fields, and how each list and map is combined.

use std::{
    collections::BTreeMap,
    sync::{Arc, LazyLock},
};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use usher_cel::json::Json;

use crate::runtime::{Context, Interrupted};

const QUANTITY: &str = "api.resource.Quantity";
const INT_OR_STRING: &str = "util.intstr.IntOrString";
/// The work of checking one value, in the units of [`Context::charge`].
const WORK_PER_VALUE: usize = 16;

/// One step of a path into a JSON value.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Segment<'a> {
    Key(&'a str),
    Index(usize),
}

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
    /// The fields that identify an item of a list that can be merged; none for a set.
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

    /// A schema's name without its prefix: `core.v1.Pod` for
    /// `#/components/schemas/io.k8s.api.core.v1.Pod`.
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

    /// The schema of the part at `path`. `None` if nothing is known of it.
    pub(crate) fn at(&self, path: &[Segment<'_>]) -> Option<&Self> {
        path.iter().try_fold(self, |schema, segment| {
            let schema = schema.resolved();
            let field =
                if let Segment::Key(key) = segment { schema.fields.get(*key) } else { None };
            field.or(schema.each.as_deref())
        })
    }

    /// Whether a value has this schema's JSON type, whatever is inside it.
    pub(crate) fn admits(&self, value: Json<'_>) -> bool {
        match self.json_type.as_deref() {
            _ if value.is_null() => true,
            Some("object") => value.is_object(),
            Some("array") => value.is_array(),
            Some("string") => value.as_str().is_some(),
            Some("boolean") => value.as_bool().is_some(),
            Some("integer") => value.as_i64().is_some(),
            Some("number") => value.as_f64().is_some(),
            _ => true,
        }
    }

    /// The pointer to a part of `value` that has the wrong type.
    pub(crate) fn misfit(
        &self,
        value: Json<'_>,
        context: &Context<'_>,
    ) -> Result<Option<String>, Interrupted> {
        context.charge(WORK_PER_VALUE)?;
        let is_text_or_number =
            value.is_null() || value.as_str().is_some() || value.as_f64().is_some();
        let wants_text_or_number =
            matches!(self.reference.as_deref(), Some(QUANTITY | INT_OR_STRING));
        let schema = self.resolved();
        if !schema.admits(value) || (wants_text_or_number && !is_text_or_number) {
            return Ok(Some(String::new()));
        }
        let fields = value.entries().map(|(key, part)| (Segment::Key(key), part));
        let items = value.items().enumerate().map(|(index, part)| (Segment::Index(index), part));
        for (segment, part) in fields.chain(items) {
            let Some(part_schema) = schema.at(&[segment]) else { continue };
            if let Some(place) = part_schema.misfit(part, context)? {
                return Ok(Some(match segment {
                    Segment::Key(key) => format!("/{key}{place}"),
                    Segment::Index(index) => format!("/{index}{place}"),
                }));
            }
        }
        Ok(None)
    }

    /// The schema of a kind that nothing describes. Only the lists in its metadata can be merged.
    pub(crate) fn unknown() -> Arc<Self> {
        Arc::new(Self { each: Some(Box::default()), ..Self::default() }.with_metadata())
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

    /// The schema of an object of one of Kubernetes' own kinds.
    pub(crate) fn of_built_in(object: Json<'_>) -> Option<&'static Schema> {
        Self::built_in().of(object).map(Arc::as_ref)
    }

    pub(crate) fn of(&self, object: Json<'_>) -> Option<&Arc<Schema>> {
        self.of_kind(object.get("apiVersion")?.as_str()?, object.get("kind")?.as_str()?)
    }

    pub(crate) fn of_kind(&self, api_version: &str, kind: &str) -> Option<&Arc<Schema>> {
        self.0.get(&[api_version, kind].join("/"))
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
}
