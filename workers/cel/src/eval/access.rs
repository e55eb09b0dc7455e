//! Selecting fields, testing for them, and indexing.

use usher_eval::value::{Val, map, same_text};

use super::{
    Interpreter,
    interpreter::{BoolResult, refuses_comparison},
};
use crate::{
    program::node::{Field, Guarded, Node, Path, Root},
    runtime::{Cause, Fault, NO_OVERLOAD, ValResult},
};

impl<'a> Interpreter<'a> {
    /// Evaluates a path's root, and selects each of its fields in turn.
    #[inline(always)]
    pub(super) fn walk(&mut self, path: &Path<'a>) -> ValResult<'a> {
        self.cx.meter.charge(1 + path.fields.len())?;
        let mut value = match &path.root {
            Root::InputName(input) => *self.cx.inputs.get(*input),
            Root::Local(slot) => *self.locals.get(*slot).ok_or(NO_OVERLOAD)?,
            Root::Variable(index) => self.variable(*index)?,
            Root::Computed(node) => self.eval(node)?,
            Root::Found { slot, depth } => {
                self.cx.meter.charge(*depth as usize)?;
                *self.locals.get(*slot as usize).ok_or(NO_OVERLOAD)?
            }
        };
        for field in path.fields {
            value = match value {
                Val::Map(entries) => *map::field(entries, field.name).ok_or(field.missing)?,
                other => self.select_unusual(other, field)?,
            };
        }
        Ok(value)
    }

    /// Selects a field from a value that is not a map.
    #[cold]
    fn select_unusual(&mut self, value: Val<'a>, field: &Field<'a>) -> ValResult<'a> {
        let found = self.find(value, Val::Str(field.name))?;
        match value {
            Val::Optional(_) => Ok(Val::Optional(found)),
            _ => found.copied().ok_or(field.missing),
        }
    }

    #[inline(never)]
    pub(super) fn has(&mut self, path: &Path<'a>, name: &'a str) -> BoolResult<'a> {
        match self.walk(path)? {
            Val::Map(entries) => Ok(map::field(entries, name).is_some()),
            other => Ok(self.find(other, Val::Str(name))?.is_some()),
        }
    }

    #[inline(never)]
    pub(super) fn guarded(&mut self, guarded: &Guarded<'a>) -> BoolResult<'a> {
        let Some((entries, depth)) = self.peek(&guarded.path) else {
            return self.logic(guarded.decisive, guarded.terms);
        };
        // The cost of `has`, and of its `!`.
        self.cx.meter.charge(1 + depth + usize::from(guarded.decisive))?;
        let Some(value) = map::field(entries, guarded.field) else { return Ok(guarded.decisive) };
        self.set(guarded.slot, *value);
        self.test(&guarded.rest)
    }

    /// The map that `path` leads to through maps alone, and the number of selections on the way.
    /// They are not charged for.
    #[inline(always)]
    fn peek(&mut self, path: &Path<'a>) -> Option<(&'a [map::Entry<'a>], usize)> {
        let (mut value, depth) = match path.root {
            Root::InputName(input) => (*self.cx.inputs.get(input), 0),
            Root::Local(slot) => (*self.locals.get(slot)?, 0),
            Root::Variable(index) => (self.variable(index).ok()?, 0),
            Root::Found { slot, depth } => (*self.locals.get(slot as usize)?, depth as usize),
            Root::Computed(_) => return None,
        };
        for field in path.fields {
            let Val::Map(entries) = value else { return None };
            value = *map::field(entries, field.name)?;
        }
        let Val::Map(entries) = value else { return None };
        Some((entries, depth + path.fields.len()))
    }

    /// Compares the value at `path` with a short string, a bool or null.
    #[inline(never)]
    pub(super) fn is(
        &mut self,
        path: &Path<'a>,
        constant: &Val<'a>,
        negated: bool,
    ) -> BoolResult<'a> {
        let value = self.walk(path)?;
        self.cx.meter.charge(1)?;
        let same = match (&value, constant) {
            (Val::Str(a), Val::Str(b)) => same_text(a, b),
            (Val::Bool(a), Val::Bool(b)) => a == b,
            (Val::Null, Val::Null) => true,
            _ if !negated && refuses_comparison(&value, constant) => return Err(NO_OVERLOAD),
            _ => false,
        };
        Ok(same != negated)
    }

    #[inline(never)]
    pub(super) fn index(
        &mut self,
        [container, key]: &[Node<'a>; 2],
        optional: bool,
    ) -> ValResult<'a> {
        let container = self.eval(container)?;
        if let Val::Optional(None) = container {
            return Ok(container);
        }
        let key = self.eval(key)?;
        self.cx.meter.charge(1)?;
        match (self.find(container, key)?, container) {
            (found, _) if optional => Ok(Val::Optional(found)),
            (found, Val::Optional(_)) => Ok(Val::Optional(found)),
            (Some(value), _) => Ok(*value),
            (None, Val::List(_)) => Err(self.cx.error("index out of bounds: {}", &[key])),
            (None, _) => Err(self.cx.fault(Cause::NoKey(key))),
        }
    }

    /// The member of `container` at `key`, looking through one optional. A value that is not a
    /// container has no members, which is not an error.
    fn find(&mut self, container: Val<'a>, key: Val<'a>) -> Result<Option<&'a Val<'a>>, Fault<'a>> {
        self.cx.meter.work(map::lookup_work(&key))?;
        if !key.is_index() {
            return Err(self.cx.error("invalid qualifier type: {}", &[key]));
        }
        match if let Val::Optional(Some(inner)) = container { *inner } else { container } {
            Val::Map(entries) => Ok(map::get(entries, &key)),
            Val::Struct(value) => Ok(map::get(value.fields, &key)),
            Val::List(items) => Ok(self.position(key)?.and_then(|at| items.get(at))),
            _ => Ok(None),
        }
    }

    fn position(&mut self, key: Val<'a>) -> Result<Option<usize>, Fault<'a>> {
        match key {
            Val::Int(at) => Ok(usize::try_from(at).ok()),
            Val::Uint(at) if i64::try_from(at).is_ok() => Ok(usize::try_from(at).ok()),
            Val::Double(at) if at.fract() == 0.0 => Ok(usize::try_from(at as i64).ok()),
            Val::Uint(_) | Val::Double(_) => {
                Err(self.cx.error("unsupported index value {} in list", &[key]))
            }
            _ => Err(self
                .cx
                .error("unsupported index type '{}' in list", &[Val::Str(key.type_name())])),
        }
    }
}
