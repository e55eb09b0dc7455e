//! JSON values one after another, which covers JSON Lines.

use serde_json::{Deserializer, Value};

use super::{
    SyntaxError,
    tree::{Lines, Manifest},
    yaml,
};

pub(super) fn parse(text: &str) -> Result<Vec<Manifest>, SyntaxError> {
    let mut stream = Deserializer::from_str(text).into_iter::<Value>();
    let mut manifests = Vec::new();
    let mut start = 0;
    let mut line = 1;
    while let Some(value) = stream.next() {
        let value =
            value.map_err(|e| SyntaxError::new(e.line(), format!("not valid JSON: {e}")))?;
        let source = text.get(start..stream.byte_offset()).unwrap_or_default();
        manifests.push(located(value, source, line));
        start = stream.byte_offset();
        line += source.matches('\n').count();
    }
    Ok(manifests)
}

/// Finds the lines of a value's parts by reading it again as YAML, of which JSON is a subset.
fn located(value: Value, source: &str, line: usize) -> Manifest {
    let own = source.trim_start();
    let line = line + source.matches('\n').count() - own.matches('\n').count();
    let Some(mut manifest) = yaml::parse(own).ok().and_then(|mut parsed| parsed.pop()) else {
        return Manifest::new(value, Lines::at(line));
    };
    shift(&mut manifest.lines, line - 1);
    manifest.duplicates.iter_mut().for_each(|(at, _)| *at += line - 1);
    Manifest { value, ..manifest }
}

fn shift(lines: &mut Lines, by: usize) {
    lines.line += by;
    lines.fields.values_mut().chain(&mut lines.items).for_each(|part| shift(part, by));
}
