//! Reading the first document of a YAML text, as `sigs.k8s.io/yaml` does by way of JSON.

use std::collections::HashMap;

use bumpalo::{Bump, collections::Vec as ArenaVec};
use granit_parser::{Event, Parser, ScalarStyle, StrInput};

use super::{CORE_TAGS, float_key, typed};
use crate::{
    error::Stop,
    meter::CostMeter,
    value::{Val, map},
};

/// The parser's work for each byte and each event, and the most memory that it holds for a byte:
/// it may queue all of a line's tokens.
const WORK_PER_BYTE: usize = 4;
const WORK_PER_EVENT: usize = 60;
const MEMORY_PER_BYTE: usize = 64;

/// Why a YAML text gives no value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ReadError {
    #[error("the string is not YAML that has a JSON form")]
    Invalid,
    #[error("the value is nested too deeply")]
    TooDeep,
    #[error(transparent)]
    Stopped(#[from] Stop),
}

type ReadResult<T> = Result<T, ReadError>;

/// The first document of `text`, which may nest `max_depth` levels. Its keys are strings, and a
/// whole number too large for an int is a uint.
pub fn read<'a>(
    arena: &'a Bump,
    meter: &mut CostMeter<'_>,
    text: &str,
    max_depth: usize,
) -> ReadResult<Val<'a>> {
    meter.work(200 + text.len() * WORK_PER_BYTE)?;
    meter.check_room(text.len() * MEMORY_PER_BYTE)?;
    if text.contains(|c: char| c.is_control() && !"\t\n\r\u{85}".contains(c)) {
        return Err(ReadError::Invalid);
    }
    let options = granit_parser::options! {
        block_scalar_indent_at_least_one: true,
        block_scalar_eof_without_line_feed: true,
        flow_nesting_limit: 2 * max_depth,
        block_nesting_limit: 2 * max_depth
    };
    let parser = Parser::new_from_str_with_options(text, options);
    let mut reader = Reader { arena, meter, parser, anchors: HashMap::new() };
    loop {
        let event = reader.next()?;
        if event.is_node() {
            return reader.node(&event, max_depth);
        } else if let Event::StreamEnd { .. } = event {
            return Ok(Val::Null);
        }
    }
}

struct Reader<'r, 'm, 'a> {
    arena: &'a Bump,
    meter: &'r mut CostMeter<'m>,
    parser: Parser<'r, StrInput<'r>>,
    anchors: HashMap<usize, Val<'a>>,
}

impl<'r, 'a> Reader<'r, '_, 'a> {
    fn next(&mut self) -> ReadResult<Event<'r>> {
        self.meter.work(WORK_PER_EVENT)?;
        match self.parser.next_event() {
            Some(Ok((event, _))) => Ok(event),
            _ => Err(ReadError::Invalid),
        }
    }

    fn node(&mut self, event: &Event<'r>, depth: usize) -> ReadResult<Val<'a>> {
        let value = match *event {
            Event::SequenceStart { .. } => self.sequence(deeper(depth)?)?,
            Event::MappingStart { .. } => self.mapping(deeper(depth)?)?,
            Event::Alias { anchor_id, .. } => {
                let value = *self.anchors.get(&anchor_id).ok_or(ReadError::Invalid)?;
                return self.charge_as_copy(&value, depth).map(|()| value);
            }
            _ => self.scalar(event)?,
        };
        self.anchors.extend(event.anchor_id().map(|anchor| (anchor, value)));
        Ok(value)
    }

    /// Charges for an alias. Its value is shared, but whoever reads it meets it as often as a copy.
    fn charge_as_copy(&mut self, value: &Val, depth: usize) -> ReadResult<()> {
        self.meter.allocate(size_of::<Val>() + value.text_len())?;
        match *value {
            Val::List(items) => {
                items.iter().try_for_each(|item| self.charge_as_copy(item, deeper(depth)?))
            }
            Val::Map(entries) => entries.iter().try_for_each(|(key, value)| {
                self.charge_as_copy(key, depth)?;
                self.charge_as_copy(value, deeper(depth)?)
            }),
            _ => Ok(()),
        }
    }

    fn sequence(&mut self, depth: usize) -> ReadResult<Val<'a>> {
        let mut items = ArenaVec::new_in(self.arena);
        loop {
            let event = self.next()?;
            if let Event::SequenceEnd { .. } = event {
                return Ok(Val::List(items.into_bump_slice()));
            }
            let item = self.node(&event, depth)?;
            self.push(&mut items, item)?;
        }
    }

    fn mapping(&mut self, depth: usize) -> ReadResult<Val<'a>> {
        let mut entries: ArenaVec<map::Entry> = ArenaVec::new_in(self.arena);
        loop {
            let event = self.next()?;
            if let Event::MappingEnd { .. } = event {
                let rounds = entries.len().max(2).ilog2() as usize;
                self.meter.work(entries.iter().map(|it| map::lookup_work(&it.0) * rounds).sum())?;
                return Ok(Val::Map(map::arrange(entries.into_bump_slice_mut())));
            }
            let key = self.key(&event, depth)?;
            let value = self.next().and_then(|event| self.node(&event, depth))?;
            if let Some(key) = key {
                self.push(&mut entries, (key, value))?;
                continue;
            }
            // A merge overwrites the keys above it. Of several maps, the first wins.
            let maps = if let Val::List(maps) = value { maps } else { &[value] };
            for map in maps.iter().rev() {
                let Val::Map(merged) = map else { return Err(ReadError::Invalid) };
                merged.iter().try_for_each(|entry| self.push(&mut entries, *entry))?;
            }
        }
    }

    /// A key as a string, or `None` for the `<<` that merges maps.
    fn key(&mut self, event: &Event<'r>, depth: usize) -> ReadResult<Option<Val<'a>>> {
        if let (Some((text, ScalarStyle::Plain { .. })), None) = (event.scalar(), event.tag()) {
            if text == "<<" {
                return Ok(None);
            }
            let is_not_finite = typed(text, true, None).is_err();
            let not_finite = is_not_finite.then(|| text.trim_start_matches('+').to_lowercase());
            if let Some(name) = not_finite.or_else(|| float_key(text)) {
                return self.string(&name).map(Some);
            }
        }
        match self.node(event, depth)? {
            key @ Val::Str(_) => Ok(Some(key)),
            Val::Bool(key) => self.string(&key.to_string()).map(Some),
            Val::Int(key) => self.string(&key.to_string()).map(Some),
            _ => Err(ReadError::Invalid),
        }
    }

    fn scalar(&mut self, event: &Event) -> ReadResult<Val<'a>> {
        Ok(match scalar_of(event).ok_or(ReadError::Invalid)? {
            serde_json::Value::Bool(value) => Val::Bool(value),
            serde_json::Value::String(text) => self.string(&text)?,
            serde_json::Value::Number(number) => (number.as_i64().map(Val::Int))
                .or(number.as_u64().map(Val::Uint))
                .unwrap_or(Val::Double(number.as_f64().unwrap_or_default())),
            _ => Val::Null,
        })
    }

    fn string(&mut self, text: &str) -> ReadResult<Val<'a>> {
        self.meter.allocate(text.len())?;
        Ok(Val::Str(self.arena.alloc_str(text)))
    }

    fn push<T>(&mut self, items: &mut ArenaVec<'a, T>, item: T) -> ReadResult<()> {
        if items.len() == items.capacity() {
            let more = items.len().max(4);
            self.meter.allocate((items.len() + more) * size_of::<T>())?;
            items.reserve_exact(more);
        }
        items.push(item);
        Ok(())
    }
}

/// A scalar's value, unless it has no JSON form or does not fit its tag.
fn scalar_of(event: &Event) -> Option<serde_json::Value> {
    let (text, style) = event.scalar()?;
    let tag = event.tag().map(|tag| [tag.handle(), tag.suffix()].concat());
    let is_plain = matches!(style, ScalarStyle::Plain { .. });
    let value = typed(text, is_plain, tag.as_deref()).ok()?;
    let fits = match tag.as_deref().and_then(|tag| tag.strip_prefix(CORE_TAGS)) {
        Some("int") => value.is_i64() || value.is_u64(),
        Some("float") => value.is_number(),
        Some("bool") => value.is_boolean(),
        Some("null") => value.is_null(),
        _ => true,
    };
    fits.then_some(value)
}

/// The depth that is left one level further into a value.
fn deeper(depth: usize) -> ReadResult<usize> {
    depth.checked_sub(1).ok_or(ReadError::TooDeep)
}
