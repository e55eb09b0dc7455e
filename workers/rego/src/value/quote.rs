//! Quoting a string as Go's `strconv.Quote` does, which is how OPA prints one.

use std::sync::LazyLock;

use regex_syntax::hir::{Class, ClassUnicodeRange, HirKind};

use super::{Halt, Text};

/// Unicode's letters, marks, numbers, punctuation and symbols.
static PRINTABLE: LazyLock<Vec<ClassUnicodeRange>> = LazyLock::new(|| {
    match regex_syntax::parse(r"[\pL\pM\pN\pP\pS]").map(|class| class.into_kind()) {
        Ok(HirKind::Class(Class::Unicode(class))) => class.ranges().to_vec(),
        _ => Vec::new(),
    }
});

/// Go's `unicode.IsPrint`.
pub(crate) fn is_printable(c: char) -> bool {
    if c.is_ascii() {
        return matches!(c, ' '..='~');
    }
    let next = PRINTABLE.partition_point(|range| range.end() < c);
    PRINTABLE.get(next).is_some_and(|range| range.start() <= c)
}

impl Text<'_, '_, '_> {
    /// Appends `text` between two of `quote`, with escapes for whatever is not printable.
    pub(crate) fn quote(&mut self, text: &str, quote: char, only_ascii: bool) -> Result<(), Halt> {
        self.reserve(text.len() + 2)?;
        self.push_char(quote)?;
        let is_plain = |byte| matches!(byte, b' '..=b'~') && byte != b'\\' && byte != quote as u8;
        self.meter.work(text.len() / 4)?;
        if text.bytes().all(is_plain) {
            self.push(text)?;
        } else {
            text.chars().try_for_each(|c| self.escape(c, quote, only_ascii))?;
        }
        self.push_char(quote)
    }

    fn escape(&mut self, c: char, quote: char, only_ascii: bool) -> Result<(), Halt> {
        self.meter.work(2)?;
        let code = u32::from(c);
        match c {
            _ if c == quote || c == '\\' => write!(self, "\\{c}"),
            _ if is_printable(c) && (c.is_ascii() || !only_ascii) => self.push_char(c),
            '\x07' => self.push(r"\a"),
            '\x08' => self.push(r"\b"),
            '\x0c' => self.push(r"\f"),
            '\n' => self.push(r"\n"),
            '\r' => self.push(r"\r"),
            '\t' => self.push(r"\t"),
            '\x0b' => self.push(r"\v"),
            ..='\x7f' => write!(self, "\\x{code:02x}"),
            ..='\u{ffff}' => write!(self, "\\u{code:04x}"),
            _ => write!(self, "\\U{code:08x}"),
        }
    }
}
