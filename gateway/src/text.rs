//! Users' text, made safe for a header or a terminal.

/// The text without control characters. Control characters would make the API server drop a
/// warning, or would drive a terminal.
pub(crate) fn one_line(text: &str) -> String {
    if !text.contains(is_control) {
        return text.to_owned();
    }
    let parts = text.split(is_control).map(str::trim).filter(|part| !part.is_empty());
    parts.collect::<Vec<_>>().join(" ")
}

/// Whether it is a control character, one of Unicode's line breaks, or reverses the direction of
/// the text that follows.
fn is_control(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// A message whose further lines are all indented, so that none can pass for another message.
pub(crate) fn paragraph(text: &str) -> String {
    text.split("\n  ").map(one_line).collect::<Vec<_>>().join("\n  ")
}

pub(crate) fn clipped(mut text: String, max_bytes: usize) -> String {
    if text.len() > max_bytes {
        text.truncate(text.floor_char_boundary(max_bytes.saturating_sub(3)));
        text.push_str("...");
    }
    text
}

/// A violation's message, with the name by which an exception can lift its validation.
pub(crate) fn with_validation(message: &str, validation: Option<&str>) -> String {
    validation.map_or_else(|| message.to_owned(), |name| format!("{message} [{name}]"))
}

/// A number with its noun: `1 policy`, `2 policies`.
pub(crate) fn count(number: usize, one: &str, many: &str) -> String {
    format!("{number} {}", if number == 1 { one } else { many })
}

/// A further part of a summary, such as `, 2 skipped`. It is empty for none.
pub(crate) fn unless_none(number: usize, what: &str) -> String {
    if number == 0 { String::new() } else { format!(", {number} {what}") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_become_spaces() {
        assert_eq!(one_line("a\r\n  b\u{1b}[0m"), "a b [0m");
        assert_eq!(one_line("a\u{2028}b\u{202e}c\u{85}d"), "a b c d");
        assert_eq!(paragraph("a\nerror: b\n  c"), "a error: b\n  c");
    }

    #[test]
    fn clipping_keeps_characters_whole() {
        assert_eq!(clipped("ééééé".into(), 8), "éé...");
        assert_eq!(clipped("éééé".into(), 8), "éééé");
    }
}
