//! A string that is built in the arena, at a charge.

use std::fmt::{self, Write};

use bumpalo::{Bump, collections::String as ArenaString};
use usher_eval::CostMeter;

use super::{Halt, MAX_DEPTH, Object, Value, deeper};

/// The least that a text grows by.
const MIN_CAPACITY: usize = 64;

/// A growing string, which charges the meter before it grows.
pub(crate) struct Text<'m, 'i, 'a> {
    pub(crate) meter: &'m mut CostMeter<'i>,
    buffer: ArenaString<'a>,
}

impl<'m, 'i, 'a> Text<'m, 'i, 'a> {
    #[inline]
    pub(crate) fn new(arena: &'a Bump, meter: &'m mut CostMeter<'i>) -> Self {
        Text { meter, buffer: ArenaString::new_in(arena) }
    }

    /// Makes room for `bytes` more.
    #[inline]
    pub(crate) fn reserve(&mut self, bytes: usize) -> Result<(), Halt> {
        if self.buffer.capacity() - self.buffer.len() < bytes {
            let more = bytes.max(self.buffer.len()).max(MIN_CAPACITY);
            self.meter.allocate(self.buffer.len().saturating_add(more))?;
            self.buffer.reserve_exact(more);
        }
        Ok(())
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, text: &str) -> Result<(), Halt> {
        self.meter.work(1)?;
        self.reserve(text.len())?;
        self.buffer.push_str(text);
        Ok(())
    }

    #[inline(always)]
    pub(crate) fn push_char(&mut self, c: char) -> Result<(), Halt> {
        self.push(c.encode_utf8(&mut [0; 4]))
    }

    pub(crate) fn repeat(&mut self, text: &str, times: usize) -> Result<(), Halt> {
        self.reserve(text.len().saturating_mul(times))?;
        (0..times).try_for_each(|_| self.push(text))
    }

    /// Appends formatted text, for `write!`.
    pub(crate) fn write_fmt(&mut self, arguments: fmt::Arguments) -> Result<(), Halt> {
        struct Adapter<F>(F);
        impl<F: FnMut(&str) -> fmt::Result> Write for Adapter<F> {
            fn write_str(&mut self, text: &str) -> fmt::Result {
                self.0(text)
            }
        }
        self.meter.work(6)?;
        let mut pushed = Ok(());
        let mut adapter = Adapter(|text: &str| {
            pushed = self.push(text);
            pushed.map_err(|_| fmt::Error)
        });
        // The only error is the one in `pushed`.
        let _ = adapter.write_fmt(arguments);
        pushed
    }

    /// A separate string, which `write` fills.
    pub(crate) fn aside(
        &mut self,
        write: impl FnOnce(&mut Text<'_, 'i, 'a>) -> Result<(), Halt>,
    ) -> Result<&'a str, Halt> {
        let mut text = Text::new(self.buffer.bump(), self.meter);
        write(&mut text)?;
        Ok(text.finish())
    }

    #[inline]
    pub(crate) fn finish(self) -> &'a str {
        self.buffer.into_bump_str()
    }

    #[inline]
    pub(crate) fn into_value(self) -> Value<'a> {
        Value::String(self.finish())
    }

    /// Appends `value` as Rego source, as OPA prints it.
    pub(crate) fn source(&mut self, value: Value<'_>) -> Result<(), Halt> {
        self.source_within(value, MAX_DEPTH)
    }

    fn source_within(&mut self, value: Value<'_>, depth: usize) -> Result<(), Halt> {
        if let Some(object) = value.as_object() {
            return self.entries(object, deeper(depth)?);
        }
        let Some(items) = value.as_sequence() else { return self.scalar(value) };
        let (open, close) = match value {
            Value::Set([]) => ("set(", ")"),
            Value::Set(_) => ("{", "}"),
            _ => ("[", "]"),
        };
        self.push(open)?;
        for (at, item) in items.iter().enumerate() {
            self.push(if at == 0 { "" } else { ", " })?;
            self.source_within(item, deeper(depth)?)?;
        }
        self.push(close)
    }

    fn entries(&mut self, object: Object<'_>, depth: usize) -> Result<(), Halt> {
        self.push("{")?;
        for (at, (key, value)) in object.sorted(self.meter)?.enumerate() {
            self.push(if at == 0 { "" } else { ", " })?;
            self.source_within(key, depth)?;
            self.push(": ")?;
            self.source_within(value, depth)?;
        }
        self.push("}")
    }

    fn scalar(&mut self, value: Value<'_>) -> Result<(), Halt> {
        match (value, value.as_number()) {
            (Value::String(text), _) => self.quote(text, '"', false),
            (Value::Int(value), _) => write!(self, "{value}"),
            (Value::Bool(value), _) => self.push(if value { "true" } else { "false" }),
            (_, Some(number)) => {
                self.meter.work(number.work())?;
                self.push(&number.text())
            }
            _ => self.push("null"),
        }
    }
}
