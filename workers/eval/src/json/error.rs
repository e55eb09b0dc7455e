//! Why a text was refused, in words that never repeat any of it.

use super::MAX_DEPTH;

/// The reason why a text is not an acceptable JSON document, and the offset of the problem.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{cause} at byte {offset}")]
pub struct JsonError {
    cause: ErrorKind,
    offset: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum ErrorKind {
    #[error("empty input: expected JSON")]
    Empty,
    #[error("truncated JSON")]
    Truncated,
    #[error("not JSON")]
    NotJson,
    #[error("too deep: JSON nests more than {MAX_DEPTH} levels")]
    TooDeep,
    #[error("too many values: JSON has more than {0}")]
    TooManyValues(usize),
}

impl JsonError {
    pub(super) fn new(cause: ErrorKind, offset: usize) -> Self {
        JsonError { cause, offset }
    }
}

/// Checks the limits on depth and on the number of values, without allocating.
pub(super) fn check_limits(bytes: &[u8], max_values: usize) -> Result<(), JsonError> {
    let mut depth = 0_usize;
    let mut values = 0_usize;
    let mut quoted = false;
    let mut escaped = false;
    for (offset, byte) in bytes.iter().enumerate() {
        match byte {
            _ if escaped => escaped = false,
            b'"' => quoted = !quoted,
            _ if quoted => escaped = *byte == b'\\',
            b'[' | b'{' => {
                depth += 1;
                values += 1;
            }
            b']' | b'}' => depth = depth.saturating_sub(1),
            b',' | b':' => values += 1,
            _ => {}
        }
        if depth > MAX_DEPTH {
            return Err(JsonError::new(ErrorKind::TooDeep, offset));
        }
        if values > max_values {
            return Err(JsonError::new(ErrorKind::TooManyValues(max_values), offset));
        }
    }
    Ok(())
}

/// The error for a text that failed to parse. The fast parser tells little about a failure, so a
/// slower parser reads the text again.
pub(super) fn diagnose(bytes: &[u8], stopped_at: usize, max_values: usize) -> JsonError {
    if bytes.trim_ascii().is_empty() {
        return JsonError::new(ErrorKind::Empty, 0);
    }
    if let Err(limit) = check_limits(bytes, max_values) {
        return limit;
    }
    match serde_json::from_slice::<serde::de::IgnoredAny>(bytes) {
        Err(error) if error.is_eof() => JsonError::new(ErrorKind::Truncated, bytes.len()),
        Err(error) => {
            let lines = bytes.split_inclusive(|byte| *byte == b'\n');
            let before: usize = lines.take(error.line().saturating_sub(1)).map(<[u8]>::len).sum();
            JsonError::new(ErrorKind::NotJson, before + error.column().saturating_sub(1))
        }
        Ok(_) => {
            let bad_utf8 = str::from_utf8(bytes).err().map(|error| error.valid_up_to());
            JsonError::new(ErrorKind::NotJson, bad_utf8.unwrap_or(stopped_at))
        }
    }
}
