//! Cuts YAML at its `---` lines, as kubectl does before it parses anything.

use super::Dialect;

const BYTE_ORDER_MARK: char = '\u{feff}';
const HELM_SOURCE: &str = "# Source: ";

/// The text between two separators.
pub(super) struct Piece<'t> {
    pub(super) text: &'t str,
    /// The number of its first line in the file.
    pub(super) line: usize,
}

/// The pieces of a text whose first line has the number `line`.
pub(super) fn of(
    mut text: &str,
    mut line: usize,
    dialect: Dialect,
) -> impl Iterator<Item = Piece<'_>> {
    let mut follows_text = false;
    std::iter::from_fn(move || {
        let first_line = line;
        let mut length = 0;
        let mut separator_length = 0;
        let mut follows_directive = false;
        for next in text.split_inclusive('\n') {
            line += 1;
            let ends_directives = follows_directive && !next.starts_with("---#");
            if is_separator(next, dialect) && !ends_directives {
                separator_length = next.len();
                break;
            }
            length += next.len();
            if !matches!(next.trim_start().as_bytes(), [] | [b'#', ..]) {
                follows_directive = next.starts_with('%');
            }
        }
        // Files that were joined, as by `cat`, have a byte order mark where each began. kubectl
        // passes over one only after a separator that has ended some text.
        let mut piece = &text[..length];
        if dialect == Dialect::Usher || follows_text {
            piece = piece.strip_prefix(BYTE_ORDER_MARK).unwrap_or(piece);
        }
        follows_text = !piece.trim().is_empty();
        let is_at_end = text.is_empty();
        text = &text[length + separator_length..];
        (!is_at_end).then_some(Piece { text: piece, line: first_line })
    })
}

fn is_separator(line: &str, dialect: Dialect) -> bool {
    match (line.strip_prefix("---"), line.strip_prefix("\u{feff}---")) {
        // In a file whose lines end in CR alone, a comment that starts here is not all of the rest.
        (Some(rest), _) => {
            matches!(rest.trim().as_bytes(), [] | [b'#', ..]) && !rest.trim_end().contains('\r')
        }
        (_, Some(rest)) => dialect == Dialect::Usher && rest.trim().is_empty(),
        _ => false,
    }
}

impl<'t> Piece<'t> {
    /// The template that Helm's comment says the piece is from.
    pub(super) fn template(&self) -> Option<&'t str> {
        let mut heading = self.text.lines().take_while(|it| it.is_empty() || it.starts_with('#'));
        heading.find_map(|line| line.strip_prefix(HELM_SOURCE)).map(str::trim)
    }
}
