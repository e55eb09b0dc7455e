//! Rego's values. They are `Copy`, and borrow from a JSON document, a program or an arena.
//!
//! A number, an array and an object each have several variants, for where they come from. Match on
//! [`Value::Bool`], [`Value::String`] and [`Value::Set`] directly, and read the others through
//! [`Value::as_number`], [`Value::as_array`] and [`Value::as_object`].
//!
//! Values share their parts, so a small value can stand for a huge tree. Whatever follows a value
//! to its leaves therefore takes the meter and stops at [`MAX_DEPTH`]: see [`compare`], [`equal`]
//! and [`Text::source`]. `==` and [`Value::to_json`] do not, so the evaluator must [`weigh`] a
//! value before it hands it to its caller.

mod array;
mod children;
mod compare;
mod export;
mod limits;
mod number;
mod object;
mod quote;
mod sort;
mod text;

use usher_eval::value::{Val, map};

pub(crate) use array::{Array, Items};
pub(crate) use compare::{compare, equal, search};
pub(crate) use export::weigh;
pub(crate) use limits::{Halt, MAX_DEPTH, deeper};
pub(crate) use number::{Digits, Number};
pub(crate) use object::{Entries, Entry, Object};
pub(crate) use quote::is_printable;
pub(crate) use sort::sort;
pub(crate) use text::Text;

/// A Rego value.
#[derive(Clone, Copy)]
#[repr(u64)] // A whole-word tag keeps copies to three aligned moves.
pub enum Value<'a> {
    Null,
    Bool(bool),
    Int(i64),
    /// Any other number of a JSON document. It stands for its shortest decimal text.
    Double(f64),
    /// Any other number, in JSON's syntax. OPA keeps a number's text, so `1.50` prints as written.
    Decimal(&'a str),
    String(&'a str),
    Array(&'a [Value<'a>]),
    JsonArray(&'a [Val<'a>]),
    /// Entries in the order of their keys, none of which repeats.
    Object(&'a [(Value<'a>, Value<'a>)]),
    JsonObject(&'a [map::Entry<'a>]),
    /// Elements in order, none of which repeats.
    Set(&'a [Value<'a>]),
}

/// A value's type. Values of different types compare in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Type {
    Null,
    Boolean,
    Number,
    String,
    Array,
    Object,
    Set,
}

impl Type {
    /// The name that `type_name` gives.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Type::Null => "null",
            Type::Boolean => "boolean",
            Type::Number => "number",
            Type::String => "string",
            Type::Array => "array",
            Type::Object => "object",
            Type::Set => "set",
        }
    }
}

impl<'a> Value<'a> {
    /// The value of a number's text, which must be in JSON's syntax.
    pub(crate) fn number(text: &'a str) -> Self {
        let is_plain = text != "-0";
        text.parse().ok().filter(|_| is_plain).map_or(Value::Decimal(text), Value::Int)
    }

    /// A length or an index.
    #[inline]
    pub(crate) fn count(count: usize) -> Self {
        Value::Int(count as i64)
    }

    #[inline]
    pub(crate) fn type_of(self) -> Type {
        match self {
            Value::Null => Type::Null,
            Value::Bool(_) => Type::Boolean,
            Value::Int(_) | Value::Double(_) | Value::Decimal(_) => Type::Number,
            Value::String(_) => Type::String,
            Value::Array(_) | Value::JsonArray(_) => Type::Array,
            Value::Object(_) | Value::JsonObject(_) => Type::Object,
            Value::Set(_) => Type::Set,
        }
    }

    #[inline]
    pub(crate) fn as_number(self) -> Option<Number<'a>> {
        match self {
            Value::Int(value) => Some(Number::Int(value)),
            Value::Double(value) => Some(Number::Double(value)),
            Value::Decimal(text) => Some(Number::Decimal(text)),
            _ => None,
        }
    }

    #[inline]
    pub(crate) fn as_array(self) -> Option<Array<'a>> {
        match self {
            Value::Array(items) => Some(Array::Built(items)),
            Value::JsonArray(items) => Some(Array::Json(items)),
            _ => None,
        }
    }

    /// An array's items, or a set's elements in order.
    #[inline]
    pub(crate) fn as_sequence(self) -> Option<Array<'a>> {
        if let Value::Set(elements) = self { Some(Array::Built(elements)) } else { self.as_array() }
    }

    #[inline]
    pub(crate) fn as_object(self) -> Option<Object<'a>> {
        match self {
            Value::Object(entries) => Some(Object::Built(entries)),
            Value::JsonObject(entries) => Some(Object::Json(entries)),
            _ => None,
        }
    }

    /// What the reference `self[key]` gives: an object's value, an array's item or a set's element.
    #[inline]
    pub(crate) fn index(
        self,
        meter: &mut usher_eval::CostMeter,
        key: Value<'_>,
    ) -> Result<Option<Value<'a>>, Halt> {
        if let Some(object) = self.as_object() {
            return object.get(meter, key);
        }
        if let Value::Set(elements) = self {
            let found = search(meter, elements, |element| *element, key)?;
            return Ok(found.ok().and_then(|at| elements.get(at).copied()));
        }
        let at = key.as_number().and_then(Number::as_i64).and_then(|at| usize::try_from(at).ok());
        Ok(self.as_array().zip(at).and_then(|(array, at)| array.get(at)))
    }
}

impl<'a> From<&Val<'a>> for Value<'a> {
    #[inline]
    fn from(json: &Val<'a>) -> Self {
        match *json {
            Val::Str(text) => Value::String(text),
            Val::Map(entries) => Value::JsonObject(entries),
            Val::List(items) => Value::JsonArray(items),
            Val::Bool(value) => Value::Bool(value),
            Val::Int(value) => Value::Int(value),
            Val::Double(value) => Value::Double(value),
            _ => Value::Null,
        }
    }
}
