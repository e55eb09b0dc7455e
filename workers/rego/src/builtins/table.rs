//! One row of the table of built-in functions.

use std::sync::{Arc, LazyLock};

use usher_eval::regex::Pattern;

use crate::{
    runtime::{Context, Fault, ValueResult},
    value::Value,
};

type Unary = for<'a> fn(&mut Context<'a>, Value<'a>) -> ValueResult<'a>;
type Binary = for<'a> fn(&mut Context<'a>, Value<'a>, Value<'a>) -> ValueResult<'a>;
type Ternary = for<'a> fn(&mut Context<'a>, Value<'a>, Value<'a>, Value<'a>) -> ValueResult<'a>;
type General = for<'a> fn(&mut Context<'a>, &[Value<'a>]) -> ValueResult<'a>;

/// The fault of a call with the wrong number of operands, which the compiler refuses.
pub(super) const ARITY: Fault = Fault::Failed("wrong number of operands");

/// A pattern that matches no text.
static NOTHING: LazyLock<Option<Pattern>> = LazyLock::new(|| Pattern::new("a^").ok());

/// A function that compiles some of its operands to a pattern, and then searches with it.
pub(super) struct Search {
    pub(super) arity: usize,
    /// The indexes of the operands that `compile` reads.
    pub(super) pattern_operands: &'static [usize],
    pub(super) compile: for<'a> fn(&mut Context<'a>, &[Value<'a>]) -> Result<Arc<Pattern>, Fault>,
    pub(super) run: for<'a> fn(&mut Context<'a>, &Pattern, &[Value<'a>]) -> ValueResult<'a>,
}

impl Search {
    fn call<'a>(&self, cx: &mut Context<'a>, operands: &[Value<'a>]) -> ValueResult<'a> {
        match (self.compile)(cx, operands) {
            Ok(pattern) => (self.run)(cx, &pattern, operands),
            // OPA reports an operand of the wrong type before a bad pattern, and `run` checks those.
            Err(invalid @ Fault::Failed(_)) => {
                (self.run)(cx, NOTHING.as_ref().ok_or(invalid)?, operands).and(Err(invalid))
            }
            Err(fault) => Err(fault),
        }
    }
}

enum Native {
    Unary(Unary),
    Binary(Binary),
    Ternary(Ternary),
    General(Option<usize>, General),
    Search(Search),
}

/// A built-in function.
pub(crate) struct Builtin {
    pub(crate) name: &'static str,
    /// Whether OPA has deprecated the function, so that only Rego v0 may call it.
    pub(crate) is_v0_only: bool,
    native: Native,
}

const fn row(name: &'static str, native: Native) -> Builtin {
    Builtin { name, is_v0_only: false, native }
}

pub(super) const fn unary(name: &'static str, function: Unary) -> Builtin {
    row(name, Native::Unary(function))
}

pub(super) const fn binary(name: &'static str, function: Binary) -> Builtin {
    row(name, Native::Binary(function))
}

pub(super) const fn ternary(name: &'static str, function: Ternary) -> Builtin {
    row(name, Native::Ternary(function))
}

pub(super) const fn general(
    name: &'static str,
    arity: Option<usize>,
    function: General,
) -> Builtin {
    row(name, Native::General(arity, function))
}

pub(super) const fn searching(name: &'static str, search: Search) -> Builtin {
    row(name, Native::Search(search))
}

impl Builtin {
    pub(super) const fn v0_only(self) -> Builtin {
        Builtin { is_v0_only: true, ..self }
    }

    /// The number of operands, without the output. `None` for `print`, which takes any number.
    pub(crate) fn arity(&self) -> Option<usize> {
        match &self.native {
            Native::Unary(_) => Some(1),
            Native::Binary(_) => Some(2),
            Native::Ternary(_) => Some(3),
            Native::General(arity, _) => *arity,
            Native::Search(search) => Some(search.arity),
        }
    }

    /// Whether the function returns an array of answers, rather than its one answer.
    pub(crate) fn is_relation(&self) -> bool {
        self.name == "walk"
    }

    /// Whether the function reads the clock. Every other function depends only on its operands.
    pub(crate) fn reads_clock(&self) -> bool {
        self.name == "time.now_ns"
    }

    #[inline]
    pub(crate) fn call<'a>(&self, cx: &mut Context<'a>, operands: &[Value<'a>]) -> ValueResult<'a> {
        match (&self.native, operands) {
            (Native::Unary(function), &[a]) => function(cx, a),
            (Native::Binary(function), &[a, b]) => function(cx, a, b),
            (Native::Ternary(function), &[a, b, c]) => function(cx, a, b, c),
            (Native::General(_, function), _) => function(cx, operands),
            (Native::Search(search), _) => search.call(cx, operands),
            _ => Err(ARITY),
        }
    }

    /// Compiles a call's pattern once, if it has one and it is constant. `constants` holds `None`
    /// for each operand that is not. The time and the memory are charged to `cx`, so one context for
    /// a whole program bounds them. On `None`, use [`Builtin::call`], which reports any fault.
    pub(crate) fn prepare<'a>(
        &'static self,
        cx: &mut Context<'a>,
        constants: &[Option<Value<'a>>],
    ) -> Option<Prepared> {
        let Native::Search(search) = &self.native else { return None };
        if !search.pattern_operands.iter().all(|at| matches!(constants.get(*at), Some(Some(_)))) {
            return None;
        }
        let operands = Vec::from_iter(constants.iter().map(|it| it.unwrap_or(Value::Null)));
        let pattern = (search.compile)(cx, &operands).ok()?;
        cx.meter.allocate(pattern.bytes()).ok()?;
        Some(Prepared { search, pattern })
    }
}

/// A call whose pattern is compiled.
#[derive(Clone)]
pub(crate) struct Prepared {
    search: &'static Search,
    pattern: Arc<Pattern>,
}

impl Prepared {
    /// Calls the function with all its operands, the constant ones too.
    #[inline]
    pub(crate) fn call<'a>(&self, cx: &mut Context<'a>, operands: &[Value<'a>]) -> ValueResult<'a> {
        (self.search.run)(cx, &self.pattern, operands)
    }
}
