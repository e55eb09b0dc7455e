//! JSON values one after another, which covers JSON Lines.

use std::collections::BTreeMap;

use serde_json::{Deserializer, Value, value::RawValue};
use usher_cel::json::Document;

use super::{
    Dialect, Sink, SyntaxError,
    pieces::Piece,
    tree::{Lines, Manifest, inherit_type},
    yaml::{self, AliasBudget},
};

/// The size from which a value is tested against the limits of a review before it becomes a tree.
const LARGE_BYTES: usize = 4 << 20;

/// The part of a file that is not JSON.
pub(super) struct Rest<'t> {
    pub(super) text: &'t str,
    pub(super) line: usize,
    /// Why it is not JSON, if the file starts like JSON.
    pub(super) error: Option<SyntaxError>,
}

/// Reads the values that a text starts with. After two of them, all must be JSON.
pub(super) fn read<'t>(
    text: &'t str,
    dialect: Dialect,
    sink: &mut Sink<'_>,
) -> Result<Option<Rest<'t>>, SyntaxError> {
    if !text.trim_start().starts_with('{') {
        return Ok(Some(Rest { text, line: 1, error: None }));
    }
    let mut lines = LineCounter { text, offset: 0, line: 1 };
    let mut rest = text;
    for count in 0.. {
        let is_passed_over =
            |c: char| c.is_ascii_whitespace() || (c == '\u{feff}' && dialect == Dialect::Usher);
        let start = rest.trim_start_matches(is_passed_over);
        match Deserializer::from_str(start).into_iter::<&RawValue>().next() {
            Some(Ok(value)) => {
                document(value.get(), dialect, &mut lines, sink)?;
                rest = &start[value.get().len()..];
            }
            Some(Err(error)) => {
                let line = lines.line_of(rest);
                let error = not_json(lines.line_of(start), &error);
                let rest = Rest { text: rest, line, error: None };
                return if count > 1 {
                    Err(error)
                } else {
                    Ok(Some(Rest { error: Some(error), ..rest }))
                };
            }
            None => break,
        }
    }
    Ok(None)
}

/// Gives the items of a list for kubectl one by one, so that the list is never whole in memory.
fn document(
    source: &str,
    dialect: Dialect,
    lines: &mut LineCounter<'_>,
    sink: &mut Sink<'_>,
) -> Result<(), SyntaxError> {
    let line = lines.line_of(source);
    if dialect == Dialect::Usher {
        return sink(with_field_lines(parse(source, line)?, source));
    }
    let fields: BTreeMap<String, &RawValue> = serde_json::from_str(source).unwrap_or_default();
    let field = |name: &str| fields.get(name).map_or("", |value| value.get());
    let Ok(items) = serde_json::from_str::<Vec<&RawValue>>(field("items")) else {
        return sink(parse(source, line)?);
    };
    let text = |name: &str| serde_json::from_str::<String>(field(name)).unwrap_or_default();
    let api_version = text("apiVersion");
    let kind = text("kind");
    for item in items {
        let mut item = parse(item.get(), lines.line_of(item.get()))?;
        inherit_type(&mut item.value, &api_version, &kind);
        sink(Manifest { is_item: true, ..item })?;
    }
    Ok(())
}

fn parse(source: &str, line: usize) -> Result<Manifest, SyntaxError> {
    if source.len() > LARGE_BYTES {
        Document::parse(source.as_bytes()).map_err(|error| SyntaxError::new(line, error))?;
    }
    let value: Value = serde_json::from_str(source).map_err(|error| not_json(line, &error))?;
    Ok(Manifest::new(value, Lines::at(line)))
}

/// The error in a value that starts at `line`.
fn not_json(line: usize, error: &serde_json::Error) -> SyntaxError {
    let line = line + error.line().saturating_sub(1);
    let message = error.to_string();
    let cause = message.split(" at line ").next().unwrap_or_default();
    SyntaxError::new(
        line,
        format!("not valid JSON: {cause} at line {line} column {}", error.column()),
    )
}

/// Finds the lines of a value's parts by reading it again as YAML, of which JSON is a subset.
fn with_field_lines(mut manifest: Manifest, source: &str) -> Manifest {
    let piece = Piece { text: source, line: manifest.line() };
    _ = yaml::read(&piece, Dialect::Usher, &mut AliasBudget::default(), &mut |located| {
        manifest.lines = located.lines;
        manifest.duplicates = located.duplicates;
        Ok(())
    });
    manifest
}

/// Finds the lines of parts of a text, which are asked for in order.
struct LineCounter<'t> {
    text: &'t str,
    offset: usize,
    line: usize,
}

impl LineCounter<'_> {
    fn line_of(&mut self, part: &str) -> usize {
        let offset = part.as_ptr().addr().saturating_sub(self.text.as_ptr().addr());
        self.line += self.text.get(self.offset..offset).unwrap_or_default().matches('\n').count();
        self.offset = offset;
        self.line
    }
}
