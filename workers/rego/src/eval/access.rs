//! Selects fields, and indexes collections.

use usher_eval::value::map;

use super::machine::{Frame, Machine, Run};
use crate::{
    program::{Fields, Operand, Slot},
    value::{Type, Value},
};

impl<'a> Machine<'a> {
    #[inline(never)]
    pub(super) fn input(
        &mut self,
        frame: Frame,
        parent: Option<usize>,
        fields: &Fields,
        into: Slot,
    ) -> Run<bool> {
        let Some((parent, (last, path))) = parent.zip(fields.names.split_last()) else {
            return self.select(frame, self.scope.input, fields, into);
        };
        self.cx.meter.charge(fields.cost)?;
        let of = match self.scope.input_parent {
            Some((known, value)) if known == parent => value,
            _ => self.scope.input_parent.insert((parent, select(self.scope.input, path))).1,
        };
        Ok(self.put(frame, into, of.and_then(|of| field(of, last))))
    }

    #[inline(never)]
    pub(super) fn select(
        &mut self,
        frame: Frame,
        of: Option<Value<'a>>,
        fields: &Fields,
        into: Slot,
    ) -> Run<bool> {
        self.cx.meter.charge(fields.cost)?;
        Ok(self.put(frame, into, select(of, &fields.names)))
    }

    #[inline]
    pub(super) fn index(
        &mut self,
        frame: Frame,
        of: &Operand<'a>,
        key: &Operand<'a>,
        into: Slot,
    ) -> Run<bool> {
        let key = self.get(frame, key);
        let found = self.get(frame, of).index(&mut self.cx.meter, key)?;
        Ok(self.put(frame, into, found))
    }
}

/// `of.a.b`
#[inline(always)]
pub(super) fn select<'a>(of: Option<Value<'a>>, fields: &[&str]) -> Option<Value<'a>> {
    let mut value = of?;
    for name in fields {
        value = field(value, name)?;
    }
    Some(value)
}

/// `value.name`, which for a set is the string itself if it is a member.
#[inline(always)]
fn field<'a>(value: Value<'a>, name: &str) -> Option<Value<'a>> {
    match value {
        Value::JsonObject(entries) => map::field(entries, name).map(Value::from),
        Value::Set(elements) => member(elements, name),
        _ => value.as_object()?.field(name),
    }
}

#[inline(never)]
fn member<'a>(elements: &[Value<'a>], name: &str) -> Option<Value<'a>> {
    let order = |element: &Value| match element {
        Value::String(text) => (*text).cmp(name),
        other => other.type_of().cmp(&Type::String),
    };
    elements.get(elements.binary_search_by(order).ok()?).copied()
}

pub(super) fn has_shape(value: Value, shape: Type, len: usize) -> bool {
    let array_len = value.as_array().map(|array| array.len());
    value.type_of() == shape && array_len.or(value.as_object().map(|it| it.len())) == Some(len)
}
