//! Why an expression was refused, on one line.

/// The longest message. There is a limit because a message may quote a name or a token of any
/// length.
const MAX_MESSAGE_CHARS: usize = 400;

/// An expression's syntax or type error, with its line and column.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{line}:{column}: {message}")]
pub struct CompileError {
    line: usize,
    column: usize,
    message: String,
    is_unsupported: bool,
}

impl CompileError {
    pub(super) fn new(line: usize, column: usize, message: &str) -> CompileError {
        let one_line = message.chars().map(|c| if c.is_control() { ' ' } else { c });
        let message = one_line.take(MAX_MESSAGE_CHARS).collect();
        CompileError { line: line.max(1), column: column.max(1), message, is_unsupported: false }
    }

    pub(super) fn unsupported_if(self, is_unsupported: bool) -> CompileError {
        CompileError { is_unsupported, ..self }
    }

    /// Whether the expression is right in its dialect, and calls something that Usher does not have.
    pub fn is_unsupported(&self) -> bool {
        self.is_unsupported
    }

    pub(super) fn message(&self) -> &str {
        &self.message
    }

    pub(super) fn at_byte(source: &str, offset: usize, message: &str) -> CompileError {
        let before = source.get(..source.floor_char_boundary(offset)).unwrap_or_default();
        let column = before.chars().rev().take_while(|c| *c != '\n').count() + 1;
        CompileError::new(before.matches('\n').count() + 1, column, message)
    }
}

/// A "did you mean" ending for a message about `unknown`. It is empty unless a name in `known` is
/// close.
pub(super) fn suggestion<'k>(unknown: &str, known: impl IntoIterator<Item = &'k str>) -> String {
    let others = known.into_iter().filter(|name| *name != unknown);
    let unknown = unknown.to_lowercase();
    let nearest = others
        .filter(|name| name.len().abs_diff(unknown.len()) <= 3)
        .map(|name| (strsim::osa_distance(&unknown, &name.to_lowercase()), name))
        .filter(|(distance, _)| *distance <= (unknown.len() / 3).clamp(1, 3))
        .min();
    nearest.map(|(_, name)| format!("; did you mean '{name}'?")).unwrap_or_default()
}
