//! Bytes to text.

use std::borrow::Cow;

use super::SyntaxError;

/// The text of a file in UTF-8, or in the encoding that its byte order mark names.
pub(super) fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, SyntaxError> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    // UTF-16 without a mark is well-formed UTF-8 that is full of NULs.
    let is_wrong = |c: char| c == '\0' || (is_malformed && c == char::REPLACEMENT_CHARACTER);
    match text.find(is_wrong) {
        None => Ok(text),
        Some(at) => Err(SyntaxError::new(
            1 + text[..at].matches('\n').count(),
            "the text is neither UTF-8 nor UTF-16 with a byte order mark; save the file as UTF-8",
        )),
    }
}
