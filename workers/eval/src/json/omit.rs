//! Leaves the items of an array out of a text before it is parsed, which is many times as fast as
//! parsing them.

use memchr::{memchr_iter, memchr2_iter, memmem};

use super::Json;

/// Arrays that nothing will read, and that may therefore be parsed as empty.
pub struct Unread<'a> {
    /// The text that opens each of them in compact JSON, such as `"items":[`.
    pub opening: &'a str,
    /// The path of each.
    pub paths: &'a [&'a [&'a str]],
}

/// A text without the items of some arrays.
pub(super) struct Shortened {
    pub(super) text: Vec<u8>,
    /// The offset in `text` of each shortened array's key.
    pub(super) key_offsets: Vec<usize>,
}

impl Unread<'_> {
    /// The text without the items of the first arrays that open so, wherever they are. Only parsing
    /// tells whether they are the right ones: see [`Self::are_at`].
    pub(super) fn shorten(&self, whole: &[u8], spare_bytes: usize) -> Shortened {
        let finder = memmem::Finder::new(self.opening);
        let mut text = Vec::with_capacity(whole.len() + spare_bytes);
        let mut key_offsets = Vec::new();
        let mut rest = whole;
        while key_offsets.len() < self.paths.len()
            && let Some(start) = finder.find(rest)
            && let (before, array) = rest.split_at(start + self.opening.len() - 1)
            && let Some(end) = closing_bracket(array)
        {
            key_offsets.push(text.len() + start + 1);
            text.extend_from_slice(before);
            text.push(b'[');
            rest = array.split_at(end).1;
        }
        text.extend_from_slice(rest);
        Shortened { text, key_offsets }
    }

    /// Whether each of these keys, given by its address in the parsed text, is one of the paths'.
    pub(super) fn are_at(&self, root: Json<'_>, mut keys: impl Iterator<Item = usize>) -> bool {
        let address_of = |path: &[&str]| {
            let (last, parents) = path.split_last()?;
            let (key, _) = root.at(parents).entries().find(|(key, _)| key == last)?;
            Some(key.as_ptr().addr())
        };
        keys.all(|key| self.paths.iter().any(|path| address_of(path) == Some(key)))
    }
}

/// The offset of the bracket that closes the array at the start of `text`.
fn closing_bracket(text: &[u8]) -> Option<usize> {
    let mut depth = 0_usize;
    let mut is_quoted = false;
    let mut last_bracket = 0;
    for at in memchr2_iter(b'[', b']', text) {
        is_quoted ^= has_odd_quotes(text.get(last_bracket..at)?);
        last_bracket = at;
        match text.get(at)? {
            _ if is_quoted => {}
            b'[' => depth += 1,
            _ if depth == 1 => return Some(at),
            _ => depth = depth.checked_sub(1)?,
        }
    }
    None
}

/// Whether an odd number of its quotes begin or end a string.
fn has_odd_quotes(text: &[u8]) -> bool {
    let mut quotes = memchr_iter(b'"', text).count();
    let mut escaped_at = None;
    for at in memchr_iter(b'\\', text) {
        if escaped_at != Some(at) {
            escaped_at = Some(at + 1);
            quotes -= usize::from(text.get(at + 1) == Some(&b'"'));
        }
    }
    quotes % 2 == 1
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::{super::Document, Unread};

    const UNREAD: Unread = Unread { opening: r#""x":["#, paths: &[&["a", "x"], &["b", "x"]] };

    fn parse(text: &str) -> Value {
        Document::parse_without(text.as_bytes(), &UNREAD).unwrap().root().to_value()
    }

    #[test]
    fn only_the_arrays_at_the_paths_are_emptied() {
        let text = r#"{"a":{"x":[1,[2],"]\"["],"y":3},"b":{"x":[{"k":"["}]},"c":{"x":[4]}}"#;
        assert_eq!(parse(text), json!({"a": {"x": [], "y": 3}, "b": {"x": []}, "c": {"x": [4]}}));
        for elsewhere in [
            r#"{"c":{"x":[1]},"a":{"x":[]}}"#,
            r#"{"a":{"\"x":[1],"x":[]}}"#,
            r#"{"a":{"x":[1]},"a":{"x":[2]},"b":{"x":[3]}}"#,
        ] {
            assert_eq!(parse(elsewhere), serde_json::from_str::<Value>(elsewhere).unwrap());
        }
    }

    #[test]
    fn an_error_is_that_of_the_whole_text() {
        for text in [r#"{"a":{"x":[1,2,3]},?}"#, r#"{"a":{"x":[1,2"#] {
            let error = Document::parse_without(text.as_bytes(), &UNREAD).unwrap_err();
            assert_eq!(error, Document::parse(text.as_bytes()).unwrap_err());
        }
    }

    fn random_value(random: &mut fastrand::Rng, depth: usize) -> Value {
        const PIECES: [&str; 9] = ["[", "]", "\"", "\\", "x", "\"x\":[", ",", "}", "\n"];
        let text = |random: &mut fastrand::Rng| {
            String::from_iter((0..random.usize(..4)).map(|_| PIECES[random.usize(..PIECES.len())]))
        };
        let size = if depth == 0 { 0 } else { random.usize(..4) };
        match random.u8(..3) {
            0 => text(random).into(),
            1 => (0..size).map(|_| random_value(random, depth - 1)).collect(),
            _ => (0..size).map(|_| (text(random), random_value(random, depth - 1))).collect(),
        }
    }

    #[test]
    fn no_content_changes_what_stands_around_it() {
        let mut random = fastrand::Rng::with_seed(7);
        let mut emptied = 0;
        for _ in 0..5000 {
            let [before, item, after] = [(); 3].map(|()| random_value(&mut random, 3));
            let mut whole = json!({"0": before, "a": {"x": [item], "y": after}});
            let parsed = parse(&whole.to_string());
            if parsed != whole {
                emptied += 1;
                whole["a"]["x"] = json!([]);
            }
            assert_eq!(parsed, whole);
        }
        assert!(emptied > 4500, "{emptied}");
    }
}
