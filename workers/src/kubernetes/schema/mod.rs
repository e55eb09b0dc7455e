//! What Usher needs to know of a kind: its fields, how each is decoded, and how each is merged.

mod kinds;
mod openapi;
mod shape;

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock},
};

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use usher_cel::{Shape, json::Json};

pub use self::{kinds::Schemas, openapi::go_type_name};

pub(crate) const QUANTITY: &str = "api.resource.Quantity";
pub(crate) const INT_OR_STRING: &str = "util.intstr.IntOrString";

/// One step of a path into a JSON value.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Segment<'a> {
    Key(&'a str),
    Index(usize),
}

/// An OpenAPI schema without its validation rules and descriptions.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Schema {
    /// The name of the type that stands in for this one.
    #[serde(rename = "ref", skip_serializing_if = "Option::is_none")]
    pub reference: Option<String>,
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub json_type: Option<String>,
    /// `byte` or `int32`. No other format matters to decoding.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) format: Option<String>,
    // Boxed, since a map has room for eleven entries however few it holds.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub fields: BTreeMap<String, Box<Schema>>,
    /// The items of a list, or the values under a map's other keys.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub each: Option<Box<Schema>>,
    /// The fields that identify an item of a list that can be merged; none for a set.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) keys: Option<Vec<String>>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) atomic: bool,
    /// What the field is when it is absent, which may be null.
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "even_if_null")]
    pub default: Option<Value>,
    /// Whether `""`, 0, `false` and an empty list or map count as absent.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub drops_zero: bool,
    /// Whether null is a value, and does not count as absent.
    #[serde(skip)]
    pub(crate) is_nullable: bool,
    /// The type that `reference` names. `None` for a type inside itself, which is left unread.
    #[serde(skip)]
    target: Option<Arc<Schema>>,
    /// The name of one of Kubernetes' own types, such as `core.v1.Pod`.
    #[serde(skip)]
    pub(crate) go_type: Option<String>,
    #[serde(skip)]
    shape: OnceLock<Arc<Shape>>,
}

fn even_if_null<'de, D: Deserializer<'de>>(given: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(given).map(Some)
}

impl Schema {
    pub(crate) fn resolved(&self) -> &Self {
        self.target.as_deref().unwrap_or(self)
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

    /// Whether an object can have no fields but those that are declared.
    pub(crate) fn is_closed(&self) -> bool {
        // Kubernetes' own types without fields, such as RawExtension, hold anything.
        self.json_type.as_deref() == Some("object")
            && self.each.is_none()
            && !(self.fields.is_empty() && self.go_type.is_some())
    }

    /// The schema of a kind that nothing describes. Only its metadata is known.
    pub(crate) fn unknown() -> Arc<Self> {
        static UNKNOWN: OnceLock<Arc<Schema>> = OnceLock::new();
        let open = || Self { each: Some(Box::default()), ..Self::default() };
        UNKNOWN.get_or_init(|| Arc::new(open().with_metadata())).clone()
    }

    /// A custom resource's metadata is Kubernetes' own, whatever its schema says.
    fn with_metadata(mut self) -> Self {
        let text = Self { json_type: Some("string".into()), ..Self::default() };
        let target = Schemas::built_in().named("meta.v1.ObjectMeta").cloned();
        self.fields.insert("apiVersion".into(), text.clone().into());
        self.fields.insert("kind".into(), text.into());
        self.fields.insert("metadata".into(), Self { target, ..Self::default() }.into());
        self
    }
}
