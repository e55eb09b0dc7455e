//! The places where kubectl's YAML 1.1 and the parser's YAML 1.2 read the same text differently.
//!
//! A character that is plain text only to kubectl is swapped for a stand-in before parsing, and
//! swapped back in each scalar. What cannot be made to agree is refused.

use std::borrow::Cow;

use super::{Dialect, SyntaxError, pieces::Piece};

/// Two of Unicode's noncharacters, which are set aside for such use.
const DASH: char = '\u{afffe}';
const COLON: char = '\u{affff}';
const ESCAPED_STAND_IN: &str = "\\U000AFFF";
const NEXT_LINE: char = '\u{85}';
const SEPARATORS: [char; 2] = ['\u{2028}', '\u{2029}'];

/// The characters to give the parser.
pub(super) fn respelt(text: &str, dialect: Dialect) -> impl Iterator<Item = char> {
    let is_after = |at: usize, any_of: &[u8]| at > 0 && any_of.contains(&text.as_bytes()[at - 1]);
    let ends_item = |at: usize| matches!(text.as_bytes().get(at + 1), Some(b',' | b']' | b'}'));
    let is_for_kubectl = dialect == Dialect::Kubectl;
    text.char_indices().filter_map(move |(at, c)| match c {
        // `[tar, -xf, -]`
        '-' if ends_item(at) && is_after(at, b"[{, \t\r\n") => Some(DASH),
        // `[http:, https:]`
        ':' if is_for_kubectl && ends_item(at) && !is_after(at, b"[]{},'\" \t\r\n") => Some(COLON),
        NEXT_LINE if is_for_kubectl => Some('\n'),
        '\u{feff}' if !is_for_kubectl && is_after(at, b"\n") => None,
        _ => Some(c),
    })
}

/// A scalar as it was written.
pub(super) fn restored(scalar: Cow<'_, str>) -> Cow<'_, str> {
    if scalar.is_ascii() {
        return scalar;
    }
    scalar.replace(DASH, "-").replace(COLON, ":").into()
}

/// The line and paragraph separators of one piece. kubectl takes them for line breaks, which makes
/// no difference only between two words in quotes.
pub(super) struct Separators {
    /// The index among the characters, and the line, of each that is not known to be in quotes. The
    /// last comes first.
    unquoted: Vec<(usize, usize)>,
}

impl Separators {
    /// Also refuses a piece that has a stand-in of its own, or a byte order mark that kubectl misreads.
    pub(super) fn of(piece: &Piece<'_>, dialect: Dialect) -> Result<Self, SyntaxError> {
        let text = piece.text;
        let line_at = |byte: usize| piece.line + text[..byte].matches('\n').count();
        let is_escaped_stand_in = |at: &usize| {
            let escape = text.get(*at..at + ESCAPED_STAND_IN.len());
            escape.is_some_and(|escape| escape.eq_ignore_ascii_case(ESCAPED_STAND_IN))
        };
        let escaped = text.match_indices("\\U").map(|(at, _)| at).find(is_escaped_stand_in);
        let raw = || if text.is_ascii() { None } else { text.find([DASH, COLON]) };
        if let Some(at) = escaped.or_else(raw) {
            return Err(SyntaxError::new(line_at(at), "U+AFFFE and U+AFFFF are not characters"));
        }
        let mut unquoted = Vec::new();
        let mut line = piece.line;
        let searched = if dialect == Dialect::Usher || text.is_ascii() { "" } else { text };
        for (index, (at, c)) in searched.char_indices().enumerate() {
            line += usize::from(c == '\n');
            if c == '\u{feff}' && (at == 0 || text[..at].ends_with(['\n', '\r', NEXT_LINE])) {
                let cause = "kubectl takes the byte order mark here for text; save the parts of this file without one";
                return Err(SyntaxError::new(line, cause));
            } else if SEPARATORS.contains(&c) {
                let is_apart = |next: char| next.is_whitespace() || "\\-.".contains(next);
                if text[..at].ends_with(|c: char| c.is_whitespace() || c == '\\')
                    || text[at + c.len_utf8()..].starts_with(is_apart)
                {
                    return Err(misread_separator(line));
                }
                unquoted.push((index, line));
            }
        }
        unquoted.reverse();
        Ok(Self { unquoted })
    }

    /// Takes note of a quoted scalar between these indexes. Scalars come in order.
    pub(super) fn quoted(&mut self, start: usize, end: usize) {
        while self.unquoted.pop_if(|(index, _)| (start..end).contains(index)).is_some() {}
    }

    /// Fails if one was outside quotes, once the whole piece is read.
    pub(super) fn finish(&self) -> Result<(), SyntaxError> {
        self.unquoted.last().map_or(Ok(()), |(_, line)| Err(misread_separator(*line)))
    }
}

fn misread_separator(line: usize) -> SyntaxError {
    SyntaxError::new(
        line,
        "kubectl takes the invisible U+2028 or U+2029 here for a line break; remove it, or write \\u2028 in double quotes",
    )
}

/// Refuses a plain scalar between `[]` or `{}` whose start kubectl takes for punctuation.
pub(super) fn check_flow_scalar(text: &str, has_tag: bool, line: usize) -> Result<(), SyntaxError> {
    if text.starts_with(['?', ':']) || (has_tag && text.is_empty()) {
        let cause = format!("kubectl does not read {text:?} as text here; put it in quotes");
        return Err(SyntaxError::new(line, cause));
    }
    Ok(())
}

/// Refuses an anchor whose name kubectl would end sooner.
pub(super) fn check_anchor(name: &str, line: usize) -> Result<(), SyntaxError> {
    if name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)) {
        return Ok(());
    }
    let cause = format!("kubectl takes only letters, digits, - and _ in the anchor {name:?}");
    Err(SyntaxError::new(line, cause))
}
