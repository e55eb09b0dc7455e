//! A view of an array, whether it is built or part of a JSON document.

use std::ops::Range;

use usher_eval::value::Val;

use super::Value;

#[derive(Clone, Copy)]
pub(crate) enum Array<'a> {
    Built(&'a [Value<'a>]),
    Json(&'a [Val<'a>]),
}

impl<'a> Array<'a> {
    #[inline]
    pub(crate) fn len(self) -> usize {
        match self {
            Array::Built(items) => items.len(),
            Array::Json(items) => items.len(),
        }
    }

    #[inline]
    pub(crate) fn is_empty(self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub(crate) fn get(self, at: usize) -> Option<Value<'a>> {
        match self {
            Array::Built(items) => items.get(at).copied(),
            Array::Json(items) => items.get(at).map(Value::from),
        }
    }

    /// A part of the array, which is empty if `range` does not fit.
    pub(crate) fn slice(self, range: Range<usize>) -> Array<'a> {
        match self {
            Array::Built(items) => Array::Built(items.get(range).unwrap_or_default()),
            Array::Json(items) => Array::Json(items.get(range).unwrap_or_default()),
        }
    }

    #[inline]
    pub(crate) fn iter(self) -> Items<'a> {
        Items { array: self, rest: 0..self.len() }
    }
}

impl<'a> From<Array<'a>> for Value<'a> {
    fn from(array: Array<'a>) -> Self {
        match array {
            Array::Built(items) => Value::Array(items),
            Array::Json(items) => Value::JsonArray(items),
        }
    }
}

/// An iterator over an array's items.
#[derive(Clone)]
pub(crate) struct Items<'a> {
    array: Array<'a>,
    rest: Range<usize>,
}

impl<'a> Iterator for Items<'a> {
    type Item = Value<'a>;

    #[inline]
    fn next(&mut self) -> Option<Value<'a>> {
        self.array.get(self.rest.next()?)
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        self.rest.size_hint()
    }
}

impl DoubleEndedIterator for Items<'_> {
    fn next_back(&mut self) -> Option<Self::Item> {
        self.array.get(self.rest.next_back()?)
    }
}

impl ExactSizeIterator for Items<'_> {}
