//! Builds the new parts of a revision, within limits on memory and work.

use std::{cell::Cell, collections::BTreeMap};

use usher_cel::{
    Value,
    json::{Builder, Json, NullFrom},
};

use super::MutationError;
use crate::runtime::Context;

/// What one revision may allocate: room for a copy of the largest object that can be parsed.
const MAX_BYTES: usize = 64 << 20;
/// What one revision may take, in the units of [`Context::charge`]: about half a second.
const MAX_WORK: usize = 100_000_000;
/// The memory of one value in a document, apart from its text.
pub(super) const VALUE_BYTES: usize = 24;

/// Makes the values of one revision.
pub(crate) struct Editor<'a, 'c> {
    builder: Builder<'a>,
    context: &'c Context<'c>,
    bytes: Cell<usize>,
    work: Cell<usize>,
}

/// A value that can be changed in place. Only the maps and lists on the way to a change are opened.
pub(super) enum Node<'a> {
    Closed(Json<'a>),
    List(Vec<Node<'a>>),
    Map(OpenMap<'a>),
}

/// A map that can be changed in place. Only the fields that have been reached are held apart.
pub(super) struct OpenMap<'a> {
    base: Json<'a>,
    /// The fields that stand in for those of `base`. `None` is a removed one.
    reached: BTreeMap<&'a str, Option<Node<'a>>>,
}

impl<'a> OpenMap<'a> {
    /// The field of this name, to read, set or take. It is `None` while there is no such field.
    pub(super) fn field(&mut self, key: &'a str) -> &mut Option<Node<'a>> {
        self.reached.entry(key).or_insert_with(|| self.base.get(key).map(Node::Closed))
    }
}

impl<'a, 'c> Editor<'a, 'c> {
    pub(super) fn new(builder: Builder<'a>, context: &'c Context<'c>) -> Self {
        Self { builder, context, bytes: Cell::new(0), work: Cell::new(0) }
    }

    /// A deep copy of a value from CEL or from another document.
    pub(crate) fn copy<'v>(&self, value: impl Into<Value<'v>>) -> Result<Json<'a>, MutationError> {
        self.builder.copy(value.into(), NullFrom::Null, &|bytes| self.allocate(bytes))
    }

    /// A deep copy of an apply configuration, in which null stands for a field to remove.
    pub(crate) fn copy_configuration(&self, value: Value<'_>) -> Result<Json<'a>, MutationError> {
        self.builder.copy(value, NullFrom::EmptyOptional, &|bytes| self.allocate(bytes))
    }

    /// A copy of a default. It is accounted for afterwards, being no larger than the object.
    pub(crate) fn import(&self, value: &serde_json::Value) -> Result<Json<'a>, MutationError> {
        let imported = self.builder.import(value);
        self.allocate((1 + 2 * imported.len()) * VALUE_BYTES + value.as_str().map_or(0, str::len))?;
        Ok(imported)
    }

    pub(crate) fn text(&self, text: &str) -> Result<&'a str, MutationError> {
        self.allocate(text.len())?;
        Ok(self.builder.text(text))
    }

    pub(crate) fn list(&self, items: &[Json<'a>]) -> Result<Json<'a>, MutationError> {
        self.allocate((1 + items.len()) * VALUE_BYTES)?;
        Ok(self.builder.list(items))
    }

    pub(crate) fn object(&self, fields: &[(&'a str, Json<'a>)]) -> Result<Json<'a>, MutationError> {
        self.allocate((1 + 2 * fields.len()) * VALUE_BYTES)?;
        Ok(self.builder.object(fields))
    }

    /// `object` with each of these fields set or, for `None`, removed. No key may be given twice.
    pub(super) fn amend(
        &self,
        object: Json<'a>,
        changes: &[(&'a str, Option<Json<'a>>)],
    ) -> Result<Json<'a>, MutationError> {
        if changes.is_empty() {
            return Ok(object);
        }
        let fields = object.len() + changes.len();
        self.charge(8 * fields)?;
        self.allocate((1 + 2 * fields) * VALUE_BYTES)?;
        Ok(self.builder.amend(object, changes))
    }

    /// Makes the items or fields of a list or a map changeable. Any other value stays closed.
    pub(super) fn open<'n>(
        &self,
        node: &'n mut Node<'a>,
    ) -> Result<&'n mut Node<'a>, MutationError> {
        match *node {
            Node::Closed(list) if list.is_array() => {
                self.charge(list.len())?;
                *node = Node::List(list.items().map(Node::Closed).collect());
            }
            Node::Closed(map) if map.is_object() => {
                *node = Node::Map(OpenMap { base: map, reached: BTreeMap::new() });
            }
            _ => {}
        }
        Ok(node)
    }

    /// The value of a node, which is left closed.
    pub(super) fn close(&self, node: &mut Node<'a>) -> Result<Json<'a>, MutationError> {
        let closed = match node {
            Node::Closed(value) => return Ok(*value),
            Node::List(items) => {
                let items = items.iter_mut().map(|item| self.close(item));
                self.list(&items.collect::<Result<Vec<_>, _>>()?)?
            }
            Node::Map(OpenMap { base, reached }) => {
                let mut changes = Vec::with_capacity(reached.len());
                for (key, field) in reached {
                    changes.push((*key, field.as_mut().map(|it| self.close(it)).transpose()?));
                }
                self.amend(*base, &changes)?
            }
        };
        *node = Node::Closed(closed);
        Ok(closed)
    }

    /// Accounts for work that is about to be done.
    pub(crate) fn charge(&self, units: usize) -> Result<(), MutationError> {
        self.work.set(self.work.get().saturating_add(units));
        if self.work.get() > MAX_WORK {
            return Err(MutationError::TooMuchWork);
        }
        Ok(self.context.charge(units)?)
    }

    fn allocate(&self, bytes: usize) -> Result<(), MutationError> {
        self.bytes.set(self.bytes.get().saturating_add(bytes));
        if self.bytes.get() > MAX_BYTES {
            return Err(MutationError::TooLarge);
        }
        self.charge(1 + bytes / 16)
    }
}
