//! The API server stores objects nested deeper than we can read. One such object must not stop a
//! whole list or watch, so it is read as its metadata alone.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use usher_cel::json::Document;

#[derive(Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
struct Outline {
    api_version: String,
    kind: String,
    metadata: Metadata,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
struct Metadata {
    name: String,
    namespace: String,
    uid: String,
    resource_version: String,
    generation: i64,
}

/// One object. Null if it is not JSON at all.
pub(super) fn parse(json: &[u8]) -> Value {
    // With the parser of reviews, since whatever admission can read must be counted too.
    match Document::parse(json) {
        Ok(document) => document.root().to_value(),
        Err(_) => {
            serde_json::from_slice(json).map_or(Value::Null, |outline: Outline| json!(outline))
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::api::pager::Page;

    #[test]
    fn an_over_deep_item_leaves_the_rest_of_its_list_whole() {
        let deep = "[".repeat(9000) + &"]".repeat(9000);
        let list = format!(
            r#"{{"items": [{{"metadata": {{"name": "deep"}}, "spec": {deep}}}, {{"spec": 1}}]}}"#
        );
        let items: Vec<_> = serde_json::from_str::<Page>(&list).unwrap().into_objects().collect();
        assert_eq!((&items[0]["metadata"]["name"], &items[1]["spec"]), (&"deep".into(), &1.into()));
    }
}
