//! Builds the object of rules whose heads have several keys, such as `p[a].b[c]`.

use super::machine::{Machine, Run};
use crate::{
    program::Leaf,
    value::{Value, equal},
};

/// What one solution of a body puts into the object.
#[derive(Clone, Copy)]
struct Insertion<'a> {
    keys: &'a [Value<'a>],
    value: Value<'a>,
    leaf: Leaf,
}

impl<'a> Machine<'a> {
    /// Takes what a nested rule has yielded since `start`, and makes its object.
    pub(super) fn collect_nested(&mut self, start: usize) -> Run<Value<'a>> {
        let solutions = self.yielded.get(start..).unwrap_or_default().as_chunks().0;
        let mut insertions = self.cx.collect(solutions.iter().map(|&[keys, value, code]| {
            let keys = if let Value::Array(keys) = keys { keys } else { &[] };
            let leaf = [Leaf::Member, Leaf::Default].into_iter().find(|it| code == (*it).into());
            Insertion { keys, value, leaf: leaf.unwrap_or(Leaf::Value) }
        }))?;
        self.yielded.truncate(start);
        self.cx.sort(&mut insertions, |insertion| Value::Array(insertion.keys))?;
        self.object_of(&insertions, 0)
    }

    /// The object of sorted `insertions`, all of which have more than `depth` keys.
    fn object_of(&mut self, mut insertions: &[Insertion<'a>], depth: usize) -> Run<Value<'a>> {
        let key_of = |insertion: &Insertion<'a>| insertion.keys.get(depth).copied();
        let mut entries = self.cx.vec(0)?;
        while let Some(key) = insertions.first().and_then(key_of) {
            let mut count = 1;
            while let Some(next) = insertions.get(count).and_then(key_of)
                && equal(&mut self.cx.meter, key, next)?
            {
                count += 1;
            }
            let (same_key, rest) = insertions.split_at_checked(count).unwrap_or_default();
            let value = self.value_of(same_key, depth + 1)?;
            self.cx.push(&mut entries, (key, value))?;
            insertions = rest;
        }
        Ok(Value::Object(entries.into_bump_slice()))
    }

    /// The value of sorted `insertions`, which agree on their first `depth` keys.
    fn value_of(&mut self, insertions: &[Insertion<'a>], depth: usize) -> Run<Value<'a>> {
        self.cx.meter.work(insertions.len())?;
        let Some(shortest) = insertions.first().filter(|first| first.keys.len() == depth) else {
            return self.object_of(insertions, depth);
        };
        let given = insertions.iter().filter(|it| it.leaf != Leaf::Default);
        let Some(first) = given.clone().next() else { return Ok(shortest.value) };
        for other in given.clone() {
            let agrees = other.keys.len() == depth
                && other.leaf == first.leaf
                && (first.leaf == Leaf::Member
                    || equal(&mut self.cx.meter, first.value, other.value)?);
            if !agrees {
                return Err(self.conflict("object keys must be unique"));
            }
        }
        if first.leaf == Leaf::Value {
            return Ok(first.value);
        }
        let members = self.cx.collect(given.map(|it| it.value))?;
        Ok(self.cx.set(members)?)
    }
}
