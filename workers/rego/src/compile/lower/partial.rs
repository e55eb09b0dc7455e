//! Compiles a partial rule again for the keys that a reference to it knows.
//!
//! For `violations[{"field": "containers", "msg": msg}]`, the bodies then start with their `field`
//! bound, as in OPA. They neither compute what the reference would discard nor raise its errors.

use super::{
    body::{Attempt, Lowering, Stuck},
    unify::keyed_items,
};
use crate::{
    compile::{TERM_COST, error::Compiled, goal::Plain},
    program::{Operand, RuleId, Slot, Step},
    value::Value,
};

/// How much code may be compiled again, counted in branches and variables. Further references use
/// the whole of a partial rule.
const MAX_SPECIALISED_SIZE: usize = 100_000;

/// What a reference knows of one key.
#[derive(Clone, Debug)]
pub(super) enum Wanted<'p> {
    Anything,
    Constant(Value<'p>),
    /// A value that the rule is given in this slot.
    Argument(Slot),
    /// An array or an object, as the items of which something is known.
    Parts(Vec<(Value<'p>, Wanted<'p>)>),
}

/// A rule to compile: the part of a group that can match some keys.
#[derive(Clone)]
pub(super) struct Request<'p> {
    pub(super) group: RuleId,
    pub(super) keys: Vec<Wanted<'p>>,
    pub(super) arguments: usize,
}

impl<'p> Lowering<'_, '_, '_, 'p> {
    /// So much of the partial rule `group` as `keys` can match.
    pub(super) fn partial(&mut self, group: RuleId, keys: &[Plain<'p>]) -> Attempt<Operand<'p>> {
        let rule = self.specialise(group, keys, None)?.unwrap_or(group);
        self.need(rule);
        let mut args = Vec::new();
        let part = self.specialise(group, keys, Some(&mut args))?.filter(|_| !args.is_empty());
        let Some(part) = part else { return Ok(self.emit(|into| Step::Rule { rule, into })) };
        self.need(part);
        Ok(self.emit(|into| Step::Part { whole: rule, part, args: args.into(), into }))
    }

    /// The rule for the constants in `keys`, and for their variables that have values if `args` is
    /// there to take those.
    fn specialise(
        &mut self,
        group: RuleId,
        keys: &[Plain<'p>],
        mut args: Option<&mut Vec<Operand<'p>>>,
    ) -> Attempt<Option<RuleId>> {
        if self.is_trial || self.linker.specialised_size >= MAX_SPECIALISED_SIZE {
            return Ok(None);
        }
        let keys = Vec::from_iter(keys.iter().map(|key| self.wanted(key, &mut args)));
        let description = format!("{keys:?}");
        let linker = &mut *self.linker;
        linker.cx.meter.charge(description.len())?;
        if keys.iter().all(|key| matches!(key, Wanted::Anything)) {
            return Ok(None);
        }
        Ok(Some(*linker.specialised.entry((group, description)).or_insert_with(|| {
            let branches = linker.definitions.get(group.0).into_iter().flatten();
            let variables = branches.flat_map(|it| &it.branches).map(|it| it.variables.len() + 1);
            linker.specialised_size += variables.sum::<usize>();
            let arguments = args.map_or(0, |args| args.len());
            linker.requests.push(Request { group, keys, arguments });
            RuleId(linker.requests.len() - 1)
        })))
    }

    fn wanted(&self, key: &Plain<'p>, args: &mut Option<&mut Vec<Operand<'p>>>) -> Wanted<'p> {
        match key {
            Plain::Constant(value) => Wanted::Constant(*value),
            Plain::Var(var) => match self.binding(*var).zip(args.as_mut()) {
                Some((operand, args)) => {
                    args.push(operand);
                    Wanted::Argument(args.len() - 1)
                }
                None => Wanted::Anything,
            },
            Plain::Composite(collection, items) => {
                let items = keyed_items(*collection, items).into_iter();
                let parts = items.map(|(key, item)| (key, self.wanted(item, args)));
                let known = Vec::from_iter(parts.filter(|it| !matches!(it.1, Wanted::Anything)));
                if known.is_empty() { Wanted::Anything } else { Wanted::Parts(known) }
            }
        }
    }

    /// Binds the variables of a head's term to what a reference wants there. Returns false if the
    /// two cannot match.
    pub(super) fn assume(&mut self, offered: &Plain<'p>, wanted: &Wanted<'p>) -> Compiled<bool> {
        self.linker.cx.meter.charge(TERM_COST)?;
        match (offered, wanted) {
            (Plain::Constant(offered), Wanted::Constant(wanted)) => return Ok(offered == wanted),
            (_, Wanted::Constant(value)) => {
                self.match_if_ready(offered, Operand::Constant(*value))?
            }
            (_, Wanted::Argument(slot)) => self.match_if_ready(offered, Operand::Slot(*slot))?,
            (Plain::Composite(collection, items), Wanted::Parts(parts)) => {
                for (key, item) in keyed_items(*collection, items) {
                    self.linker.cx.meter.charge(parts.len())?;
                    let part = parts.iter().find(|part| part.0 == key);
                    if !part.map_or(Ok(true), |part| self.assume(item, &part.1))? {
                        return Ok(false);
                    }
                }
            }
            (_, Wanted::Anything | Wanted::Parts(_)) => {}
        }
        Ok(true)
    }

    fn match_if_ready(&mut self, pattern: &Plain<'p>, value: Operand<'p>) -> Compiled<()> {
        let mark = self.mark();
        match self.matches(pattern, value) {
            Ok(()) => {}
            Err(Stuck::Unbound(_)) => _ = self.rewind(mark),
            Err(Stuck::Failed(problem)) => return Err(problem),
        }
        Ok(())
    }
}
