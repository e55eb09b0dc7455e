//! Reading the first document of a YAML text.

use foldhash::HashMap;
use granit_parser::{Event, Parser, ScalarStyle, StrInput};
use usher_eval::yaml;

use crate::{
    runtime::{Context, Fault, ValueResult},
    value::{Halt, MAX_DEPTH, Number, Value, deeper, weigh},
};

/// The parser's work for each byte and each event, and the most memory that it holds for a byte:
/// it may queue all of a line's tokens.
const WORK_PER_BYTE: usize = 4;
const WORK_PER_EVENT: usize = 60;
const MEMORY_PER_BYTE: usize = 64;

const INVALID: Fault = Fault::Failed("the string is not YAML that has a JSON form");

pub(super) fn unmarshal<'a>(cx: &mut Context<'a>, text: Value<'a>) -> ValueResult<'a> {
    let text = text.string_operand(1)?;
    cx.meter.work(200 + text.len() * WORK_PER_BYTE)?;
    cx.meter.check_room(text.len() * MEMORY_PER_BYTE)?;
    if text.contains(|c: char| c.is_control() && !"\t\n\r\u{85}".contains(c)) {
        return Err(INVALID);
    }
    let options = granit_parser::options! {
        block_scalar_indent_at_least_one: true,
        block_scalar_eof_without_line_feed: true,
        flow_nesting_limit: 2 * MAX_DEPTH,
        block_nesting_limit: 2 * MAX_DEPTH
    };
    let parser = Parser::new_from_str_with_options(text, options);
    let mut reader = Reader { cx, parser, anchors: HashMap::default() };
    loop {
        let event = reader.next()?;
        if event.is_node() {
            return reader.node(&event, MAX_DEPTH);
        } else if let Event::StreamEnd { .. } = event {
            return Ok(Value::Null);
        }
    }
}

struct Reader<'c, 'a> {
    cx: &'c mut Context<'a>,
    parser: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Value<'a>>,
}

impl<'a> Reader<'_, 'a> {
    fn next(&mut self) -> Result<Event<'a>, Fault> {
        self.cx.meter.work(WORK_PER_EVENT)?;
        match self.parser.next_event() {
            Some(Ok((event, _))) => Ok(event),
            _ => Err(INVALID),
        }
    }

    fn node(&mut self, event: &Event<'a>, depth: usize) -> ValueResult<'a> {
        let value = match *event {
            Event::SequenceStart { .. } => self.sequence(deeper(depth)?)?,
            Event::MappingStart { .. } => self.mapping(deeper(depth)?)?,
            Event::Alias { anchor_id, .. } => {
                let value = *self.anchors.get(&anchor_id).ok_or(INVALID)?;
                // The value is shared, but whoever reads it meets it as often as a copy.
                weigh(&mut self.cx.meter, value)?;
                return Ok(value);
            }
            _ => import(self.cx, scalar(event)?)?,
        };
        self.anchors.extend(event.anchor_id().map(|anchor| (anchor, value)));
        Ok(value)
    }

    fn sequence(&mut self, depth: usize) -> ValueResult<'a> {
        let mut items = self.cx.vec(0)?;
        loop {
            let event = self.next()?;
            if let Event::SequenceEnd { .. } = event {
                return Ok(Value::Array(items.into_bump_slice()));
            }
            let item = self.node(&event, depth)?;
            self.cx.push(&mut items, item)?;
        }
    }

    fn mapping(&mut self, depth: usize) -> ValueResult<'a> {
        let mut entries = self.cx.vec(0)?;
        loop {
            let event = self.next()?;
            if let Event::MappingEnd { .. } = event {
                return Ok(self.cx.object(entries)?);
            }
            let key = self.key(&event, depth)?;
            let value = self.next().and_then(|event| self.node(&event, depth))?;
            if let Some(key) = key {
                self.cx.push(&mut entries, (key, value))?;
                continue;
            }
            // A merge overwrites the keys above it. Of several maps, the first wins.
            let maps = if value.as_array().is_some() { value } else { self.cx.array([value])? };
            for map in maps.array_operand(1)?.iter().rev() {
                let mut merged = map.as_object().ok_or(INVALID)?.unsorted();
                merged.try_for_each(|entry| self.cx.push(&mut entries, entry))?;
            }
        }
    }

    /// A key as a string, or `None` for the `<<` that merges maps.
    fn key(&mut self, event: &Event<'a>, depth: usize) -> Result<Option<Value<'a>>, Fault> {
        if let (Some((text, ScalarStyle::Plain { .. })), None) = (event.scalar(), event.tag()) {
            if text == "<<" {
                return Ok(None);
            }
            let is_not_finite = yaml::typed(text, true, None).is_err();
            let not_finite = is_not_finite.then(|| text.trim_start_matches('+').to_lowercase());
            if let Some(name) = not_finite.or_else(|| yaml::float_key(text)) {
                return Ok(Some(self.cx.string(&name)?));
            }
        }
        match self.node(event, depth)? {
            key @ Value::String(_) => Ok(Some(key)),
            key @ (Value::Bool(_) | Value::Int(_) | Value::Double(_)) => {
                Ok(Some(Value::String(self.cx.text().aside(|text| text.source(key))?)))
            }
            _ => Err(INVALID),
        }
    }
}

fn scalar(event: &Event) -> Result<serde_json::Value, Fault> {
    let (text, style) = event.scalar().ok_or(INVALID)?;
    let tag = event.tag().map(|tag| [tag.handle(), tag.suffix()].concat());
    let is_plain = matches!(style, ScalarStyle::Plain { .. });
    let value = yaml::typed(text, is_plain, tag.as_deref()).or(Err(INVALID))?;
    let fits = match tag.as_deref().and_then(|tag| tag.strip_prefix(yaml::CORE_TAGS)) {
        Some("int") => value.is_i64() || value.is_u64(),
        Some("float") => value.is_number(),
        Some("bool") => value.is_boolean(),
        Some("null") => value.is_null(),
        _ => true,
    };
    if fits { Ok(value) } else { Err(INVALID) }
}

fn import<'a>(cx: &mut Context<'a>, scalar: serde_json::Value) -> Result<Value<'a>, Halt> {
    match scalar {
        serde_json::Value::Bool(value) => Ok(Value::Bool(value)),
        serde_json::Value::String(text) => cx.string(&text),
        serde_json::Value::Number(number) => match number.as_f64().filter(|_| number.is_f64()) {
            Some(double) => cx.number(&Number::Double(double).text()),
            None => cx.number(&number.to_string()),
        },
        _ => Ok(Value::Null),
    }
}
