//! Turns simd-json's flat tape into slices, so that indexing and lookup need no scan.

use std::{cell::RefCell, mem, slice::Iter};

use bumpalo::Bump;
use simd_json::{Buffers, Node, StaticNode, Tape};

use super::{MAX_DEPTH, Storage};
use crate::value::{Val, map};

/// The longest text that is parsed with its thread's shared buffers. A longer text gets its own, so
/// that large buffers do not stay behind.
const SHARED_BUFFER_BYTES: usize = 64 * 1024;

/// The spare bytes that the parser needs after a text. With room for them, a text is not moved.
pub(super) const PADDING: usize = simd_json::INPUT_PADDING;

thread_local! {
    static SHARED: RefCell<(Buffers, Tape<'static>)> =
        RefCell::new((Buffers::with_max_depth(0, MAX_DEPTH), Tape(Vec::new())));
}

/// Parses the storage's text in place. The error is the offset at which the parser stopped.
pub(super) fn parse(storage: &mut Storage) -> Result<Val<'_>, usize> {
    let length = storage.text.len();
    if length > SHARED_BUFFER_BYTES {
        return parse_with(
            storage,
            &mut Buffers::with_max_depth(length, MAX_DEPTH),
            &mut Tape(Vec::new()),
        );
    }
    SHARED.with_borrow_mut(|(buffers, spare_tape)| {
        let mut tape = mem::replace(spare_tape, Tape(Vec::new()));
        let root = parse_with(storage, buffers, &mut tape);
        *spare_tape = tape.reset();
        root
    })
}

fn parse_with<'a>(
    Storage { text, values, .. }: &'a mut Storage,
    buffers: &mut Buffers,
    tape: &mut Tape<'a>,
) -> Result<Val<'a>, usize> {
    let length = text.len();
    text.resize(length + PADDING, 0);
    simd_json::fill_tape_padded(text, length, buffers, tape).map_err(|error| error.index())?;
    *values = Bump::with_capacity(tape.0.len() * size_of::<Val>());
    Ok(next(&mut tape.0.iter(), values))
}

#[inline(always)]
fn next<'a>(nodes: &mut Iter<'_, Node<'a>>, arena: &'a Bump) -> Val<'a> {
    match nodes.next() {
        Some(Node::String(text)) => Val::Str(text),
        Some(Node::Object { len: 0, .. }) => Val::Map(&[]),
        Some(Node::Object { len, .. }) => Val::Map(object(*len, nodes, arena)),
        Some(Node::Array { len, .. }) => Val::List(array(*len, nodes, arena)),
        Some(Node::Static(StaticNode::Bool(value))) => Val::Bool(*value),
        Some(Node::Static(StaticNode::I64(value))) => Val::Int(*value),
        Some(Node::Static(StaticNode::U64(value))) => {
            i64::try_from(*value).map_or(Val::Double(*value as f64), Val::Int)
        }
        Some(Node::Static(StaticNode::F64(value))) => Val::Double(*value),
        Some(Node::Static(StaticNode::Null)) | None => Val::Null,
    }
}

fn array<'a>(len: usize, nodes: &mut Iter<'_, Node<'a>>, arena: &'a Bump) -> &'a [Val<'a>] {
    arena.alloc_slice_fill_with(len, |_| next(nodes, arena))
}

fn object<'a>(len: usize, nodes: &mut Iter<'_, Node<'a>>, arena: &'a Bump) -> &'a [map::Entry<'a>] {
    // One bit a key: most keys are thereby known to be new, with no comparing.
    let mut seen = 0_u64;
    let mut suspects = 0_u64;
    let entries = arena.alloc_slice_fill_with(len, |at| {
        let key = if let Some(Node::String(key)) = nodes.next() { *key } else { "" };
        let last = key.as_bytes().last().map_or(0, |byte| usize::from(*byte));
        let bit = 1 << ((key.len() * 11 + last) % 64);
        suspects |= u64::from(seen & bit != 0) << (at % 64);
        seen |= bit;
        (Val::Str(key), next(nodes, arena))
    });
    if len > map::SCANNED || repeats_a_key(entries, suspects) {
        map::arrange(entries)
    } else {
        entries
    }
}

/// Whether a key at one of these positions, which are given as bits, is also at an earlier one.
fn repeats_a_key(entries: &[map::Entry<'_>], mut positions: u64) -> bool {
    while positions != 0 {
        if let Some((earlier, [(key, _), ..])) =
            entries.split_at_checked(positions.trailing_zeros() as usize)
            && map::get(earlier, key).is_some()
        {
            return true;
        }
        positions &= positions - 1;
    }
    false
}
