//! YAML as kubectl reads it. Built on the parser's events, since serde cannot give every line.

use std::collections::{BTreeSet, HashMap};

use granit_parser::{BufferedInput, Event, Parser, ScalarStyle, StructureStyle, Tag};
use serde_json::{Map, Value};
use usher_eval::yaml as scalar;

use super::{
    Dialect, Sink, SyntaxError,
    pieces::Piece,
    spelling::{self, Separators},
    tree::{Lines, Manifest},
};

/// The limit on nesting: deeper than any real manifest, and shallow enough to recurse over.
const MAX_DEPTH: usize = 128;
/// The limit on the keys and values of one object, as in a review.
const MAX_VALUES: usize = 2_000_000;
/// The memory that aliases may add to one object, and to a whole run of small files.
const MAX_COPIED_BYTES: usize = 64 << 20;
/// What each byte that is read adds to a run's limit.
const COPIED_BYTES_PER_BYTE: usize = 128;
/// About what a value and a map take in memory, with their lines.
const BYTES_PER_VALUE: usize = 160;
const BYTES_PER_MAP: usize = 1600;
const NOT_YAML: &str = "not valid YAML";

/// What aliases have added in one run, so that small files can fill neither memory nor time.
#[derive(Default)]
pub(super) struct AliasBudget {
    read_bytes: usize,
    copied_bytes: usize,
}

/// Gives `sink` each document of a piece. For kubectl, a list's items come one by one.
pub(super) fn read(
    piece: &Piece<'_>,
    dialect: Dialect,
    aliases: &mut AliasBudget,
    sink: &mut Sink<'_>,
) -> Result<(), SyntaxError> {
    let options = granit_parser::options! {
        block_scalar_indent_at_least_one: true,
        emit_anchor_events: true
    };
    aliases.read_bytes += piece.text.len();
    let mut reader = Reader {
        parser: Parser::new_from_iter_with_options(spelling::respelt(piece.text, dialect), options),
        piece,
        is_for_kubectl: dialect == Dialect::Kubectl,
        separators: Separators::of(piece, dialect)?,
        sink,
        aliases,
        anchors: HashMap::new(),
        flow_depth: 0,
        object: ObjectSoFar::default(),
    };
    // A separator that was misread may be the cause of any other error.
    let read = reader.documents();
    reader.separators.finish().and(read)
}

impl SyntaxError {
    pub(super) fn is_of_yaml(&self) -> bool {
        self.cause.starts_with(NOT_YAML)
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

/// What has been read since the last document or item was given out.
#[derive(Default)]
struct ObjectSoFar {
    duplicates: Vec<(usize, String)>,
    values: usize,
    copied_bytes: usize,
}

struct Reader<'r, 's, Chars: Iterator<Item = char>> {
    parser: Parser<'static, BufferedInput<Chars>>,
    piece: &'r Piece<'r>,
    is_for_kubectl: bool,
    separators: Separators,
    sink: &'r mut Sink<'s>,
    aliases: &'r mut AliasBudget,
    anchors: HashMap<usize, Node>,
    /// How many `[` and `{` are open.
    flow_depth: usize,
    object: ObjectSoFar,
}

impl<Chars: Iterator<Item = char>> Reader<'_, '_, Chars> {
    fn documents(&mut self) -> Result<(), SyntaxError> {
        let mut is_first = true;
        loop {
            match self.next()? {
                (Event::StreamEnd { .. }, _) => return Ok(()),
                (event, line) if event.is_node() => {
                    let is_empty = matches!(event.scalar(), Some(("" | "~", _)));
                    if self.is_for_kubectl && !is_first && !is_empty {
                        return Err(SyntaxError::new(
                            line,
                            "kubectl would not read this document; put a line with only --- before it, and end lines with LF or CRLF",
                        ));
                    }
                    let document = self.node(event, line, 0)?;
                    self.anchors.clear();
                    if !document.value.is_null() {
                        self.give(document, false)?;
                    }
                    is_first = false;
                }
                _ => {}
            }
        }
    }

    fn give(&mut self, Node { value, lines, .. }: Node, is_item: bool) -> Result<(), SyntaxError> {
        let ObjectSoFar { duplicates, .. } = std::mem::take(&mut self.object);
        let template = self.piece.template().map(String::from);
        (self.sink)(Manifest { value, template, lines, duplicates, is_item })
    }

    fn next(&mut self) -> Result<(Event<'static>, usize), SyntaxError> {
        let lines_before = self.piece.line - 1;
        loop {
            let (event, span) = match self.parser.next_event() {
                Some(Ok(next)) => next,
                Some(Err(error)) => {
                    let cause = format!("{NOT_YAML}: {}", error.info());
                    return Err(SyntaxError::new(lines_before + error.marker().line(), cause));
                }
                None => return Err(SyntaxError::new(1, format!("{NOT_YAML}: it ends too soon"))),
            };
            let line = lines_before + span.start.line();
            match &event {
                Event::Anchor { name, .. } if self.is_for_kubectl => {
                    spelling::check_anchor(name, line)?
                }
                Event::Anchor { .. } => {}
                Event::Scalar {
                    style: ScalarStyle::SingleQuoted { .. } | ScalarStyle::DoubleQuoted { .. },
                    ..
                } => {
                    self.separators.quoted(span.start.index(), span.end.index());
                    return Ok((event, line));
                }
                _ => return Ok((event, line)),
            }
        }
    }

    fn node(&mut self, event: Event<'_>, line: usize, depth: usize) -> Result<Node, SyntaxError> {
        let too_deep = || SyntaxError::new(line, format!("nested deeper than {MAX_DEPTH} levels"));
        self.object.values += 1;
        if depth > MAX_DEPTH {
            return Err(too_deep());
        } else if self.object.values > MAX_VALUES {
            return Err(SyntaxError::new(line, format!("one object has over {MAX_VALUES} values")));
        }
        let anchor = event.anchor_id();
        let node = match event {
            Event::Scalar { value, style, tag, .. } => {
                let is_plain = matches!(style, ScalarStyle::Plain { .. });
                if self.is_for_kubectl && is_plain && self.flow_depth > 0 {
                    spelling::check_flow_scalar(&value, tag.is_some(), line)?;
                }
                let tag = tag.as_deref().map(tag_name);
                let value = scalar::typed(&spelling::restored(value), is_plain, tag.as_deref());
                Node::new(value.map_err(|cause| SyntaxError::new(line, cause))?, line)
            }
            Event::SequenceStart { style, .. } => {
                self.within(style, |reader| reader.sequence(line, depth, false))?
            }
            Event::MappingStart { style, .. } => {
                self.within(style, |reader| reader.mapping(line, depth))?
            }
            Event::Alias { anchor_id, .. } => {
                let holds_itself = || SyntaxError::new(line, "an alias holds itself");
                let Node { bytes, height, .. } =
                    *self.anchors.get(&anchor_id).ok_or_else(holds_itself)?;
                self.charge_copy(bytes, line)?;
                let node = self.anchors.get(&anchor_id).filter(|_| depth + height <= MAX_DEPTH);
                node.cloned().ok_or_else(too_deep)?
            }
            _ => return Err(SyntaxError::new(line, format!("{NOT_YAML}: a value is missing"))),
        };
        if let Some(anchor) = anchor {
            self.charge_copy(node.bytes, line)?;
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    fn within<T>(&mut self, style: StructureStyle, read: impl FnOnce(&mut Self) -> T) -> T {
        let opened = usize::from(style == StructureStyle::Flow);
        self.flow_depth += opened;
        let read = read(self);
        self.flow_depth -= opened;
        read
    }

    fn charge_copy(&mut self, bytes: usize, line: usize) -> Result<(), SyntaxError> {
        self.object.copied_bytes += bytes;
        self.aliases.copied_bytes += bytes;
        let for_the_run = MAX_COPIED_BYTES + COPIED_BYTES_PER_BYTE * self.aliases.read_bytes;
        if self.object.copied_bytes > MAX_COPIED_BYTES {
            Err(SyntaxError::new(line, "aliases make this document too large"))
        } else if self.aliases.copied_bytes > for_the_run {
            Err(SyntaxError::new(line, "aliases make these documents too large together"))
        } else {
            Ok(())
        }
    }

    /// Reads a list. If it `has_objects`, those are given out for as long as each names its kind:
    /// the list's own kind may come only after them.
    fn sequence(
        &mut self,
        line: usize,
        depth: usize,
        has_objects: bool,
    ) -> Result<Node, SyntaxError> {
        let mut node = Node::new(Value::Null, line);
        let mut items = Vec::new();
        loop {
            let item = match self.next()? {
                (Event::SequenceEnd { .. }, _) => return Ok(Node { value: items.into(), ..node }),
                (event, line) => self.node(event, line, depth + 1)?,
            };
            if has_objects
                && items.is_empty()
                && item.value["kind"].as_str().is_some_and(|it| !it.is_empty())
            {
                self.give(item, true)?;
                continue;
            }
            node.grow_by(&item);
            node.lines.items.push(item.lines);
            items.push(item.value);
        }
    }

    fn mapping(&mut self, line: usize, depth: usize) -> Result<Node, SyntaxError> {
        let mut node = Node { bytes: BYTES_PER_MAP, ..Node::new(Value::Null, line) };
        let mut fields = Map::new();
        let mut written = BTreeSet::new();
        let mut has_given_items = false;
        loop {
            let (event, key_line) = self.next()?;
            if matches!(event, Event::MappingEnd { .. }) {
                return Ok(Node { value: fields.into(), ..node });
            }
            let merges = is_merge_key(&event);
            let float = match (event.scalar(), event.tag()) {
                (Some((text, ScalarStyle::Plain { .. })), None) => scalar::float_key(text),
                _ => None,
            };
            let key = self.node(event, key_line, depth + 1)?.value;
            let key =
                float.filter(|_| self.is_for_kubectl).map_or_else(|| scalar::key_text(key), Ok);
            let key = key.map_err(|cause| SyntaxError::new(key_line, cause))?;
            let may_be_list = self.is_for_kubectl && depth == 0 && key == "items";
            if has_given_items && (may_be_list || merges) {
                return Err(SyntaxError::new(
                    key_line,
                    format!("{key} may not follow a list's items"),
                ));
            }
            let child = match self.next()? {
                (Event::SequenceStart { style, anchor_id: 0, .. }, line) if may_be_list => {
                    has_given_items = true;
                    self.within(style, |reader| reader.sequence(line, depth + 1, true))?
                }
                (event, line) => self.node(event, line, depth + 1)?,
            };
            node.grow_by(&child);
            node.bytes += 2 * key.len();
            if merges {
                merge(child.value, &mut fields, key_line)?;
                continue;
            }
            if !written.insert(key.clone()) {
                self.object.duplicates.push((key_line, key.clone()));
            }
            node.lines.fields.insert(key.clone(), Lines { line: key_line, ..child.lines });
            fields.insert(key, child.value);
        }
    }
}

fn tag_name(tag: &Tag) -> String {
    [tag.handle(), tag.suffix()].concat()
}

fn is_merge_key(key: &Event<'_>) -> bool {
    match (key.scalar(), key.tag().map(tag_name).as_deref()) {
        (Some(("<<", style)), None) => matches!(style, ScalarStyle::Plain { .. }),
        (Some(("<<", _)), Some("!" | "tag:yaml.org,2002:merge")) => true,
        _ => false,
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
