//! The `%s` clause, written to a string whose growth is metered.

use usher_eval::value::{MAX_NESTING, Val, double_text, duration_text, map::Entry};

use super::mismatch;
use crate::{
    library::strings::escape_letter,
    runtime::{Cause, Context, Fault, TOO_DEEP, ValResult},
};

type WriteResult<'a> = Result<(), Fault<'a>>;

/// The string that `format` is building.
pub(super) struct Output<'c, 'a> {
    cx: &'c mut Context<'a>,
    text: String,
    depth: usize,
}

impl<'c, 'a> Output<'c, 'a> {
    pub(super) fn new(cx: &'c mut Context<'a>) -> Self {
        Output { cx, text: String::new(), depth: 0 }
    }

    pub(super) fn finish(self) -> ValResult<'a> {
        self.cx.string(&self.text)
    }

    pub(super) fn fail(&mut self, why: &'static str) -> Fault<'a> {
        self.cx.fault(Cause::Text(why))
    }

    pub(super) fn write(&mut self, text: &str) -> WriteResult<'a> {
        self.cx.meter.work(8)?;
        self.cx.meter.allocate(text.len())?;
        self.text.push_str(text);
        Ok(())
    }

    /// Writes a number, and charges for its digits. Exact digits are slow to work out, and a double
    /// can have hundreds.
    pub(super) fn number(&mut self, text: &str) -> WriteResult<'a> {
        self.cx.meter.work(4 * text.len())?;
        self.write(text)
    }

    pub(super) fn hexadecimal(&mut self, bytes: &[u8], verb: char) -> WriteResult<'a> {
        bytes.iter().try_for_each(|byte| {
            self.write(&if verb == 'x' { format!("{byte:02x}") } else { format!("{byte:02X}") })
        })
    }

    pub(super) fn plain(&mut self, value: Val<'a>) -> WriteResult<'a> {
        match value {
            Val::List(items) => self.list(items),
            Val::Map(entries) => self.map(entries),
            _ => self.scalar(value),
        }
    }

    fn scalar(&mut self, value: Val<'a>) -> WriteResult<'a> {
        let text = match value {
            Val::Str(text) | Val::Type(text) => return self.write(text),
            Val::Bytes(bytes) => return self.write(utf8(bytes)?),
            Val::Null => "null".to_owned(),
            Val::Bool(value) => value.to_string(),
            Val::Int(value) => value.to_string(),
            Val::Uint(value) => value.to_string(),
            Val::Double(value) => return self.number(&double_text(value)),
            Val::Timestamp(time) => time.to_string(),
            Val::Duration(nanos) => duration_text(nanos),
            _ => return Err(self.fail(mismatch('s'))),
        };
        self.write(&text)
    }

    fn list(&mut self, items: &[Val<'a>]) -> WriteResult<'a> {
        self.write("[")?;
        for (at, item) in items.iter().enumerate() {
            self.write(if at == 0 { "" } else { ", " })?;
            self.member(*item)?;
        }
        self.write("]")
    }

    fn map(&mut self, entries: &[Entry<'a>]) -> WriteResult<'a> {
        self.write("{")?;
        for (at, (key, value)) in self.sorted(entries)?.iter().enumerate() {
            self.write(if at == 0 { "" } else { ", " })?;
            self.write(key)?;
            self.write(":")?;
            self.member(*value)?;
        }
        self.write("}")
    }

    /// A map's entries with their keys as text, sorted by that text.
    fn sorted(&mut self, entries: &[Entry<'a>]) -> Result<Vec<(String, Val<'a>)>, Fault<'a>> {
        let mut sorted = Vec::new();
        for &(key, value) in entries {
            if !matches!(key, Val::Str(_) | Val::Bool(_) | Val::Int(_) | Val::Uint(_)) {
                return Err(self.fail("no formatting function for a map key of this type"));
            }
            let start = self.text.len();
            self.cx.meter.work(40)?;
            self.literal(key)?;
            sorted.push((self.text.split_off(start), value));
        }
        sorted.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(sorted)
    }

    fn member(&mut self, value: Val<'a>) -> WriteResult<'a> {
        if !matches!(value, Val::List(_) | Val::Map(_)) {
            return self.literal(value);
        }
        if self.depth == MAX_NESTING {
            return Err(TOO_DEEP);
        }
        self.depth += 1;
        self.plain(value)?;
        self.depth -= 1;
        Ok(())
    }

    /// Writes a value as a CEL literal, which is how it appears inside a list or a map.
    fn literal(&mut self, value: Val<'a>) -> WriteResult<'a> {
        match value {
            Val::Str(text) => self.quoted("", text),
            Val::Bytes(bytes) => self.quoted("b", utf8(bytes)?),
            Val::Double(value) if value.is_finite() => self.number(&format!("{value:.6}")),
            Val::Double(value) => self.quoted("", &double_text(value)),
            Val::Timestamp(time) => self.write(&format!("timestamp(\"{time}\")")),
            Val::Duration(nanos) => self.write(&format!("duration(\"{}\")", duration_text(nanos))),
            _ => self.scalar(value),
        }
    }

    /// Writes `text` in quotes, as Go's `%q` does.
    fn quoted(&mut self, prefix: &str, text: &str) -> WriteResult<'a> {
        self.write(prefix)?;
        self.write("\"")?;
        for c in text.chars() {
            match (escape_letter(c), u32::from(c)) {
                (Some(letter), _) => self.write(&format!("\\{letter}")),
                _ if is_printable(c) => self.write(c.encode_utf8(&mut [0; 4])),
                (_, code @ ..0x80) => self.write(&format!("\\x{code:02x}")),
                (_, code @ ..0x1_0000) => self.write(&format!("\\u{code:04x}")),
                (_, code) => self.write(&format!("\\U{code:08x}")),
            }?;
        }
        self.write("\"")
    }
}

fn utf8(bytes: &[u8]) -> Result<&str, Fault<'static>> {
    str::from_utf8(bytes)
        .map_err(|_| &Cause::Text("invalid UTF-8 in bytes, cannot convert to string"))
}

/// Whether Go prints `c` unescaped. Rust prints the same characters, except for a combining mark
/// that starts a string.
fn is_printable(c: char) -> bool {
    c.is_ascii_graphic() || format!(" {c}").escape_debug().count() == 2
}
