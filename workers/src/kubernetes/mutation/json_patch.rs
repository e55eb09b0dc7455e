//! JSON Patch as the API server applies it, which is more lenient than RFC 6902: a missing key
//! reads as null and can be replaced, and a negative index counts from the end.

use usher_cel::json::Json;

use super::{
    MutationError,
    editor::{Editor, Node, VALUE_BYTES},
};

/// What one patch may add. No object that Kubernetes stores is this large or this deep. Without
/// limits, a few `copy` operations could double an object until memory or the stack ran out.
const MAX_ADDED_BYTES: usize = 8 << 20;
const MAX_DEPTH: usize = 200;

/// Why one operation does not apply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Inapplicable {
    #[error("no such operation")]
    UnknownOperation,
    #[error("a path starts with /")]
    RelativePath,
    #[error("its parent is missing")]
    NoParent,
    #[error("there is no such key")]
    NoKey,
    #[error("a list's index is not a number")]
    IndexNotANumber,
    #[error("a list's index is out of range")]
    IndexOutOfRange,
    #[error("the object would grow too large")]
    TooLarge,
}

/// The patched object. `None` if a `test` operation failed.
pub(crate) fn apply<'a>(
    object: Json<'a>,
    patch: Json<'a>,
    editor: &Editor<'a, '_>,
) -> Result<Option<Json<'a>>, MutationError> {
    if !patch.is_array() {
        return Err(MutationError::NotAPatch);
    }
    let mut root = Node::Closed(object);
    let mut added_bytes = 0;
    for operation in patch.items() {
        if !Operation::read(operation, editor)?.apply(&mut root, &mut added_bytes)? {
            return Ok(None);
        }
    }
    editor.close(&mut root).map(Some)
}

/// One operation of a patch.
struct Operation<'a, 'e, 'c> {
    op: &'a str,
    path: &'a str,
    from: &'a str,
    value: Json<'a>,
    editor: &'e Editor<'a, 'c>,
}

impl<'a, 'e, 'c> Operation<'a, 'e, 'c> {
    fn read(operation: Json<'a>, editor: &'e Editor<'a, 'c>) -> Result<Self, MutationError> {
        let text = |key: &str| {
            let text = operation.get(key).map_or(Some(""), Json::as_str);
            text.filter(|_| operation.is_object()).ok_or(MutationError::NotAPatch)
        };
        let value = operation.at(&["value"]);
        Ok(Self { op: text("op")?, path: text("path")?, from: text("from")?, value, editor })
    }

    /// Changes `root`. False if this is a `test` that fails.
    fn apply(&self, root: &mut Node<'a>, added_bytes: &mut usize) -> Result<bool, MutationError> {
        self.editor.charge(32 + self.path.len() + self.from.len())?;
        let value = match self.op {
            "test" => return self.test(root),
            "remove" => return self.take(root, self.path).map(|_| true),
            "add" | "replace" => self.value,
            "move" => self.editor.close(&mut self.take(root, self.from)?)?,
            "copy" => self.get(root, self.from)?,
            _ => return Err(self.error(Inapplicable::UnknownOperation)),
        };
        let depth_left = MAX_DEPTH.checked_sub(self.path.matches('/').count());
        let depth_left = depth_left.ok_or_else(|| self.error(Inapplicable::TooLarge))?;
        self.measure(value, depth_left, added_bytes)?;
        self.put(root, Node::Closed(value)).map(|()| true)
    }

    fn test(&self, root: &mut Node<'a>) -> Result<bool, MutationError> {
        // Comparing takes no longer than walking the expected value.
        self.measure(self.value, MAX_DEPTH, &mut 0)?;
        let actual = self.get(root, self.path)?;
        // JSON text has no difference between 1.0 and 1.
        let is_same_number = actual.as_i64().is_some() != self.value.as_i64().is_some()
            && actual.as_f64().is_some_and(|number| Some(number) == self.value.as_f64());
        Ok(is_same_number || self.value == actual)
    }

    fn get(&self, root: &mut Node<'a>, pointer: &'a str) -> Result<Json<'a>, MutationError> {
        if pointer.is_empty() {
            return self.editor.close(root);
        }
        let node = match self.parent(root, pointer)? {
            (Node::Map(map), key) => map.field(key).as_mut(),
            (Node::List(items), key) => {
                let index = self.index(key, items.len())?;
                items.get_mut(index)
            }
            _ => return Err(self.error(Inapplicable::NoParent)),
        };
        node.map_or(Ok(Json::null()), |node| self.editor.close(node))
    }

    fn take(&self, root: &mut Node<'a>, pointer: &'a str) -> Result<Node<'a>, MutationError> {
        match self.parent(root, pointer)? {
            (Node::Map(map), key) => {
                map.field(key).take().ok_or_else(|| self.error(Inapplicable::NoKey))
            }
            (Node::List(items), key) => {
                let index = self.index(key, items.len())?;
                self.editor.charge((items.len() - index) / 2)?;
                Ok(items.remove(index))
            }
            _ => Err(self.error(Inapplicable::NoParent)),
        }
    }

    fn put(&self, root: &mut Node<'a>, value: Node<'a>) -> Result<(), MutationError> {
        if self.path.is_empty() {
            *root = value;
            return Ok(());
        }
        match self.parent(root, self.path)? {
            (Node::Map(map), key) => *map.field(key) = Some(value),
            (Node::List(items), key) if self.op == "replace" => {
                let index = self.index(key, items.len())?;
                items[index] = value;
            }
            (Node::List(items), "-") => items.push(value),
            (Node::List(items), key) => {
                let index = self.index(key, items.len() + 1)?;
                self.editor.charge((items.len() - index) / 2)?;
                items.insert(index, value);
            }
            _ => return Err(self.error(Inapplicable::NoParent)),
        }
        Ok(())
    }

    /// The opened container that a pointer ends in, and the pointer's last key.
    fn parent<'n>(
        &self,
        root: &'n mut Node<'a>,
        pointer: &'a str,
    ) -> Result<(&'n mut Node<'a>, &'a str), MutationError> {
        let keys = pointer.strip_prefix('/');
        let keys = keys.ok_or_else(|| self.error(Inapplicable::RelativePath))?;
        let mut keys = keys.split('/');
        let last = self.unescape(keys.next_back().unwrap_or_default())?;
        let mut container = self.editor.open(root)?;
        for key in keys {
            let child = match container {
                Node::Map(map) => map.field(self.unescape(key)?).as_mut(),
                Node::List(items) => {
                    let index = self.index(key, items.len())?;
                    items.get_mut(index)
                }
                Node::Closed(_) => None,
            };
            container =
                self.editor.open(child.ok_or_else(|| self.error(Inapplicable::NoParent))?)?;
        }
        Ok((container, last))
    }

    fn unescape(&self, key: &'a str) -> Result<&'a str, MutationError> {
        match key.contains('~') {
            true => self.editor.text(&key.replace("~1", "/").replace("~0", "~")),
            false => Ok(key),
        }
    }

    /// The index that `key` stands for, which is below `len`.
    fn index(&self, key: &str, len: usize) -> Result<usize, MutationError> {
        let index: isize = key.parse().map_err(|_| self.error(Inapplicable::IndexNotANumber))?;
        let index = usize::try_from(index).ok().or_else(|| len.checked_add_signed(index));
        index.filter(|index| *index < len).ok_or_else(|| self.error(Inapplicable::IndexOutOfRange))
    }

    /// Adds the size of `value` to `bytes`, and fails past either limit.
    fn measure(
        &self,
        value: Json<'_>,
        depth_left: usize,
        bytes: &mut usize,
    ) -> Result<(), MutationError> {
        let own_bytes = VALUE_BYTES + value.as_str().map_or(0, str::len);
        self.editor.charge(own_bytes / 16)?;
        *bytes += own_bytes;
        if *bytes > MAX_ADDED_BYTES || (depth_left == 0 && !value.is_empty()) {
            return Err(self.error(Inapplicable::TooLarge));
        }
        for (key, child) in value.entries().chain(value.items().map(|item| ("", item))) {
            *bytes += key.len();
            self.measure(child, depth_left - 1, bytes)?;
        }
        Ok(())
    }

    fn error(&self, cause: Inapplicable) -> MutationError {
        MutationError::Operation { op: self.op.to_owned(), path: self.path.to_owned(), cause }
    }
}
