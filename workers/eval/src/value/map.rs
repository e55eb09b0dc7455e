//! Maps, as slices of entries: scanned while small, sorted and bisected when large.

use super::{Val, same_text};

pub type Entry<'a> = (Val<'a>, Val<'a>);

/// The most entries in a map that is scanned. Up to this size, a scan that mostly compares lengths
/// beats bisection.
pub const SCANNED: usize = 32;

/// Keys as they compare: `1`, `1u` and `1.0` are one key.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Key<'a> {
    Bool(bool),
    Whole(i128),
    Fraction(u64),
    Text(&'a str),
    Type(&'a str),
    Duration(i64),
    Timestamp(i128),
    Null,
    /// A key of any other type. Go compares such keys by address, so they never equal one another.
    Unique,
}

#[inline]
fn key<'a>(value: &Val<'a>) -> Key<'a> {
    match *value {
        Val::Str(text) => Key::Text(text),
        Val::Bool(value) => Key::Bool(value),
        Val::Int(value) => Key::Whole(value.into()),
        Val::Uint(value) => Key::Whole(value.into()),
        Val::Double(value) if value.fract() == 0.0 && value.abs() < 1e30 => {
            Key::Whole(value as i128)
        }
        Val::Double(value) if !value.is_nan() => Key::Fraction(value.to_bits()),
        Val::Type(name) => Key::Type(name),
        Val::Duration(nanos) => Key::Duration(nanos),
        Val::Timestamp(time) => Key::Timestamp(time.nanos()),
        Val::Null => Key::Null,
        _ => Key::Unique,
    }
}

#[inline]
fn same_key(a: &Val, b: &Val) -> bool {
    match (a, b) {
        (Val::Str(a), Val::Str(b)) => same_text(a, b),
        _ => key(a) == key(b) && key(a) != Key::Unique,
    }
}

/// Makes `entries` fit for lookup. Of entries with equal keys, only the last stays.
pub fn arrange<'s, 'a>(entries: &'s mut [Entry<'a>]) -> &'s [Entry<'a>] {
    let sorted = entries.len() > SCANNED;
    if sorted {
        entries.sort_by(|a, b| key(&a.0).cmp(&key(&b.0)));
    }
    let lookahead = if sorted { 1 } else { SCANNED };
    let mut kept = 0;
    for at in 0..entries.len() {
        let Some([entry, later @ ..]) = entries.get(at..) else { break };
        if !later.iter().take(lookahead).any(|other| same_key(&entry.0, &other.0)) {
            if kept != at {
                entries.swap(kept, at);
            }
            kept += 1;
        }
    }
    entries.get(..kept).unwrap_or_default()
}

/// The value whose key is the string `name`.
#[inline]
pub fn field<'a>(entries: &'a [Entry<'a>], name: &str) -> Option<&'a Val<'a>> {
    if entries.len() > SCANNED {
        return bisect(entries, &Key::Text(name));
    }
    entries
        .iter()
        .find(|entry| matches!(entry.0, Val::Str(key) if same_text(key, name)))
        .map(|e| &e.1)
}

/// The position of the entry whose key is the string `name`.
pub(crate) fn position(entries: &[Entry<'_>], name: &str) -> Option<usize> {
    if entries.len() > SCANNED {
        return sorted_position(entries, &Key::Text(name));
    }
    entries.iter().position(|entry| matches!(entry.0, Val::Str(key) if same_text(key, name)))
}

#[inline]
pub fn get<'a>(entries: &'a [Entry<'a>], wanted: &Val) -> Option<&'a Val<'a>> {
    match key(wanted) {
        Key::Text(name) => field(entries, name),
        Key::Unique => None,
        wanted if entries.len() > SCANNED => bisect(entries, &wanted),
        wanted => entries.iter().find(|entry| key(&entry.0) == wanted).map(|entry| &entry.1),
    }
}

#[inline(never)]
fn bisect<'a>(entries: &'a [Entry<'a>], wanted: &Key) -> Option<&'a Val<'a>> {
    entries.get(sorted_position(entries, wanted)?).map(|entry| &entry.1)
}

fn sorted_position(entries: &[Entry<'_>], wanted: &Key) -> Option<usize> {
    entries.binary_search_by(|entry| key(&entry.0).cmp(wanted)).ok()
}

/// The work of finding `key`, by the meter's measure.
#[inline]
pub fn lookup_work(key: &Val) -> usize {
    if let Val::Str(text) = key { 4 + text.len() / 16 } else { 8 }
}
