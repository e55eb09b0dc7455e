//! Users' text, made safe for a header or a terminal.

/// Control characters would make the API server drop a warning, or would drive a terminal.
pub(crate) fn one_line(text: &str) -> String {
    if !text.contains(char::is_control) {
        return text.to_owned();
    }
    let parts = text.split(char::is_control).map(str::trim).filter(|part| !part.is_empty());
    parts.collect::<Vec<_>>().join(" ")
}

pub(crate) fn clipped(mut text: String, max_bytes: usize) -> String {
    if text.len() > max_bytes {
        text.truncate(text.floor_char_boundary(max_bytes.saturating_sub(3)));
        text.push_str("...");
    }
    text
}

/// `1 policy`, `2 policies`.
pub(crate) fn count(number: usize, one: &str, many: &str) -> String {
    format!("{number} {}", if number == 1 { one } else { many })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_become_spaces() {
        assert_eq!(one_line("a\r\n  b\u{1b}[0m"), "a b [0m");
    }

    #[test]
    fn clipping_keeps_characters_whole() {
        assert_eq!(clipped("ééééé".into(), 8), "éé...");
        assert_eq!(clipped("éééé".into(), 8), "éééé");
    }
}
