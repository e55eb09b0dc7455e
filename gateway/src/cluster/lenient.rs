//! The API server stores objects nested deeper than we can read. One such object must not stop a
//! whole list or watch, so it is read as its metadata alone.

use serde::{Deserialize, Deserializer};
use serde_json::{Value, json, value::RawValue};
use usher_cel::json::Document;

#[derive(Clone)]
pub(super) struct Object(pub(super) Value);

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Outline {
    api_version: String,
    kind: String,
    metadata: Metadata,
    items: Vec<Box<RawValue>>,
}

#[derive(Default, Deserialize, serde::Serialize)]
#[serde(rename_all = "camelCase", default)]
struct Metadata {
    name: String,
    namespace: String,
    uid: String,
    resource_version: String,
    generation: i64,
    r#continue: String,
}

/// An object or a list. Null if it is not JSON at all.
pub(super) fn parse(json: &[u8]) -> Value {
    read(json, |item| read(item, |_| Value::Null))
}

fn read(json: &[u8], item: fn(&[u8]) -> Value) -> Value {
    let outline = |Outline { api_version, kind, metadata, items }| {
        let items: Value = items.iter().map(|raw| item(raw.get().as_bytes())).collect();
        json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "items": items})
    };
    // serde_json stops at 128 levels. Whatever admission can read must be counted too.
    let deeper = || Document::parse(json).ok().map(|document| document.root().to_value());
    serde_json::from_slice(json)
        .ok()
        .or_else(deeper)
        .or_else(|| serde_json::from_slice(json).ok().map(outline))
        .unwrap_or_default()
}

impl<'de> Deserialize<'de> for Object {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Box::<RawValue>::deserialize(from).map(|raw| Self(parse(raw.get().as_bytes())))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_over_deep_item_leaves_the_rest_of_its_list_whole() {
        let deep = "[".repeat(9000) + &"]".repeat(9000);
        let list = super::parse(format!(r#"{{"items": [{{"metadata": {{"name": "deep"}}, "spec": {deep}}}, {{"spec": 1}}]}}"#).as_bytes());
        assert_eq!(
            (&list["items"][0]["metadata"]["name"], &list["items"][1]["spec"]),
            (&"deep".into(), &1.into())
        );
    }
}
