//! Follows a path under `data` through what `with` replaces, the rules and the store.

use super::{
    Stored,
    machine::{Frame, Machine, Run},
};
use crate::{
    program::{Node, Operand, Slot, Step},
    runtime::ArenaVec,
    value::{Halt, Value},
};

/// The cost of a read from the store, beyond what the store itself charges.
const READ_COST: usize = 8;

/// The bytes that the store may work through for one unit of work.
const STORE_BYTES_PER_WORK: usize = 4;

/// The most keys that the store is asked for at once. Any further keys lead into a document.
const MAX_STORE_KEYS: usize = 16;

/// What lies at a path.
enum Found<'a> {
    Nothing,
    Value(Value<'a>),
    /// An object that has not been built, as its keys in order.
    Keys(Vec<Value<'a>>),
}

impl<'a> From<Option<Value<'a>>> for Found<'a> {
    fn from(value: Option<Value<'a>>) -> Self {
        value.map_or(Found::Nothing, Found::Value)
    }
}

impl<'a> Machine<'a> {
    #[inline(never)]
    pub(super) fn data_step(
        &mut self,
        frame: Frame,
        path: &[Operand<'a>],
        into: Slot,
    ) -> Run<bool> {
        let value = self.with_path(frame, path, Self::document)?;
        Ok(self.put(frame, into, value))
    }

    #[inline(never)]
    pub(super) fn each_data_key(
        &mut self,
        frame: Frame,
        path: &[Operand<'a>],
        key: Slot,
        rest: &'a [Step<'a>],
    ) -> Run<bool> {
        let keys = match self.with_path(frame, path, |machine, path| machine.find(path))? {
            Found::Nothing => Vec::new(),
            Found::Keys(keys) => keys,
            Found::Value(of) => return self.each_key(frame, of, key, rest),
        };
        for each in keys {
            self.set(frame, key, each);
            if self.run(frame, rest)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Calls `read` with the values of `path`, in a buffer that is used again.
    fn with_path<T>(
        &mut self,
        frame: Frame,
        path: &[Operand<'a>],
        read: impl FnOnce(&mut Self, &mut ArenaVec<'a, Value<'a>>) -> Run<T>,
    ) -> Run<T> {
        self.cx.meter.charge(path.len())?;
        let mut keys = std::mem::replace(&mut self.spare_path, ArenaVec::new_in(self.cx.arena));
        keys.clear();
        for operand in path {
            let key = self.get(frame, operand);
            self.cx.push(&mut keys, key)?;
        }
        let result = read(self, &mut keys);
        self.spare_path = keys;
        result
    }

    /// The whole document at `path`.
    fn document(&mut self, path: &mut ArenaVec<'a, Value<'a>>) -> Run<Option<Value<'a>>> {
        let keys = match self.find(path)? {
            Found::Nothing => return Ok(None),
            Found::Value(value) => return Ok(Some(value)),
            Found::Keys(keys) => keys,
        };
        let mut entries = self.cx.vec(keys.len())?;
        for key in keys {
            self.cx.push(path, key)?;
            self.nest()?;
            let value = self.document(path)?;
            self.nesting -= 1;
            path.pop();
            entries.extend(value.map(|value| (key, value)));
        }
        Ok(Some(Value::Object(entries.into_bump_slice())))
    }

    fn find(&mut self, path: &[Value<'a>]) -> Run<Found<'a>> {
        let mut keys = Vec::new();
        for &(replaced, value) in self.scope.data {
            if let Some(within) = self.strip_prefix(path, replaced)? {
                return self.descend(Some(value), within);
            }
            keys.extend(self.strip_prefix(replaced, path)?.and_then(<[_]>::first));
        }
        let mut node = Some(&self.code.root);
        let mut rest = path;
        while let Some(Node { rule, children }) = node {
            if let Some(rule) = rule {
                let value = self.rule(*rule)?;
                return self.descend(value, rest);
            }
            let Some((key, after)) = rest.split_first() else { break };
            node = key.as_str().and_then(|key| children.get(key));
            rest = after;
        }
        let stored = self.read_store(path)?;
        if node.is_none() && keys.is_empty() {
            return Ok(stored);
        }
        keys.extend(node.into_iter().flat_map(|it| it.children.keys()).map(|it| Value::String(it)));
        self.merge_keys(keys, stored)
    }

    /// An object with `keys` and those that the store has at the same path.
    #[inline(never)]
    fn merge_keys(&mut self, mut keys: Vec<Value<'a>>, stored: Found<'a>) -> Run<Found<'a>> {
        match stored {
            Found::Nothing => {}
            Found::Keys(stored) => keys.extend(stored),
            Found::Value(stored) => {
                let entries = stored.as_object().into_iter().flat_map(|object| object.unsorted());
                keys.extend(entries.map(|(key, _)| key));
            }
        }
        let keys = self.cx.collect(keys)?;
        Ok(Found::Keys(self.cx.set(keys)?.members()))
    }

    fn descend(&mut self, mut value: Option<Value<'a>>, path: &[Value<'a>]) -> Run<Found<'a>> {
        for key in path {
            let Some(collection) = value else { break };
            value = collection.index(&mut self.cx.meter, *key)?;
        }
        Ok(value.into())
    }

    #[inline(never)]
    fn read_store(&mut self, path: &[Value<'a>]) -> Run<Found<'a>> {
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
            Stored::Document(json) => self.descend(Some(json.into()), rest),
            Stored::Keys(keys) if rest.is_empty() => {
                self.cx.meter.work(keys.len())?;
                Ok(Found::Keys(keys.into_iter().map(Value::String).collect()))
            }
            Stored::Keys(_) | Stored::Nothing => Ok(Found::Nothing),
        }
    }
}
