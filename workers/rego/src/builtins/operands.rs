//! Reading an operand as the type that a function needs. Positions count from 1, as in OPA.

use crate::{
    runtime::{Context, Fault, ValueResult},
    value::{Array, Number, Object, Value},
};

impl<'a> Value<'a> {
    /// The fault of this operand not being what is `expected`.
    #[inline]
    pub(super) fn mistyped(self, position: u8, expected: &'static str) -> Fault {
        Fault::Type { position, expected, got: self.type_of() }
    }

    #[inline]
    pub(super) fn string_operand(self, position: u8) -> Result<&'a str, Fault> {
        self.as_str().ok_or_else(|| self.mistyped(position, "string"))
    }

    /// A string, with a quick pass over it paid for, such as a search for a substring.
    #[inline]
    pub(super) fn scanned_operand(self, cx: &mut Context, position: u8) -> Result<&'a str, Fault> {
        let text = self.string_operand(position)?;
        cx.scan(text)?;
        Ok(text)
    }

    /// A string, with some work on each of its bytes paid for.
    #[inline]
    pub(super) fn parsed_operand(self, cx: &mut Context, position: u8) -> Result<&'a str, Fault> {
        let text = self.string_operand(position)?;
        cx.meter.work(4 + text.len())?;
        Ok(text)
    }

    /// A parsed string, with room for the few copies of it that a library makes on the heap.
    pub(super) fn copied_operand(self, cx: &mut Context, position: u8) -> Result<&'a str, Fault> {
        let text = self.parsed_operand(cx, position)?;
        cx.meter.check_room(4 * text.len())?;
        cx.meter.work(20)?;
        Ok(text)
    }

    #[inline]
    pub(super) fn number_operand(self, position: u8) -> Result<Number<'a>, Fault> {
        self.as_number().ok_or_else(|| self.mistyped(position, "number"))
    }

    #[inline]
    pub(super) fn int_operand(self, position: u8) -> Result<i64, Fault> {
        self.number_operand(position)?.as_i64().ok_or(not_an_integer(position))
    }

    #[inline]
    pub(super) fn array_operand(self, position: u8) -> Result<Array<'a>, Fault> {
        self.as_array().ok_or_else(|| self.mistyped(position, "array"))
    }

    #[inline]
    pub(super) fn sequence_operand(self, position: u8) -> Result<Array<'a>, Fault> {
        self.as_sequence().ok_or_else(|| self.mistyped(position, "one of {set, array}"))
    }

    #[inline]
    pub(super) fn object_operand(self, position: u8) -> Result<Object<'a>, Fault> {
        self.as_object().ok_or_else(|| self.mistyped(position, "object"))
    }

    #[inline]
    pub(super) fn set_operand(self, position: u8) -> Result<&'a [Value<'a>], Fault> {
        if let Value::Set(elements) = self {
            Ok(elements)
        } else {
            Err(self.mistyped(position, "set"))
        }
    }

    /// The strings of an array or a set that holds nothing else.
    #[inline]
    pub(super) fn strings_operand(
        self,
        cx: &mut Context<'a>,
        position: u8,
    ) -> Result<impl Iterator<Item = &'a str> + Clone + use<'a>, Fault> {
        let items = self.sequence_operand(position)?;
        cx.meter.work(items.len())?;
        if items.iter().any(|item| item.as_str().is_none()) {
            return Err(Fault::Operand(position, "must hold only strings"));
        }
        Ok(items.iter().filter_map(Value::as_str))
    }
}

pub(super) fn not_an_integer(position: u8) -> Fault {
    Fault::Operand(position, "must be integer number but got floating-point number")
}

/// The answer of a function such as `json.is_valid`: whether `attempt` has succeeded.
pub(super) fn is_valid<'a, T>(attempt: Result<T, Fault>) -> ValueResult<'a> {
    match attempt {
        Err(halt @ Fault::Halt(_)) => Err(halt),
        _ => Ok(Value::Bool(attempt.is_ok())),
    }
}
