//! The state of an evaluation.

use usher_eval::{EvalError, Stop};

use super::{Inputs, Store, memo::Memo, with::Scope};
use crate::{
    program::{Code, Operand, Slot},
    runtime::{ArenaVec, Context},
    value::{Halt, Value},
};

/// How deep loops, nested bodies and rules may run within one another. It fits a stack of 2 MiB in
/// an unoptimised build, with room left to compare the deepest values.
const MAX_NESTING: usize = 200;

/// Why an evaluation ends. It fits a register, so an error's words are kept in the [`Machine`].
#[derive(Clone, Copy)]
pub(super) enum Abort {
    Halt(Halt),
    Failed,
}

pub(super) type Run<T> = Result<T, Abort>;

impl From<Halt> for Abort {
    #[inline]
    fn from(halt: Halt) -> Self {
        Abort::Halt(halt)
    }
}

impl From<Stop> for Abort {
    #[inline]
    fn from(stop: Stop) -> Self {
        Abort::Halt(stop.into())
    }
}

/// Where the slots of the running rule start.
#[derive(Clone, Copy)]
pub(super) struct Frame(pub(super) usize);

pub(super) struct Machine<'a> {
    pub(super) cx: Context<'a>,
    pub(super) code: &'a Code<'a>,
    pub(super) store: Option<&'a dyn Store>,
    pub(super) scope: Scope<'a>,
    /// The frames of the running rules, and after them, from `top`, spare slots.
    pub(super) slots: ArenaVec<'a, Value<'a>>,
    pub(super) top: usize,
    /// What the running blocks have yielded, the innermost block's last.
    pub(super) yielded: ArenaVec<'a, Value<'a>>,
    /// For each open scope in turn, each rule's value once it is computed.
    pub(super) cache: ArenaVec<'a, Option<Option<Value<'a>>>>,
    pub(super) memo: Memo<'a>,
    /// How many scopes have been opened.
    pub(super) scopes: u64,
    /// A buffer for a path under `data`.
    pub(super) spare_path: ArenaVec<'a, Value<'a>>,
    pub(super) nesting: usize,
    pub(super) is_strict: bool,
    /// The words of an [`Abort::Failed`], and the rule in which it happened.
    failure: String,
    pub(super) failed_at: Option<&'a str>,
}

impl<'a> Machine<'a> {
    #[inline]
    pub(super) fn new(cx: Context<'a>, code: &'a Code<'a>, inputs: Inputs<'a>) -> Self {
        Machine {
            code,
            store: inputs.data,
            scope: Scope::new(inputs.input),
            slots: ArenaVec::new_in(cx.arena),
            top: 0,
            yielded: ArenaVec::new_in(cx.arena),
            cache: ArenaVec::new_in(cx.arena),
            memo: Memo::default(),
            scopes: 0,
            spare_path: ArenaVec::new_in(cx.arena),
            nesting: 0,
            is_strict: false,
            failure: String::new(),
            failed_at: None,
            cx,
        }
    }

    #[inline(always)]
    pub(super) fn get(&self, frame: Frame, operand: &Operand<'a>) -> Value<'a> {
        match operand {
            Operand::Slot(slot) => self.slot(frame, *slot),
            Operand::Constant(value) => *value,
        }
    }

    #[inline(always)]
    pub(super) fn slot(&self, frame: Frame, slot: Slot) -> Value<'a> {
        self.slots.get(frame.0 + slot).copied().unwrap_or(Value::Null)
    }

    /// The values of `operands`, in the arena.
    pub(super) fn values(
        &mut self,
        frame: Frame,
        operands: &[Operand<'a>],
    ) -> Run<&'a [Value<'a>]> {
        let mut values = self.cx.vec(operands.len())?;
        values.extend(operands.iter().map(|operand| self.get(frame, operand)));
        Ok(values.into_bump_slice())
    }

    #[inline(always)]
    pub(super) fn set(&mut self, frame: Frame, slot: Slot, value: Value<'a>) {
        if let Some(place) = self.slots.get_mut(frame.0 + slot) {
            *place = value;
        }
    }

    /// A frame of `slots` slots after those in use. It is not in use until `top` moves past it.
    #[inline]
    pub(super) fn spare_frame(&mut self, slots: usize) -> Run<Frame> {
        if self.slots.len() < self.top + slots {
            self.grow_slots(self.top + slots)?;
        }
        Ok(Frame(self.top))
    }

    #[inline(never)]
    fn grow_slots(&mut self, needed: usize) -> Run<()> {
        let len = needed.max(2 * self.slots.len()).max(24);
        self.cx.meter.allocate(len * size_of::<Value>())?;
        self.slots.resize(len, Value::Null);
        Ok(())
    }

    /// Copies the values of `operands` to the start of a spare frame of at least `slots` slots.
    #[inline]
    pub(super) fn pass(
        &mut self,
        frame: Frame,
        operands: &[Operand<'a>],
        slots: usize,
    ) -> Run<Frame> {
        let spare = self.spare_frame(slots.max(operands.len()))?;
        for (slot, operand) in operands.iter().enumerate() {
            self.set(spare, slot, self.get(frame, operand));
        }
        Ok(spare)
    }

    /// Goes one level deeper. The caller comes back by lowering `nesting`.
    #[inline]
    pub(super) fn nest(&mut self) -> Run<()> {
        if self.nesting >= MAX_NESTING {
            return Err(self.too_deep());
        }
        self.nesting += 1;
        Ok(())
    }

    #[cold]
    fn too_deep(&mut self) -> Abort {
        self.failure = format!("loops and rules nest more than {MAX_NESTING} levels deep");
        Abort::Failed
    }

    /// Ends the evaluation with an error of OPA's, such as an `eval_conflict_error`.
    #[cold]
    pub(super) fn fail(&mut self, code: &str, message: impl std::fmt::Display) -> Abort {
        self.failure = format!("{code}: {message}");
        Abort::Failed
    }

    #[cold]
    pub(super) fn conflict(&mut self, message: &str) -> Abort {
        self.fail("eval_conflict_error", message)
    }

    /// Goes on after an [`Abort::Failed`], without what has been yielded since `start`.
    pub(super) fn drop_error(&mut self, start: usize) {
        self.yielded.truncate(start);
        self.failed_at = None;
    }

    /// Puts `abort` into words, and readies the machine for another rule.
    #[cold]
    pub(super) fn recover(&mut self, abort: Abort) -> EvalError {
        self.yielded.clear();
        let failure = std::mem::take(&mut self.failure);
        match (abort, self.failed_at.take()) {
            (Abort::Halt(halt), _) => halt.into(),
            (Abort::Failed, Some(location)) => EvalError::Failed(format!("{location}: {failure}")),
            (Abort::Failed, None) => EvalError::Failed(failure),
        }
    }
}
