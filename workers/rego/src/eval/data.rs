//! Follows a path under `data` through what `with` replaces, the rules and the store.

use super::{
    loops::{Loop, Until},
    machine::{Frame, Machine, Run},
    memo::Site,
};
use crate::{
    program::{Node, Operand, Order, Slot, Step},
    runtime::ArenaVec,
    value::{MAX_DEPTH, Value, deeper},
};

/// What lies at a path.
pub(super) enum Found<'a> {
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
        step: &Step,
        path: &[Operand<'a>],
        into: Slot,
    ) -> Run<bool> {
        let value = self.memoized(Site::of(step), frame, path, |machine| {
            machine.with_path(frame, path, Self::document)
        })?;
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
        let each =
            Loop { key, value: key, order: Order::Sorted, body: rest, until: Until::Solution };
        match self.with_path(frame, path, |machine, path| machine.find(path))? {
            Found::Nothing => Ok(false),
            Found::Keys(keys) => self.each_entry(frame, keys.into_iter().map(|it| (it, it)), &each),
            Found::Value(of) => self.each(frame, of, &each),
        }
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
            let value = self.document(path).and_then(|value| self.under_stored(path, value));
            self.nesting -= 1;
            path.pop();
            entries.extend(value?.map(|value| (key, value)));
        }
        Ok(Some(Value::Object(entries.into_bump_slice())))
    }

    /// Within a larger document, what the store holds at a rule's path outranks the rule's value.
    #[inline(never)]
    fn under_stored(
        &mut self,
        path: &[Value<'a>],
        value: Option<Value<'a>>,
    ) -> Run<Option<Value<'a>>> {
        let node =
            path.iter().try_fold(&self.code.root, |node, key| node.children.get(key.as_str()?));
        if node.is_none_or(|node| node.rule.is_none()) || !self.scope.data.is_empty() {
            return Ok(value);
        }
        match self.read_store(path)? {
            Found::Value(stored) => self.merge(stored, value, MAX_DEPTH).map(Some),
            _ => Ok(value),
        }
    }

    /// `upper`, with the fields of `lower` that it lacks wherever both are objects.
    fn merge(
        &mut self,
        upper: Value<'a>,
        lower: Option<Value<'a>>,
        depth: usize,
    ) -> Run<Value<'a>> {
        let Some((upper, lower)) = upper.as_object().zip(lower.and_then(Value::as_object)) else {
            return Ok(upper);
        };
        let mut entries = self.cx.collect(lower.unsorted())?;
        for (key, value) in upper.unsorted() {
            let beneath = lower.get(&mut self.cx.meter, key)?;
            let merged = self.merge(value, beneath, deeper(depth)?)?;
            self.cx.push(&mut entries, (key, merged))?;
        }
        Ok(self.cx.object(entries)?)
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
}
