//! A view of an object, whether it is built or part of a JSON document.

use std::cmp::Ordering;

use usher_eval::{
    CostMeter,
    value::{Val, map, same_text},
};

use super::{Halt, Type, Value, search};

/// A key and its value.
pub(crate) type Entry<'a> = (Value<'a>, Value<'a>);

#[derive(Clone, Copy)]
pub(crate) enum Object<'a> {
    /// Entries in the order of their keys.
    Built(&'a [Entry<'a>]),
    /// Entries that are in order only if there are more than [`map::SCANNED`].
    Json(&'a [map::Entry<'a>]),
}

impl<'a> Object<'a> {
    #[inline]
    pub(crate) fn len(self) -> usize {
        match self {
            Object::Built(entries) => entries.len(),
            Object::Json(entries) => entries.len(),
        }
    }

    /// The value whose key is the string `name`. It is not metered, so `name` must be a constant.
    #[inline]
    pub(crate) fn field(self, name: &str) -> Option<Value<'a>> {
        match self {
            Object::Json(entries) => map::field(entries, name).map(Value::from),
            Object::Built(entries) if entries.len() > map::SCANNED => bisect(entries, name),
            Object::Built(entries) => entries
                .iter()
                .find(|entry| matches!(entry.0, Value::String(key) if same_text(key, name)))
                .map(|entry| entry.1),
        }
    }

    /// The value whose key is `key`.
    #[inline]
    pub(crate) fn get(
        self,
        meter: &mut CostMeter,
        key: Value<'_>,
    ) -> Result<Option<Value<'a>>, Halt> {
        match (self, key) {
            (_, Value::String(name)) => {
                meter.work(2 + name.len() / 16)?;
                Ok(self.field(name))
            }
            (Object::Json(_), _) => Ok(None),
            (Object::Built(entries), _) => {
                let found = search(meter, entries, |entry| entry.0, key)?;
                Ok(found.ok().and_then(|at| entries.get(at)).map(|entry| entry.1))
            }
        }
    }

    /// The entries in the order of their keys, as OPA visits them.
    #[inline]
    pub(crate) fn sorted(self, meter: &mut CostMeter) -> Result<Entries<'a>, Halt> {
        let mut sorted = self.unsorted();
        if let Object::Json(entries) = self
            && let Some(order) = sorted.order.get_mut(..entries.len())
            && order.len() > 1
        {
            meter.work(entries.iter().map(|entry| 4 + entry.0.text_len() / 16).sum())?;
            sort_keys(entries, order);
        }
        Ok(sorted)
    }

    /// The entries in any order.
    #[inline]
    pub(crate) fn unsorted(self) -> Entries<'a> {
        Entries { object: self, next: 0, order: std::array::from_fn(|at| at as u8) }
    }
}

/// Sorts `order`, the indexes of a few JSON `entries`, by their keys. Most keys differ in their first
/// three bytes, which are compared without a call.
fn sort_keys(entries: &[map::Entry], order: &mut [u8]) {
    let key = |at: u8| match entries.get(usize::from(at)) {
        Some((Val::Str(key), _)) => key.as_bytes(),
        _ => &[],
    };
    let mut tagged = [0_u32; map::SCANNED];
    let tagged = tagged.get_mut(..order.len()).unwrap_or_default();
    for (tag, &at) in tagged.iter_mut().zip(order.iter()) {
        let byte = |place: usize| key(at).get(place).copied().unwrap_or(0);
        *tag = u32::from_be_bytes([byte(0), byte(1), byte(2), at]);
    }
    tagged.sort_unstable();
    for run in tagged.chunk_by_mut(|a, b| a >> 8 == b >> 8).filter(|run| run.len() > 1) {
        run.sort_unstable_by_key(|tag| key(*tag as u8));
    }
    order.iter_mut().zip(tagged).for_each(|(at, tag)| *at = *tag as u8);
}

#[inline(never)]
fn bisect<'a>(entries: &[Entry<'a>], name: &str) -> Option<Value<'a>> {
    let order = |entry: &Entry| -> Ordering {
        match entry.0 {
            Value::String(key) => key.cmp(name),
            other => other.type_of().cmp(&Type::String),
        }
    };
    entries.get(entries.binary_search_by(order).ok()?).map(|entry| entry.1)
}

impl<'a> From<Object<'a>> for Value<'a> {
    fn from(object: Object<'a>) -> Self {
        match object {
            Object::Built(entries) => Value::Object(entries),
            Object::Json(entries) => Value::JsonObject(entries),
        }
    }
}

/// An iterator over an object's entries.
#[derive(Clone)]
pub(crate) struct Entries<'a> {
    object: Object<'a>,
    next: usize,
    /// The order in which to visit the first entries of a JSON object.
    order: [u8; map::SCANNED],
}

impl<'a> Iterator for Entries<'a> {
    type Item = Entry<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Entry<'a>> {
        let entry = match self.object {
            Object::Built(entries) => *entries.get(self.next)?,
            Object::Json(entries) => {
                let at = self.order.get(self.next).map_or(self.next, |at| usize::from(*at));
                entries.get(at).map(|(key, value)| (key.into(), value.into()))?
            }
        };
        self.next += 1;
        Some(entry)
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        let left = self.object.len() - self.next;
        (left, Some(left))
    }
}

impl ExactSizeIterator for Entries<'_> {}
