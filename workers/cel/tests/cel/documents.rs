//! Parsing, reading, building and revising JSON.

use std::{convert::Infallible, sync::Arc};

use serde_json::json;
use usher_cel::{
    Arena, Evaluation, Expect, Value,
    json::{Document, ExportError},
};

use crate::support::{BUDGET, document, scope, with_object};

fn refusal(text: impl AsRef<[u8]>) -> String {
    Document::parse(text.as_ref()).unwrap_err().to_string()
}

#[test]
fn a_refusal_gives_a_cause_and_an_offset_and_none_of_the_text() {
    assert_eq!(refusal(" "), "empty input: expected JSON at byte 0");
    assert_eq!(refusal(r#"{"secret": "#), "truncated JSON at byte 11");
    assert_eq!(refusal(r#"{"a": secret}"#), "not JSON at byte 6");
    assert_eq!(refusal("{} {}"), "not JSON at byte 3");
    assert_eq!(refusal(b"\"\xff\""), "not JSON at byte 1");
}

#[test]
fn depth_and_size_are_limited() {
    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
    assert!(Document::parse(nested(256).as_bytes()).is_ok());
    for depth in [258, 100_000] {
        assert_eq!(refusal(nested(depth)), "too deep: JSON nests more than 256 levels at byte 256");
    }
    assert!(refusal(format!("[{}0]", "0,".repeat(2_000_000))).starts_with("too many values"));
}

#[test]
fn the_last_of_two_equal_keys_wins_in_objects_of_any_size() {
    for others in [0, 31, 100] {
        let filler: String = (0..others).map(|n| format!(r#""k{n}": {n},"#)).collect();
        let document =
            Document::parse(format!(r#"{{"a": 1, {filler} "a": 2}}"#).as_bytes()).unwrap();
        let root = document.root();
        assert_eq!(root.at(&["a"]).as_i64(), Some(2));
        assert_eq!(root.entries().count(), others + 1);
        assert!(root.entries().all(|(key, value)| root.get(key) == Some(value)));
    }
}

#[test]
fn only_whole_numbers_that_fit_are_integers() {
    let document = Document::parse(b"[1, 1.0, 9223372036854775808, 1e30]").unwrap();
    let integers: Vec<_> = document.root().items().map(|item| item.as_i64()).collect();
    assert_eq!(integers, [Some(1), None, None, None]);
}

#[test]
fn a_path_that_leads_nowhere_is_null() {
    let document = Document::from_value(&json!({"a": {"b": "é\n"}})).unwrap();
    assert_eq!(document.root().at(&["a", "b"]).as_str(), Some("é\n"));
    assert!(document.root().at(&["a", "b", "c"]).is_null());
}

/// A revision of `parent` in which the top-level field `name` is `text`.
fn renamed(parent: &Arc<Document>, text: &str) -> Arc<Document> {
    let revision = parent.revise(|root, builder| {
        let mut fields: Vec<_> = root.entries().collect();
        fields.push(("name", builder.string(text)));
        Ok::<_, Infallible>(builder.object(&fields))
    });
    Arc::new(revision.unwrap())
}

fn copy(value: Value<'_>) -> Result<serde_json::Value, ExportError> {
    let copy = Document::build(|builder| {
        builder.copy::<ExportError>(value, usher_cel::json::NullFrom::Null, &|_| Ok(()))
    })?;
    Ok(copy.root().to_value())
}

fn copy_result_of(source: &str, object: &Document) -> Result<serde_json::Value, ExportError> {
    let scope = scope();
    let program = scope.compile(source, Expect::Any).unwrap();
    let arena = Arena::default();
    let inputs = with_object(object);
    copy(Evaluation::new(&arena, &scope, &inputs, BUDGET, &|| false).eval(&program).unwrap())
}

#[test]
fn a_revision_shares_the_parts_that_did_not_change() {
    let original = json!({"name": "a", "spec": {"ports": [80]}});
    let parent = Arc::new(document(&original));
    let revision = renamed(&parent, "b");
    let spec = revision.root().at(&["spec"]);
    assert!(spec.is_shared_with(parent.root().at(&["spec"])));
    assert!(!revision.root().is_shared_with(parent.root()));

    let twin = document(&original);
    assert_eq!(spec, twin.root().at(&["spec"]));
    assert!(!spec.is_shared_with(twin.root().at(&["spec"])));
}

#[test]
fn a_revision_leaves_its_parent_unchanged_and_outlives_it() {
    let original = json!({"name": "a", "spec": {"ports": [80]}});
    let parent = Arc::new(document(&original));
    let revision = renamed(&parent, "b");
    assert_eq!(parent.root().to_value(), original);
    drop(parent);
    assert_eq!(revision.root().to_value(), json!({"name": "b", "spec": {"ports": [80]}}));
}

#[test]
fn many_revisions_or_large_revisions_are_worth_flattening() {
    let original = Arc::new(document(&json!({"name": "a"})));
    let mut latest = Arc::clone(&original);
    for _ in 0..256 {
        latest = renamed(&latest, "b");
        assert!(!latest.is_worth_flattening());
    }
    assert!(renamed(&latest, "b").is_worth_flattening());
    assert!(renamed(&original, &"b".repeat(5 << 20)).is_worth_flattening());
}

#[test]
fn a_copy_may_nest_as_deep_as_a_parsed_document_and_no_deeper() {
    let deepest = Document::parse(("[".repeat(256) + &"]".repeat(256)).as_bytes()).unwrap();
    assert!(copy_result_of("object", &deepest).is_ok());
    assert_eq!(copy_result_of("[object]", &deepest), Err(ExportError::TooDeep));
}

#[test]
fn a_copy_refuses_keys_that_are_not_strings() {
    let refused = copy_result_of("{'a': {1: 'b'}}", &document(&json!({})));
    assert_eq!(refused.unwrap_err().to_string(), "a JSON key must be a string, not int");
}

#[test]
fn a_copy_turns_a_uint_into_a_double_only_if_no_int_holds_it() {
    let copied = copy_result_of("[1u, 9223372036854775808u]", &document(&json!({})));
    assert_eq!(copied, Ok(json!([1, 2_f64.powi(63)])));
}
