//! Reading JSON. `serde_json` checks the text, but would round its numbers, so the values are then
//! picked out here.

use serde_json::value::RawValue;

use crate::{
    runtime::{Context, Fault, ValueResult},
    value::{Halt, MAX_DEPTH, Value, deeper},
};

/// The operand's text, if it is JSON.
pub(super) fn validate<'a>(cx: &mut Context<'a>, text: Value<'a>) -> Result<&'a str, Fault> {
    let text = serde_json::from_str::<&RawValue>(text.copied_operand(cx, 1)?);
    text.map(RawValue::get).or(Err(Fault::Failed("the string is not JSON")))
}

pub(super) fn unmarshal<'a>(cx: &mut Context<'a>, text: Value<'a>) -> ValueResult<'a> {
    let rest = validate(cx, text)?;
    Ok(Reader { cx, rest }.value(MAX_DEPTH)?.unwrap_or(Value::Null))
}

/// A place in a text that is known to be JSON.
struct Reader<'c, 'a> {
    cx: &'c mut Context<'a>,
    rest: &'a str,
}

impl<'a> Reader<'_, 'a> {
    /// The next key or value, or `None` at the end of an array or an object.
    fn value(&mut self, depth: usize) -> Result<Option<Value<'a>>, Halt> {
        self.cx.meter.work(4)?;
        self.rest = self.rest.trim_start_matches([' ', '\t', '\r', '\n', ',', ':']);
        let word = self.take_until(|c| !c.is_ascii_alphanumeric() && !"+-.".contains(c));
        Ok(Some(match word {
            "null" => Value::Null,
            "true" | "false" => Value::Bool(word == "true"),
            "" => match self.take(1) {
                "\"" => self.string()?,
                "[" => self.array(deeper(depth)?)?,
                "{" => self.object(deeper(depth)?)?,
                _ => return Ok(None),
            },
            number => Value::number(number),
        }))
    }

    fn array(&mut self, depth: usize) -> Result<Value<'a>, Halt> {
        let mut items = self.cx.vec(0)?;
        while let Some(item) = self.value(depth)? {
            self.cx.push(&mut items, item)?;
        }
        Ok(Value::Array(items.into_bump_slice()))
    }

    fn object(&mut self, depth: usize) -> Result<Value<'a>, Halt> {
        let mut entries = self.cx.vec(0)?;
        while let Some(key) = self.value(depth)? {
            let value = self.value(depth)?.unwrap_or(Value::Null);
            self.cx.push(&mut entries, (key, value))?;
        }
        self.cx.object(entries)
    }

    fn string(&mut self) -> Result<Value<'a>, Halt> {
        let is_special = |c| c == '"' || c == '\\';
        let plain = self.take_until(is_special);
        if self.take(1) != "\\" {
            return Ok(Value::String(plain));
        }
        let mut units = Vec::from_iter(plain.encode_utf16());
        loop {
            units.push(match self.take(1) {
                "u" => u16::from_str_radix(self.take(4), 16).unwrap_or_default(),
                "b" => 0x08,
                "t" => 0x09,
                "n" => 0x0a,
                "f" => 0x0c,
                "r" => 0x0d,
                itself => itself.encode_utf16().next().unwrap_or_default(),
            });
            units.extend(self.take_until(is_special).encode_utf16());
            if self.take(1) != "\\" {
                // Like Go, this replaces a surrogate that has no partner.
                return self.cx.string(&String::from_utf16_lossy(&units));
            }
        }
    }

    fn take(&mut self, bytes: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at_checked(bytes).unwrap_or((self.rest, ""));
        self.rest = rest;
        taken
    }

    fn take_until(&mut self, ends: impl Fn(char) -> bool) -> &'a str {
        self.take(self.rest.find(ends).unwrap_or(self.rest.len()))
    }
}
