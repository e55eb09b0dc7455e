//! Runs an expression with `input`, `data` or functions replaced.

use super::machine::{Frame, Machine, Run};
use crate::{
    program::{Callee, Operand, Replacement, Step, Substitute, Target, With},
    value::{Value, equal},
};

/// A path under `data`, and the value that replaces what lies there.
pub(super) type Override<'a> = (&'a [Value<'a>], Value<'a>);

/// What the running expression sees of the world.
#[derive(Clone, Copy)]
pub(super) struct Scope<'a> {
    /// What tells this scope's results in the memo from those of any other.
    pub(super) id: u64,
    pub(super) input: Option<Value<'a>>,
    /// The latest long path under `input`, by its number, and what lies there.
    pub(super) input_parent: Option<(usize, Option<Value<'a>>)>,
    /// The replaced documents, of which none lies within another.
    pub(super) data: &'a [Override<'a>],
    /// The replaced functions, the latest last.
    pub(super) functions: &'a [(Callee, Substitute<Value<'a>>)],
    /// Where this scope's part of the cache of rules starts.
    pub(super) cache_start: usize,
}

impl<'a> Scope<'a> {
    #[inline]
    pub(super) fn new(input: Option<Value<'a>>) -> Self {
        Scope { id: 0, input, input_parent: None, data: &[], functions: &[], cache_start: 0 }
    }
}

impl<'a> Machine<'a> {
    /// Finds all solutions of `with` in a scope of its own, and then runs `rest` for each.
    #[inline(never)]
    pub(super) fn with(
        &mut self,
        frame: Frame,
        with: &'a With<'a>,
        rest: &'a [Step<'a>],
    ) -> Run<bool> {
        let outer = self.scope;
        let start = self.yielded.len();
        self.scope.cache_start = self.cache.len();
        self.renew_scope();
        let searched = (with.replacements.iter())
            .try_for_each(|replacement| self.replace(frame, replacement))
            .and_then(|()| self.run(frame, &with.body));
        self.cache.truncate(self.scope.cache_start);
        self.scope = outer;
        searched?;
        let solutions = self.cx.collect(self.yielded.drain(start..))?;
        for solution in solutions.chunks(with.outputs.len() + 1) {
            for (slot, value) in with.outputs.clone().zip(solution.iter().skip(1)) {
                self.set(frame, slot, *value);
            }
            if self.run(frame, rest)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Keeps the results that the memo has so far from being used.
    pub(super) fn renew_scope(&mut self) {
        self.scopes += 1;
        self.scope.id = self.scopes;
    }

    #[inline(never)]
    fn replace(&mut self, frame: Frame, replacement: &Replacement<'a, Operand<'a>>) -> Run<()> {
        self.cx.meter.charge(1)?;
        let substitute = match &replacement.substitute {
            Substitute::Value(operand) => Substitute::Value(self.get(frame, operand)),
            Substitute::Function(callee) => Substitute::Function(*callee),
        };
        match (replacement.target, substitute) {
            (Target::Input(path), Substitute::Value(value)) => {
                self.scope.input = Some(self.upsert(self.scope.input, path, value)?);
                self.scope.input_parent = None;
            }
            (Target::Data(path), Substitute::Value(value)) => self.override_data(path, value)?,
            (Target::Function(callee), _) => {
                let functions = self.scope.functions.iter().copied().chain([(callee, substitute)]);
                self.scope.functions = self.cx.collect(functions)?.into_bump_slice();
            }
            // The compiler lets a function replace only a function.
            (_, Substitute::Function(_)) => {}
        }
        Ok(())
    }

    fn override_data(&mut self, path: &'a [Value<'a>], value: Value<'a>) -> Run<()> {
        let mut added = (path, value);
        let mut overrides = self.cx.vec(self.scope.data.len() + 1)?;
        for &(earlier_path, earlier) in self.scope.data {
            if let Some(within) = self.strip_prefix(path, earlier_path)? {
                added = (earlier_path, self.upsert(Some(earlier), within, value)?);
            } else if self.strip_prefix(earlier_path, path)?.is_none() {
                overrides.push((earlier_path, earlier));
            }
        }
        overrides.push(added);
        self.scope.data = overrides.into_bump_slice();
        Ok(())
    }

    /// What follows `prefix` in `path`, if `path` starts with it.
    pub(super) fn strip_prefix<'k>(
        &mut self,
        path: &'k [Value<'a>],
        prefix: &[Value<'a>],
    ) -> Run<Option<&'k [Value<'a>]>> {
        self.cx.meter.work(prefix.len())?;
        let Some((start, rest)) = path.split_at_checked(prefix.len()) else { return Ok(None) };
        Ok(equal(&mut self.cx.meter, Value::Array(start), Value::Array(prefix))?.then_some(rest))
    }

    /// `document` with `value` at `path`. Whatever is no object on the way gives place to one.
    fn upsert(
        &mut self,
        document: Option<Value<'a>>,
        path: &[Value<'a>],
        value: Value<'a>,
    ) -> Run<Value<'a>> {
        let Some((&key, rest)) = path.split_first() else { return Ok(value) };
        let object = document.and_then(Value::as_object);
        let child = object.map(|it| it.get(&mut self.cx.meter, key)).transpose()?.flatten();
        let child = self.upsert(child, rest, value)?;
        let entries = object.into_iter().flat_map(|object| object.unsorted());
        let entries = self.cx.collect(entries.chain([(key, child)]))?;
        Ok(self.cx.object(entries)?)
    }
}
