//! Remembers the results of costly calls and comprehensions, which loops would otherwise repeat.
//!
//! OPA remembers every call. Most are quicker to repeat than to look up, so a result is kept here
//! only once it has proved costly, and the usual evaluation keeps none.

use std::hash::BuildHasher;

use foldhash::{HashMap, HashMapExt, fast::FixedState};

use super::machine::{Frame, Machine, Run};
use crate::{program::Operand, value::Value};

/// The work, about 5 µs, from which a result is worth keeping.
pub(super) const COSTLY: u64 = 1000;

/// The longest string that is known by its content. A longer one is known by its address.
const MAX_COMPARED_BYTES: usize = 256;

/// A function or a step, by its address in the program.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Site(usize);

impl Site {
    #[inline]
    pub(super) fn of<T>(code: &T) -> Site {
        Site(std::ptr::from_ref(code).addr())
    }

    /// This site's bit in [`Memo::sites`].
    #[inline]
    fn bit(self) -> u64 {
        1 << (self.0 / 8 % 61)
    }
}

/// What tells a value from others without following it. Equal values may have two identities.
#[derive(PartialEq, Eq, Hash)]
enum Identity<'a> {
    Scalar(u64),
    Text(&'a str),
    Slice { address: usize, len: usize },
}

fn identity(value: Value<'_>) -> (std::mem::Discriminant<Value<'_>>, Identity<'_>) {
    fn slice<T>(items: &[T]) -> Identity<'static> {
        Identity::Slice { address: items.as_ptr().addr(), len: items.len() }
    }
    let identity = match value {
        Value::Null => Identity::Scalar(0),
        Value::Bool(value) => Identity::Scalar(value.into()),
        Value::Int(value) => Identity::Scalar(value.cast_unsigned()),
        Value::Double(value) => Identity::Scalar(value.to_bits()),
        Value::String(text) | Value::Decimal(text) if text.len() <= MAX_COMPARED_BYTES => {
            Identity::Text(text)
        }
        Value::String(text) | Value::Decimal(text) => slice(text.as_bytes()),
        Value::Array(items) | Value::Set(items) => slice(items),
        Value::JsonArray(items) => slice(items),
        Value::Object(entries) => slice(entries),
        Value::JsonObject(entries) => slice(entries),
    };
    (std::mem::discriminant(&value), identity)
}

#[derive(Default)]
pub(super) struct Memo<'a> {
    /// A filter of the sites that have entries, so that other sites need no lookup.
    sites: u64,
    /// The entries, by their site, their scope and the hash of their arguments.
    entries: Option<HashMap<(Site, u64, u64), Entry<'a>>>,
}

struct Entry<'a> {
    arguments: &'a [Value<'a>],
    result: Option<Value<'a>>,
}

impl<'a> Machine<'a> {
    /// The result of `compute`, which depends only on the values of `arguments` and on the scope.
    #[inline(always)]
    pub(super) fn memoized(
        &mut self,
        site: Site,
        frame: Frame,
        arguments: &[Operand<'a>],
        compute: impl FnOnce(&mut Self) -> Run<Option<Value<'a>>>,
    ) -> Run<Option<Value<'a>>> {
        if self.may_recall(site)
            && let Some(known) = self.recall(site, frame, arguments)?
        {
            return Ok(known);
        }
        let start = self.cx.meter.effort();
        let result = compute(self)?;
        if self.cx.meter.effort() - start >= COSTLY {
            self.remember(site, frame, arguments, result)?;
        }
        Ok(result)
    }

    #[inline]
    pub(super) fn may_recall(&self, site: Site) -> bool {
        self.memo.sites & site.bit() != 0
    }

    #[inline(never)]
    pub(super) fn recall(
        &mut self,
        site: Site,
        frame: Frame,
        arguments: &[Operand<'a>],
    ) -> Run<Option<Option<Value<'a>>>> {
        self.cx.meter.charge(2 + 2 * arguments.len())?;
        let key = self.memo_key(site, frame, arguments);
        let entry = self.memo.entries.as_ref().and_then(|entries| entries.get(&key));
        let given = arguments.iter().map(|argument| identity(self.get(frame, argument)));
        let is_same = |entry: &&Entry<'a>| entry.arguments.iter().map(|it| identity(*it)).eq(given);
        Ok(entry.filter(is_same).map(|entry| entry.result))
    }

    #[inline(never)]
    pub(super) fn remember(
        &mut self,
        site: Site,
        frame: Frame,
        arguments: &[Operand<'a>],
        result: Option<Value<'a>>,
    ) -> Run<()> {
        let key = self.memo_key(site, frame, arguments);
        self.cx.meter.allocate(2 * (size_of_val(&key) + size_of::<Entry>()))?;
        let arguments = self.values(frame, arguments)?;
        self.memo.entries.get_or_insert_with(HashMap::new).insert(key, Entry { arguments, result });
        self.memo.sites |= site.bit();
        Ok(())
    }

    fn memo_key(&self, site: Site, frame: Frame, arguments: &[Operand<'a>]) -> (Site, u64, u64) {
        let hash = arguments.iter().fold(0, |hash, argument| {
            FixedState::default().hash_one((hash, identity(self.get(frame, argument))))
        });
        (site, self.scope.id, hash)
    }
}
