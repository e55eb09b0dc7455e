//! The macros that bind variables. Each step costs what its expansion does in cel-go.

use usher_eval::value::{Val, map::Entry};

use super::{Interpreter, interpreter::BoolResult};
use crate::{
    program::node::{Loop, LoopKind, Path},
    runtime::{Cause, Fault, NO_OVERLOAD, ValResult, sort_by_keys},
};

/// What a loop runs over.
#[derive(Clone, Copy)]
pub(super) enum LoopRange<'a> {
    Items(&'a [Val<'a>]),
    Entries(&'a [Entry<'a>]),
}

impl<'a> Interpreter<'a> {
    #[inline(never)]
    pub(super) fn run_loop(&mut self, each: &Loop<'a>) -> ValResult<'a> {
        let value = self.eval(&each.range)?;
        if let LoopKind::OptMap | LoopKind::OptFlatMap = each.kind {
            return self.map_optional(each, value);
        }
        let range = self.start(value)?;
        match each.kind {
            LoopKind::All | LoopKind::Exists => self.search(each, range).map(Val::Bool),
            LoopKind::ExistsOne => self.exactly_one(each, range).map(Val::Bool),
            LoopKind::Map | LoopKind::MapEntries => self.collect_map(each, range),
            LoopKind::SortBy => self.sort_by(each, range),
            _ => self.collect_list(each, range).map(Val::List),
        }
    }

    /// Runs `all` or `exists` over a path, as most loops do, with no detour through `eval`.
    #[inline(never)]
    pub(super) fn search_path(&mut self, each: &Loop<'a>, path: &Path<'a>) -> BoolResult<'a> {
        let value = self.walk(path)?;
        let range = self.start(value)?;
        self.search(each, range)
    }

    /// Starts a loop over `value`.
    #[inline(always)]
    fn start(&mut self, value: Val<'a>) -> Result<LoopRange<'a>, Fault<'a>> {
        let range = match value {
            Val::List(items) => LoopRange::Items(items),
            Val::Map(entries) => LoopRange::Entries(entries),
            other => {
                let template = "got '{}', expected iterable type";
                return Err(self.cx.error(template, &[Val::Str(go_type_name(&other))]));
            }
        };
        self.cx.meter.charge(1)?;
        Ok(range)
    }

    /// Binds the loop's variables for step `at`, and says whether there is such a step.
    #[inline(always)]
    pub(super) fn bind(&mut self, each: &Loop<'a>, range: LoopRange<'a>, at: usize) -> bool {
        let (first, second) = match range {
            LoopRange::Items(items) => match items.get(at) {
                Some(item) if each.two_variables => (Val::Int(at as i64), item),
                Some(item) => (*item, item),
                None => return false,
            },
            LoopRange::Entries(entries) => match entries.get(at) {
                Some((key, value)) => (*key, value),
                None => return false,
            },
        };
        self.set(each.slot, first);
        if each.two_variables {
            self.set(each.slot + 1, *second);
        }
        true
    }

    #[inline(always)]
    pub(super) fn set(&mut self, slot: usize, value: Val<'a>) {
        if let Some(local) = self.locals.get_mut(slot) {
            *local = value;
        }
    }

    /// Moves on to the next step that the filter lets through.
    fn advance(&mut self, each: &Loop<'a>, range: LoopRange<'a>, at: &mut usize) -> BoolResult<'a> {
        while self.bind(each, range, *at) {
            *at += 1;
            self.cx.meter.charge(1)?;
            if each.filter.as_ref().map_or(Ok(true), |filter| self.test(filter))? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Runs `all` or `exists`.
    #[inline(always)]
    fn search(&mut self, each: &Loop<'a>, range: LoopRange<'a>) -> BoolResult<'a> {
        let decisive = each.kind == LoopKind::Exists;
        let mut at = 0;
        let mut undecided = Ok(!decisive);
        while self.bind(each, range, at) {
            at += 1;
            self.cx.meter.charge(3 + usize::from(decisive))?;
            match self.test(&each.body) {
                Ok(value) if value == decisive => return Ok(decisive),
                Ok(_) => {}
                Err(fault) => undecided = self.absorb(undecided, fault)?,
            }
        }
        undecided
    }

    fn exactly_one(&mut self, each: &Loop<'a>, range: LoopRange<'a>) -> BoolResult<'a> {
        let mut at = 0;
        let mut found = 0;
        while self.bind(each, range, at) {
            at += 1;
            self.cx.meter.work(2)?;
            found += usize::from(self.test(&each.body)?);
        }
        Ok(found == 1)
    }

    #[inline(never)]
    fn collect_list(
        &mut self,
        each: &Loop<'a>,
        range: LoopRange<'a>,
    ) -> Result<&'a [Val<'a>], Fault<'a>> {
        let mut at = 0;
        let mut items = self.cx.vec(0)?;
        while self.advance(each, range, &mut at)? {
            self.cx.meter.charge(11)?;
            let item = self.eval(&each.body)?;
            self.cx.push(&mut items, item)?;
        }
        Ok(items.into_bump_slice())
    }

    #[inline(never)]
    fn collect_map(&mut self, each: &Loop<'a>, range: LoopRange<'a>) -> ValResult<'a> {
        let mut at = 0;
        let mut entries = self.cx.vec(0)?;
        while self.advance(each, range, &mut at)? {
            self.cx.meter.charge(1)?;
            let key = *self.locals.get(each.slot).ok_or(NO_OVERLOAD)?;
            match (self.eval(&each.body)?, each.kind) {
                (value, LoopKind::Map) => self.cx.push(&mut entries, (key, value))?,
                (Val::Map(more), _) => {
                    more.iter().try_for_each(|entry| self.cx.push(&mut entries, *entry))?;
                }
                _ => return Err(NO_OVERLOAD),
            }
        }
        let inserted = entries.len();
        match self.cx.map(entries)? {
            distinct if distinct.len() == inserted => Ok(Val::Map(distinct)),
            _ => Err(&Cause::Text("insert failed: key already exists")),
        }
    }

    #[inline(never)]
    fn sort_by(&mut self, each: &Loop<'a>, range: LoopRange<'a>) -> ValResult<'a> {
        let LoopRange::Items(items) = range else { return Err(NO_OVERLOAD) };
        let keys = self.collect_list(each, range)?;
        sort_by_keys(&mut self.cx, items, keys)
    }

    #[inline(never)]
    fn map_optional(&mut self, each: &Loop<'a>, optional: Val<'a>) -> ValResult<'a> {
        self.cx.meter.charge(2)?;
        let Val::Optional(present) = optional else { return Err(NO_OVERLOAD) };
        let Some(value) = present else { return Ok(optional) };
        self.set(each.slot, *value);
        let mapped = self.eval(&each.body)?;
        if each.kind == LoopKind::OptMap { self.cx.some(mapped) } else { Ok(mapped) }
    }
}

/// The name of a value's type in Go, which cel-go's message uses.
fn go_type_name<'a>(value: &Val<'a>) -> &'a str {
    match value {
        Val::Null => "types.Null",
        Val::Bool(_) => "types.Bool",
        Val::Int(_) => "types.Int",
        Val::Double(_) => "types.Double",
        Val::Str(_) => "types.String",
        other => other.type_name(),
    }
}
