//! Runs comprehensions, with an index where a loop runs one for key after key.

use super::{
    machine::{Abort, Frame, Machine, Run},
    memo::{COSTLY, Site},
};
use crate::{
    program::{Comprehension, Index},
    syntax::ast::Collection,
    value::{Value, compare, equal},
};

/// How many costly runs of a comprehension show that its index will pay.
const RUNS_BEFORE_INDEX: i64 = 3;

impl<'a> Machine<'a> {
    #[inline(never)]
    pub(super) fn comprehension(&mut self, frame: Frame, step: &'a Comprehension<'a>) -> Run<bool> {
        let collected = self.memoized(Site::of(step), frame, &step.captured, |machine| {
            let start = machine.yielded.len();
            match &step.index {
                Some(index) => machine.run_indexed(frame, step, index)?,
                None => _ = machine.run(frame, &step.body)?,
            }
            machine.collect(step.collection, start).map(Some)
        })?;
        Ok(self.put(frame, step.into, collected))
    }

    /// Takes what has been yielded since `start`, and makes a collection of it.
    pub(super) fn collect(&mut self, collection: Collection, start: usize) -> Run<Value<'a>> {
        let items = self.yielded.get(start..).unwrap_or_default();
        if items.is_empty() && collection == Collection::Set {
            return Ok(Value::Set(&[]));
        }
        let collected = if collection == Collection::Object {
            let entries = items.as_chunks().0.iter().map(|[key, value]| (*key, *value));
            let entries = self.cx.collect(entries)?;
            self.cx.object_without_conflicts(entries)?
        } else {
            Some(collection.build(&mut self.cx, items.iter().copied())?)
        };
        self.yielded.truncate(start);
        collected.ok_or_else(|| self.conflict("object keys must be unique"))
    }

    /// Runs the body, from its index if that has been built. Until then, the memo holds the number
    /// of costly runs in the index's place.
    #[inline(never)]
    fn run_indexed(
        &mut self,
        frame: Frame,
        step: &'a Comprehension<'a>,
        index: &'a Index<'a>,
    ) -> Run<()> {
        let site = Site::of(index);
        let known =
            if self.may_recall(site) { self.recall(site, frame, &index.captured)? } else { None };
        let runs = match known.flatten() {
            Some(Value::Array(rows)) => return self.resume(frame, step, index, rows),
            Some(Value::Int(runs)) => runs,
            _ => 0,
        };
        let start = self.cx.meter.effort();
        self.run(frame, &step.body)?;
        if self.cx.meter.effort() - start >= COSTLY {
            let state = match runs + 1 {
                RUNS_BEFORE_INDEX => {
                    self.build_index(frame, index)?.unwrap_or(Value::Int(runs + 1))
                }
                runs => Value::Int(runs),
            };
            self.remember(site, frame, &index.captured, Some(state))?;
        }
        Ok(())
    }

    /// The index's rows, as arrays in the order of their keys. There is no index if a row raises an
    /// error, since its key may never be wanted.
    #[inline(never)]
    fn build_index(&mut self, frame: Frame, index: &'a Index<'a>) -> Run<Option<Value<'a>>> {
        let start = self.yielded.len();
        match self.run(frame, &index.rows) {
            Err(Abort::Failed) => {
                self.drop_error(start);
                return Ok(None);
            }
            searched => searched?,
        };
        let cells = self.cx.collect(self.yielded.drain(start..))?.into_bump_slice();
        let width = index.keys.len() + index.slots.len();
        let mut rows = self.cx.collect(cells.chunks(width.max(1)).map(Value::Array))?;
        self.cx.sort(&mut rows, |row| split_row(*row, index).0)?;
        Ok(Some(Value::Array(rows.into_bump_slice())))
    }

    /// Runs the rest of the body for each row that has the wanted keys.
    #[inline(never)]
    fn resume(
        &mut self,
        frame: Frame,
        step: &'a Comprehension<'a>,
        index: &'a Index<'a>,
        rows: &[Value<'a>],
    ) -> Run<()> {
        let wanted = Value::Array(self.values(frame, &index.keys)?);
        let mut compared = Ok(());
        let first = rows.partition_point(|row| {
            let order = compare(&mut self.cx.meter, split_row(*row, index).0, wanted);
            order.map_err(|halt| compared = Err(halt)).is_ok_and(|order| order.is_lt())
        });
        compared?;
        for row in rows.iter().skip(first) {
            let (keys, values) = split_row(*row, index);
            if !equal(&mut self.cx.meter, keys, wanted)? {
                break;
            }
            self.cx.meter.work(values.len())?;
            index.slots.iter().zip(values).for_each(|(slot, value)| self.set(frame, *slot, *value));
            self.run(frame, step.body.get(index.resume_at..).unwrap_or_default())?;
        }
        Ok(())
    }
}

/// A row's keys, and the values of the index's slots.
fn split_row<'a>(row: Value<'a>, index: &Index) -> (Value<'a>, &'a [Value<'a>]) {
    let cells = if let Value::Array(cells) = row { cells } else { &[] };
    let (keys, values) = cells.split_at_checked(index.keys.len()).unwrap_or_default();
    (Value::Array(keys), values)
}
