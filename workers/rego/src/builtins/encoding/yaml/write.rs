//! Writing YAML as go-yaml does, so that a policy sees the same text as in OPA.

use usher_eval::value::double_text;

use super::style::{Style, is_printable, key_order, style_of};
use crate::{
    builtins::encoding::json::with_string_keys,
    runtime::{Context, Fault, ValueResult},
    value::{Halt, MAX_DEPTH, Number, Object, Text, Value, deeper, sort},
};

/// A string that runs past this column is folded at its next space.
const WIDTH: usize = 80;

/// A longer key is written on a line of its own, after a `?`.
const MAX_KEY_BYTES: usize = 128;

pub(super) fn marshal<'a>(cx: &mut Context<'a>, value: Value<'a>) -> ValueResult<'a> {
    let value = with_string_keys(cx, value)?;
    let mut writer = Writer { out: cx.text(), column: 0 };
    let is_scalar = value.children(writer.out.meter)?.is_none();
    writer.node(value, if is_scalar { 2 } else { 0 }, MAX_DEPTH)?;
    writer.new_line(0)?;
    Ok(writer.out.into_value())
}

struct Writer<'m, 'a> {
    out: Text<'m, 'a, 'a>,
    column: usize,
}

impl Writer<'_, '_> {
    /// Writes `value` from the current column on. Its further lines start at `indent`.
    fn node(&mut self, value: Value, indent: usize, depth: usize) -> Result<(), Fault> {
        match (value.as_object(), value.as_array()) {
            (Some(object), _) if object.len() > 0 => self.mapping(object, indent, deeper(depth)?),
            (_, Some(items)) if !items.is_empty() => {
                for (at, item) in items.iter().enumerate() {
                    if at > 0 {
                        self.new_line(indent)?;
                    }
                    self.put("- ")?;
                    self.node(item, indent + 2, deeper(depth)?)?;
                }
                Ok(())
            }
            _ => self.scalar(value, Some(indent)),
        }
    }

    fn mapping(&mut self, object: Object, indent: usize, depth: usize) -> Result<(), Fault> {
        self.out.meter.allocate(object.len() * size_of::<(&str, Value)>())?;
        let entries =
            object.unsorted().map(|(key, value)| (key.as_str().unwrap_or_default(), value));
        let mut entries = Vec::from_iter(entries);
        sort(self.out.meter, &mut entries, |meter, a, b| {
            meter.work(2 + a.0.len() + b.0.len())?;
            Ok(key_order(a.0, b.0))
        })?;
        for (at, (key, value)) in entries.into_iter().enumerate() {
            if at > 0 {
                self.new_line(indent)?;
            }
            let indent = self.key(key, value, indent)?;
            self.node(value, indent, depth)?;
        }
        Ok(())
    }

    /// Writes all that comes before `value`, and returns the value's indent.
    fn key(&mut self, key: &str, value: Value, indent: usize) -> Result<usize, Fault> {
        if key.len() > MAX_KEY_BYTES || key.contains(['\n', '\r', '\u{85}', '\u{2028}', '\u{2029}'])
        {
            self.put("? ")?;
            self.scalar(Value::String(key), Some(indent + 2))?;
            self.new_line(indent)?;
            self.put(": ")?;
            return Ok(indent + 2);
        }
        self.scalar(Value::String(key), None)?;
        let inner = if value.as_array().is_some() { indent } else { indent + 2 };
        if value.children(self.out.meter)?.is_some_and(|mut children| children.next().is_some()) {
            self.put(":")?;
            self.new_line(inner)?;
        } else {
            self.put(": ")?;
        }
        Ok(inner)
    }

    /// Writes a scalar or an empty collection. Without an `indent`, it stays on one line.
    fn scalar(&mut self, value: Value, indent: Option<usize>) -> Result<(), Fault> {
        if let Value::String(text) = value {
            return Ok(match style_of(self.out.meter, text)? {
                Style::Literal => self.literal(text, indent.unwrap_or_default()),
                style => self.string(text, style, indent),
            }?);
        }
        if let Some(number) = value.as_number() {
            self.out.meter.work(40 + number.work())?;
            return Ok(self.put(&number_text(number))?);
        }
        let text = self.out.aside(|text| text.source(value))?;
        Ok(self.put(text)?)
    }

    fn string(&mut self, text: &str, style: Style, indent: Option<usize>) -> Result<(), Halt> {
        let quote = match style {
            Style::SingleQuoted => "'",
            Style::DoubleQuoted => "\"",
            Style::Plain | Style::Literal => "",
        };
        self.put(quote)?;
        let mut previous = ' ';
        let mut chars = text.chars().peekable();
        while let Some(c) = chars.next() {
            let precedes_space = chars.peek() == Some(&' ');
            let may_fold = c == ' ' && previous != ' ' && chars.peek().is_some();
            let fold = indent.filter(|_| may_fold && self.column > WIDTH);
            match (fold, style) {
                (Some(indent), _) if !precedes_space => self.new_line(indent),
                (Some(indent), Style::DoubleQuoted) => {
                    self.new_line(indent).and_then(|()| self.put("\\"))
                }
                (_, Style::SingleQuoted) if c == '\'' => self.put("''"),
                (_, Style::DoubleQuoted) if !is_printable(c) || "\n\"\\".contains(c) => {
                    self.put(&escape(c))
                }
                _ => self.put(c.encode_utf8(&mut [0; 4])),
            }?;
            previous = c;
        }
        self.put(quote)
    }

    fn literal(&mut self, text: &str, indent: usize) -> Result<(), Halt> {
        self.put(if text.starts_with([' ', '\n']) { "|2" } else { "|" })?;
        self.put(match text.strip_suffix('\n') {
            None => "-",
            Some(before) if before.is_empty() || before.ends_with('\n') => "+",
            Some(_) => "",
        })?;
        for line in text.split('\n') {
            self.out.push("\n")?;
            self.column = 0;
            if !line.is_empty() {
                self.new_line(indent)?;
                self.put(line)?;
            }
        }
        Ok(())
    }

    fn put(&mut self, text: &str) -> Result<(), Halt> {
        self.column += text.chars().count();
        self.out.push(text)
    }

    fn new_line(&mut self, indent: usize) -> Result<(), Halt> {
        self.out.push(if self.column > 0 { "\n" } else { "" })?;
        self.column = indent;
        self.out.repeat(" ", indent)
    }
}

fn number_text(number: Number) -> String {
    let text = number.text();
    match (text.parse::<i64>(), text.parse::<u64>(), text.parse::<f64>()) {
        (Ok(whole), ..) => whole.to_string(),
        (_, Err(_), Ok(double)) if double.is_finite() => double_text(double),
        _ => text.into_owned(),
    }
}

fn escape(c: char) -> String {
    let named = "\0\x07\x08\t\n\x0b\x0c\r\x1b\"\\\u{85}\u{2028}\u{2029}";
    match (named.chars().zip("0abtnvfre\"\\NLP".chars()).find(|pair| pair.0 == c), u32::from(c)) {
        (Some((_, letter)), _) => format!("\\{letter}"),
        (_, code @ ..=0xff) => format!("\\x{code:02X}"),
        (_, code @ ..=0xffff) => format!("\\u{code:04X}"),
        (_, code) => format!("\\U{code:08X}"),
    }
}
