//! Bytes to text, however an editor or a shell saved them.

use super::SyntaxError;

pub(super) fn decode(bytes: &[u8]) -> Result<String, SyntaxError> {
    let text = match bytes {
        [0xFF, 0xFE, rest @ ..] => utf16(rest, u16::from_le_bytes)?,
        [0xFE, 0xFF, rest @ ..] => utf16(rest, u16::from_be_bytes)?,
        // Manifests start with an ASCII character, which shows the byte order without a mark.
        [1..=255, 0, ..] => utf16(bytes, u16::from_le_bytes)?,
        [0, 1..=255, ..] => utf16(bytes, u16::from_be_bytes)?,
        _ => utf8(bytes)?.to_owned(),
    };
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    // Joining saved files leaves their byte order marks at the start of a line.
    Ok(text.trim_start_matches('\u{feff}').replace("\n\u{feff}", "\n"))
}

fn utf8(bytes: &[u8]) -> Result<&str, SyntaxError> {
    str::from_utf8(bytes).map_err(|error| {
        let before = bytes.iter().take(error.valid_up_to());
        let line = 1 + before.filter(|&&byte| byte == b'\n').count();
        SyntaxError::new(line, "the text is neither UTF-8 nor UTF-16; save the file as UTF-8")
    })
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, SyntaxError> {
    let (pairs, odd) = bytes.as_chunks::<2>();
    let text: Result<String, _> = char::decode_utf16(pairs.iter().copied().map(unit)).collect();
    match text {
        Ok(text) if odd.is_empty() && !text.contains('\0') => Ok(text),
        _ => Err(SyntaxError::new(1, "the text is not valid UTF-16; save the file as UTF-8")),
    }
}
