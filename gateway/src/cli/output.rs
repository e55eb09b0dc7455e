//! Standard output, coloured only on a terminal.

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};

use crate::text::paragraph;

pub(super) const RED: Style = AnsiColor::Red.on_default().bold();
pub(super) const YELLOW: Style = AnsiColor::Yellow.on_default().bold();
pub(super) const GREEN: Style = AnsiColor::Green.on_default().bold();
pub(super) const CYAN: Style = AnsiColor::Cyan.on_default();

/// A reader that has left, such as `head`, does not change the exit status.
pub(super) fn print(text: &str) -> io::Result<()> {
    match anstream::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error),
        _ => Ok(()),
    }
}

/// Tells the user something beside the command's result, on standard error.
pub(super) fn note(text: impl std::fmt::Display) {
    _ = writeln!(anstream::stderr(), "note: {}", paragraph(&text.to_string()));
}
