//! YAML as kubectl reads it. Built on the parser's events, since serde cannot give every line.

use std::collections::{BTreeSet, HashMap};

use base64::{Engine, prelude::BASE64_STANDARD};
use granit_parser::{Event, Parser, ScalarStyle, StrInput, Tag};
use serde_json::{Map, Value};

use super::{
    SyntaxError,
    scalar::{self, ScalarError},
    tree::{Lines, Manifest},
};

/// The limit on nesting: deeper than any real manifest, and shallow enough to recurse over.
const MAX_DEPTH: usize = 128;
/// What aliases may add to one document, so that a small file cannot fill memory.
const MAX_COPIED_BYTES: usize = 64 << 20;
const BYTES_PER_VALUE: usize = 128;

pub(super) fn parse(text: &str) -> Result<Vec<Manifest>, SyntaxError> {
    let options = granit_parser::options! { block_scalar_indent_at_least_one: true };
    let mut reader = Reader {
        parser: Parser::new_from_str_with_options(text, options),
        anchors: HashMap::new(),
        duplicates: Vec::new(),
        copied: 0,
    };
    let mut manifests = Vec::new();
    loop {
        match reader.next()? {
            (Event::StreamEnd { .. }, _) => return Ok(manifests),
            (event, line) if event.is_node() => {
                let Node { value, lines, .. } = reader.node(event, line, 0)?;
                let duplicates = std::mem::take(&mut reader.duplicates);
                reader.anchors.clear();
                reader.copied = 0;
                if !value.is_null() {
                    manifests.push(Manifest { value, lines, duplicates });
                }
            }
            _ => {}
        }
    }
}

#[derive(Clone)]
struct Node {
    value: Value,
    lines: Lines,
    bytes: usize,
    height: usize,
}

impl Node {
    fn new(value: Value, line: usize) -> Self {
        let bytes = BYTES_PER_VALUE + value.as_str().map_or(0, str::len);
        Self { value, lines: Lines::at(line), bytes, height: 1 }
    }

    fn grow_by(&mut self, child: &Self) {
        self.bytes += child.bytes;
        self.height = self.height.max(child.height + 1);
    }
}

struct Reader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Node>,
    duplicates: Vec<(usize, String)>,
    copied: usize,
}

impl<'a> Reader<'a> {
    fn next(&mut self) -> Result<(Event<'a>, usize), SyntaxError> {
        match self.parser.next_event() {
            Some(Ok((event, span))) => Ok((event, span.start.line())),
            Some(Err(error)) => {
                let cause = format!("not valid YAML: {}", error.info());
                Err(SyntaxError::new(error.marker().line(), cause))
            }
            None => Err(SyntaxError::new(1, "not valid YAML: it ends too soon")),
        }
    }

    fn node(&mut self, event: Event<'a>, line: usize, depth: usize) -> Result<Node, SyntaxError> {
        let too_deep = || SyntaxError::new(line, format!("nested deeper than {MAX_DEPTH} levels"));
        if depth > MAX_DEPTH {
            return Err(too_deep());
        }
        let anchor = event.anchor_id();
        let node = match event {
            Event::Scalar { value, style, tag, .. } => {
                let value = typed(&value, style, tag.as_deref());
                Node::new(value.map_err(|cause| SyntaxError::new(line, cause))?, line)
            }
            Event::SequenceStart { .. } => self.sequence(line, depth)?,
            Event::MappingStart { .. } => self.mapping(line, depth)?,
            Event::Alias { anchor_id, .. } => {
                let node = self.anchors.get(&anchor_id).cloned();
                let node = node.ok_or_else(|| SyntaxError::new(line, "an alias holds itself"))?;
                self.charge_copy(&node, line)?;
                if depth + node.height > MAX_DEPTH { Err(too_deep()) } else { Ok(node) }?
            }
            _ => return Err(SyntaxError::new(line, "not valid YAML: a value is missing")),
        };
        if let Some(anchor) = anchor {
            self.charge_copy(&node, line)?;
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    fn charge_copy(&mut self, node: &Node, line: usize) -> Result<(), SyntaxError> {
        self.copied += node.bytes;
        if self.copied > MAX_COPIED_BYTES {
            return Err(SyntaxError::new(line, "aliases make this document too large"));
        }
        Ok(())
    }

    fn sequence(&mut self, line: usize, depth: usize) -> Result<Node, SyntaxError> {
        let mut node = Node::new(Value::Null, line);
        let mut items = Vec::new();
        loop {
            let item = match self.next()? {
                (Event::SequenceEnd { .. }, _) => return Ok(Node { value: items.into(), ..node }),
                (event, line) => self.node(event, line, depth + 1)?,
            };
            node.grow_by(&item);
            node.lines.items.push(item.lines);
            items.push(item.value);
        }
    }

    fn mapping(&mut self, line: usize, depth: usize) -> Result<Node, SyntaxError> {
        let mut node = Node::new(Value::Null, line);
        let mut fields = Map::new();
        let mut written = BTreeSet::new();
        loop {
            let (event, key_line) = self.next()?;
            if matches!(event, Event::MappingEnd { .. }) {
                return Ok(Node { value: fields.into(), ..node });
            }
            let merges = matches!(event.scalar(), Some(("<<", ScalarStyle::Plain { .. })));
            let key = key_text(self.node(event, key_line, depth + 1)?.value, key_line)?;
            let (event, line) = self.next()?;
            let child = self.node(event, line, depth + 1)?;
            node.grow_by(&child);
            node.bytes += key.len();
            if merges {
                merge(child.value, &mut fields, key_line)?;
                continue;
            }
            if !written.insert(key.clone()) {
                self.duplicates.push((key_line, key.clone()));
            }
            node.lines.fields.insert(key.clone(), Lines { line: key_line, ..child.lines });
            fields.insert(key, child.value);
        }
    }
}

fn typed(text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Result<Value, ScalarError> {
    match tag.map(Tag::suffix) {
        Some("binary") => {
            let bytes = BASE64_STANDARD.decode(text.split_whitespace().collect::<String>());
            let bytes = bytes.map_err(|_| ScalarError::Binary)?;
            Ok(String::from_utf8_lossy(&bytes).into())
        }
        Some("int" | "float" | "bool" | "null") => scalar::resolve(text),
        None if matches!(style, ScalarStyle::Plain { .. }) => scalar::resolve(text),
        _ => Ok(text.into()),
    }
}

fn key_text(key: Value, line: usize) -> Result<String, SyntaxError> {
    match key {
        Value::String(text) => Ok(text),
        Value::Bool(_) | Value::Number(_) => Ok(key.to_string()),
        Value::Null => Err(SyntaxError::new(line, "a key is empty or null")),
        _ => {
            Err(SyntaxError::new(line, "a key is a list or a map; is this an unrendered template?"))
        }
    }
}

/// Applies a `<<` key. It overwrites the keys above it, as in kubectl. Of several maps, the first
/// wins.
fn merge(source: Value, into: &mut Map<String, Value>, line: usize) -> Result<(), SyntaxError> {
    let maps = match source {
        Value::Array(maps) => maps,
        map => vec![map],
    };
    for map in maps.into_iter().rev() {
        let Value::Object(map) = map else {
            return Err(SyntaxError::new(line, "<< takes a map or a list of maps"));
        };
        into.extend(map);
    }
    Ok(())
}
