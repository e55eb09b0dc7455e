//! Where the documents under `data` that are not rules come from.

use usher_eval::json::Json;

use super::{
    data::Found,
    machine::{Machine, Run},
};
use crate::value::{Halt, Value};

/// The cost of a read from the store, beyond what the store itself charges.
const READ_COST: usize = 8;

/// The bytes that the store may work through for one unit of work.
const STORE_BYTES_PER_WORK: usize = 4;

/// The most keys that the store is asked for at once. Any further keys lead into a document.
const MAX_STORE_KEYS: usize = 16;

/// Base documents, read on demand, so that a large inventory is never copied whole.
pub trait Store {
    /// What lies at `path` from the root of `data`, which may also lead into a document.
    ///
    /// `charge` is told bytes of work before it is done, and stops it by returning false. `None`
    /// stops the evaluation, as an interrupt does.
    fn read(&self, path: &[&str], charge: &mut dyn FnMut(usize) -> bool) -> Option<Stored<'_>>;
}

/// What a [`Store`] holds at a path.
#[derive(Debug)]
pub enum Stored<'a> {
    Nothing,
    Document(Json<'a>),
    /// An inner node, as its keys. They are sorted, and there is at least one.
    Keys(Vec<&'a str>),
}

impl Store for Json<'_> {
    /// A document is the store of its own fields.
    fn read(&self, path: &[&str], _: &mut dyn FnMut(usize) -> bool) -> Option<Stored<'_>> {
        let found = path.iter().try_fold(*self, |json, key| json.get(key));
        Some(found.map_or(Stored::Nothing, Stored::Document))
    }
}

impl<'a> Machine<'a> {
    #[inline(never)]
    pub(super) fn read_store(&mut self, path: &[Value<'a>]) -> Run<Found<'a>> {
        let Some(store) = self.store else { return Ok(Found::Nothing) };
        let mut names = [""; MAX_STORE_KEYS];
        let strings = path.iter().map_while(|key| key.as_str());
        let count = names.iter_mut().zip(strings).map(|(name, key)| *name = key).count();
        let names = names.get(..count).unwrap_or_default();
        let meter = &mut self.cx.meter;
        meter.charge(READ_COST + names.iter().map(|name| name.len() / 64).sum::<usize>())?;
        let mut charged = Ok(());
        let stored = store.read(names, &mut |bytes| {
            charged = meter.work(bytes / STORE_BYTES_PER_WORK);
            charged.is_ok()
        });
        charged?;
        let rest = path.get(count..).unwrap_or_default();
        match stored.ok_or(Halt::Interrupted)? {
            Stored::Document(json) => self.descend_stored(json.into(), rest),
            Stored::Keys(keys) if rest.is_empty() => {
                self.cx.meter.work(keys.len())?;
                Ok(Found::Keys(keys.into_iter().map(Value::String).collect()))
            }
            Stored::Keys(_) | Stored::Nothing => Ok(Found::Nothing),
        }
    }

    /// OPA's store knows keys by their text, so `data.a[2]` finds the field `"2"`.
    fn descend_stored(&mut self, mut value: Value<'a>, path: &[Value<'a>]) -> Run<Found<'a>> {
        for key in path {
            let found = match (value.as_object(), key) {
                (Some(object), Value::Int(number)) => object.field(&number.to_string()),
                _ => value.index(&mut self.cx.meter, *key)?,
            };
            let Some(found) = found else { return Ok(Found::Nothing) };
            value = found;
        }
        Ok(Found::Value(value))
    }
}
