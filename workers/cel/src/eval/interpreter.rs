//! Walks a program's tree. The costs charged here are cel-go's.

use bumpalo::Bump;
use usher_eval::value::{Struct, Val, same_text};

use super::{
    common::{Evaluated, KnownValues},
    trim,
};
use crate::{
    program::{
        Program, Variable,
        node::{Call, Element, Loop, LoopKind, MAX_ARGS, Node},
    },
    runtime::{Cause, Context, CostMeter, Fault, Inputs, NO_OVERLOAD, ValResult, compare},
};

const LIST_COST: usize = 10;
const MAP_COST: usize = 30;
const STRUCT_COST: usize = 40;

pub(super) type BoolResult<'a> = Result<bool, Fault<'a>>;

/// Evaluates nodes against one set of inputs, within one budget.
pub(crate) struct Interpreter<'a> {
    pub(super) cx: Context<'a>,
    /// The variables of the loops now running.
    pub(super) locals: &'a mut [Val<'a>],
    pub(super) variables: &'a [Variable],
    /// The result of each variable that has been evaluated, by index.
    variable_results: &'a mut [Option<ValResult<'a>>],
    pub(super) known_values: Option<&'a dyn KnownValues>,
}

impl<'a> Interpreter<'a> {
    #[inline]
    pub(crate) fn new(
        arena: &'a Bump,
        variables: &'a [Variable],
        inputs: &'a Inputs<'a>,
        meter: CostMeter<'a>,
    ) -> Self {
        Interpreter {
            cx: Context::new(arena, meter, inputs),
            locals: &mut [],
            variables,
            variable_results: arena.alloc_slice_fill_copy(variables.len(), None),
            known_values: None,
        }
    }

    /// The cost and the work so far, in units of work.
    #[inline]
    pub(crate) fn effort(&self) -> u64 {
        self.cx.meter.effort()
    }

    /// Evaluates a whole program, under the cost limit of a single expression.
    pub(super) fn run(&mut self, program: &'a Program) -> ValResult<'a> {
        self.as_expression(program.locals(), |it| it.eval(program.root()))
    }

    /// Calls `evaluate` with so many locals, under the cost limit of a single expression.
    #[inline]
    pub(super) fn as_expression<T>(
        &mut self,
        locals: usize,
        evaluate: impl FnOnce(&mut Self) -> Result<T, Fault<'a>>,
    ) -> Result<T, Fault<'a>> {
        let remaining = self.cx.meter.enter()?;
        let locals = self.cx.arena.alloc_slice_fill_copy(locals, Val::Null);
        let outer = std::mem::replace(&mut self.locals, locals);
        let outcome = evaluate(self);
        self.locals = outer;
        self.cx.meter.leave(remaining);
        outcome
    }

    /// The value of a variable, which is evaluated on first use.
    #[inline]
    pub(super) fn variable(&mut self, index: usize) -> ValResult<'a> {
        match self.variable_results.get(index) {
            Some(Some(outcome)) => *outcome,
            _ => self.first_use(index),
        }
    }

    fn first_use(&mut self, index: usize) -> ValResult<'a> {
        let variable = self.variables.get(index);
        let variable = variable.ok_or(&Cause::Text("the program belongs to another scope"))?;
        let known = self.known_values.and_then(|it| it.get(&variable.program, self.cx.inputs));
        let outcome = match known {
            Some(evaluated) => self.pay_for(evaluated),
            None => self.run(&variable.program),
        };
        let outcome = outcome.map_err(|fault| match fault {
            Cause::OutOfBudget | Cause::Interrupted => fault,
            _ => self.cx.fault(Cause::InVariable(&variable.name, fault)),
        });
        if let Some(slot) = self.variable_results.get_mut(index) {
            *slot = Some(outcome);
        }
        outcome
    }

    /// Charges for a value that another evaluation has worked out, as if this one had.
    fn pay_for(&mut self, Evaluated { value, cost, work }: Evaluated<'a>) -> ValResult<'a> {
        self.as_expression(0, |it| {
            it.cx.meter.charge(cost as usize)?;
            it.cx.meter.work(work as usize)?;
            Ok(value)
        })
    }

    pub(crate) fn eval(&mut self, node: &Node<'a>) -> ValResult<'a> {
        match node {
            Node::Const(value) => Ok(*value),
            Node::Path(path) => self.walk(path),
            Node::Trimmed(input) => {
                let value = *self.cx.inputs.get(*input);
                trim::trimmed(&mut self.cx, *input, value)
            }
            Node::Index { operands, optional } => self.index(operands, *optional),
            Node::Conditional(parts) => {
                let [condition, then, otherwise] = parts;
                let branch = if self.test(condition)? { then } else { otherwise };
                self.eval(branch)
            }
            Node::Otherwise { operands, unwrap } => self.otherwise(operands, *unwrap),
            Node::Call(call) => self.call(call),
            Node::Regex(native, pattern, args) => {
                let mut values = [Val::Null; MAX_ARGS];
                let args = self.arguments(args, &mut values)?;
                native(&mut self.cx, pattern, args)
            }
            Node::List(elements) => self.list(elements),
            Node::Map(name, entries) => self.map(*name, entries),
            Node::Loop(each) => self.run_loop(each),
            Node::Bind(slot, body) => self.with_binding(*slot, body),
            Node::Bound(slot, value) => self.bound_value(*slot, value),
            Node::Has(..)
            | Node::Not(_)
            | Node::Logic { .. }
            | Node::Guarded(_)
            | Node::Equal { .. }
            | Node::Is { .. }
            | Node::OneOf(..) => self.test(node).map(Val::Bool),
        }
    }

    /// Evaluates a condition without building a value, since most of a policy is conditions.
    pub(super) fn test(&mut self, node: &Node<'a>) -> BoolResult<'a> {
        match node {
            Node::Logic { decisive, terms } => self.logic(*decisive, terms),
            Node::Guarded(guarded) => self.guarded(guarded),
            Node::Has(path, field) => self.has(path, field),
            Node::Is { path, constant, negated } => self.is(path, constant, *negated),
            Node::Not(operand) => {
                self.cx.meter.charge(1)?;
                Ok(!self.test(operand)?)
            }
            Node::Equal { operands, negated } => self.equal(operands, *negated),
            Node::OneOf(operand, choices) => self.one_of(operand, choices),
            Node::Loop(
                each @ Loop {
                    kind: LoopKind::All | LoopKind::Exists, range: Node::Path(path), ..
                },
            ) => self.search_path(each, path),
            _ => match self.eval(node)? {
                Val::Bool(value) => Ok(value),
                _ => Err(NO_OVERLOAD),
            },
        }
    }

    #[inline]
    pub(super) fn logic(&mut self, decisive: bool, terms: &[Node<'a>]) -> BoolResult<'a> {
        let mut undecided = Ok(!decisive);
        for term in terms {
            match self.test(term) {
                Ok(value) if value == decisive => return Ok(decisive),
                Ok(_) => {}
                Err(fault) => undecided = self.absorb(undecided, fault)?,
            }
        }
        undecided
    }

    /// Sets an error aside, in case a later term decides the result. The first error is reported.
    #[cold]
    pub(super) fn absorb(
        &mut self,
        so_far: BoolResult<'a>,
        fault: Fault<'a>,
    ) -> Result<BoolResult<'a>, Fault<'a>> {
        if fault.is_fatal() {
            return Err(fault);
        }
        self.cx.meter.work(2)?;
        Ok(so_far.and(Err(fault)))
    }

    #[inline(never)]
    fn one_of(&mut self, operand: &Node<'a>, choices: &[&str]) -> BoolResult<'a> {
        let Val::Str(text) = self.eval(operand)? else { return Ok(false) };
        self.cx.meter.work(choices.len())?;
        Ok(choices.iter().any(|choice| same_text(choice, text)))
    }

    #[inline(never)]
    fn equal(&mut self, [left, right]: &[Node<'a>; 2], negated: bool) -> BoolResult<'a> {
        let left = self.eval(left)?;
        let right = self.eval(right)?;
        let size = match (left, right) {
            (Val::Str(a), Val::Str(b)) => self.cx.length(if a.len() < b.len() { a } else { b })?,
            (Val::Bytes(a), Val::Bytes(b)) => a.len().min(b.len()),
            (Val::List(a), Val::List(b)) => a.len().min(b.len()),
            (Val::Map(a), Val::Map(b)) => a.len().min(b.len()),
            _ if !negated && refuses_comparison(&left, &right) => return Err(NO_OVERLOAD),
            _ => 1,
        };
        self.cx.meter.charge(size.div_ceil(10))?;
        Ok(compare::equal(&mut self.cx.meter, &left, &right)? != negated)
    }

    #[inline(never)]
    fn otherwise(&mut self, [first, second]: &[Node<'a>; 2], unwrap: bool) -> ValResult<'a> {
        match self.eval(first)? {
            Val::Optional(Some(value)) if unwrap => Ok(*value),
            Val::Optional(None) => self.eval(second),
            // cel-go also lets through a `dyn` that is no optional at all.
            other => Ok(other),
        }
    }

    #[inline]
    fn arguments<'v>(
        &mut self,
        args: &[Node<'a>],
        values: &'v mut [Val<'a>; MAX_ARGS],
    ) -> Result<&'v [Val<'a>], Fault<'a>> {
        for (value, arg) in values.iter_mut().zip(args) {
            *value = self.eval(arg)?;
        }
        self.cx.meter.charge(1)?;
        values.get(..args.len()).ok_or(NO_OVERLOAD)
    }

    #[inline(never)]
    fn call(&mut self, call: &Call<'a>) -> ValResult<'a> {
        let mut values = [Val::Null; MAX_ARGS];
        let args = self.arguments(call.args, &mut values)?;
        for candidate in call.candidates {
            match candidate(&mut self.cx, args) {
                Err(Cause::NoOverload) => {}
                outcome => return outcome,
            }
        }
        Err(self.cx.fault_about(args, |args| Cause::NoOverloadOf(call.name, args)))
    }

    fn element(&mut self, element: &Element<'a>) -> Result<Option<Val<'a>>, Fault<'a>> {
        match self.eval(&element.value)? {
            value if !element.optional => Ok(Some(value)),
            Val::Optional(value) => Ok(value.copied()),
            other => {
                let template = "cannot initialize optional element from non-optional value {}";
                Err(self.cx.error(template, &[other]))
            }
        }
    }

    #[inline(never)]
    fn list(&mut self, elements: &[Element<'a>]) -> ValResult<'a> {
        self.cx.meter.charge(LIST_COST)?;
        let mut items = self.cx.vec(elements.len())?;
        for element in elements {
            items.extend(self.element(element)?);
        }
        Ok(Val::List(items.into_bump_slice()))
    }

    #[inline(never)]
    fn map(&mut self, name: Option<&'a str>, entries: &[(Node<'a>, Element<'a>)]) -> ValResult<'a> {
        self.cx.meter.charge(if name.is_some() { STRUCT_COST } else { MAP_COST })?;
        let mut present = self.cx.vec(entries.len())?;
        for (key, element) in entries {
            let key = self.eval(key)?;
            present.extend(self.element(element)?.map(|value| (key, value)));
        }
        let fields = self.cx.map(present)?;
        match name {
            Some(name) => Ok(Val::Struct(self.cx.keep(Struct { name, fields })?)),
            None => Ok(Val::Map(fields)),
        }
    }
}

/// Whether `left == right` is an error. Kubernetes' own types fail `==` against another type, where
/// CEL's are merely unequal.
pub(super) fn refuses_comparison(left: &Val, right: &Val) -> bool {
    use Val::{Cidr, Format, Image, Ip, Null, Quantity, Semver, Url};
    matches!(left, Quantity(_) | Url(_) | Ip(_) | Cidr(_) | Semver(_) | Format(_) | Image(_))
        && !matches!(right, Null)
        && std::mem::discriminant(left) != std::mem::discriminant(right)
}
