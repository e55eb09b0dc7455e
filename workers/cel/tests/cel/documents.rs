//! Parsing and reading JSON.

use serde_json::json;
use usher_cel::json::Document;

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
