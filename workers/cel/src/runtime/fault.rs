//! Evaluation errors. Each is one pointer, and is put into words only if nothing absorbs it.

use std::fmt;

use usher_eval::{
    EvalError, Stop,
    regex::SearchError,
    value::{Val, double_text},
};

use crate::types::is_operator;

/// An evaluation error, as a pointer to its cause.
pub(crate) type Fault<'a> = &'a Cause<'a>;
pub(crate) type ValResult<'a> = Result<Val<'a>, Fault<'a>>;

pub(crate) const NO_OVERLOAD: Fault<'static> = &Cause::NoOverload;
pub(crate) const TOO_DEEP: Fault<'static> = &Cause::Text("value is nested too deeply");

/// The most that a message quotes of one string, so that it stays fit for a reply and a log.
const MAX_MESSAGE_BYTES: usize = 4096;

/// What went wrong in an evaluation.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Cause<'a> {
    Text(&'a str),
    /// A text whose each `{}` stands for the next value, and each `{q}` for it in quotes.
    Template(&'static str, &'a [Val<'a>]),
    NoKey(Val<'a>),
    NoOverload,
    /// A function, and the arguments that it does not take.
    NoOverloadOf(&'a str, &'a [Val<'a>]),
    InVariable(&'a str, Fault<'a>),
    ExpressionLimit,
    OutOfBudget,
    Interrupted,
}

impl Cause<'_> {
    /// Whether this ends the expression, even where `||` or `exists` would absorb an error.
    pub(crate) fn is_fatal(&self) -> bool {
        matches!(self, Cause::ExpressionLimit | Cause::OutOfBudget | Cause::Interrupted)
    }

    fn is_expression_limit(&self) -> bool {
        match self {
            Cause::InVariable(_, cause) => cause.is_expression_limit(),
            other => matches!(other, Cause::ExpressionLimit),
        }
    }
}

impl fmt::Display for Cause<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Cause::Text(text) => f.write_str(text),
            Cause::Template(template, values) => fill(f, template, values),
            Cause::NoKey(key) => fill(f, "no such key: {}", &[key]),
            Cause::NoOverload => f.write_str("no such overload"),
            Cause::NoOverloadOf(name, args) => mismatch(f, name, args),
            Cause::InVariable(name, cause) => {
                write!(f, "composited variable {name:?} fails to evaluate: {cause}")
            }
            Cause::ExpressionLimit => Stop::ExpressionLimit.fmt(f),
            Cause::OutOfBudget => EvalError::OutOfBudget.fmt(f),
            Cause::Interrupted => EvalError::Interrupted.fmt(f),
        }
    }
}

/// Writes cel-go's "no such overload" message, whose detail depends on how cel-go dispatches the
/// function.
fn mismatch(f: &mut fmt::Formatter<'_>, name: &str, args: &[Val]) -> fmt::Result {
    let types: Vec<_> = args.iter().map(Val::type_name).collect();
    f.write_str("no such overload")?;
    match (name, types.first().copied().unwrap_or_default()) {
        ("contains" | "startsWith" | "endsWith" | "matches" | "@in", _) => Ok(()),
        ("_+_", "list") | ("_<_" | "_<=_" | "_>_" | "_>=_" | "-_", "bool") => Ok(()),
        ("size", _) => f.write_str(": size"),
        (_, "null_type" | "bool" | "list" | "map") if is_operator(name) => write!(f, ": {name}"),
        _ if is_operator(name) => Ok(()),
        _ => write!(f, ": {name}({})", types.join(", ")),
    }
}

fn fill(f: &mut fmt::Formatter<'_>, template: &str, values: &[Val]) -> fmt::Result {
    let mut pieces = template.split('{');
    f.write_str(pieces.next().unwrap_or_default())?;
    for (piece, value) in pieces.zip(values) {
        let (style, rest) = piece.split_once('}').unwrap_or_default();
        match *value {
            Val::Str(text) if style == "q" => write!(f, "{:?}", clip(text)),
            Val::Str(text) => f.write_str(clip(text)),
            Val::Bool(value) => write!(f, "{value}"),
            Val::Int(value) => write!(f, "{value}"),
            Val::Uint(value) => write!(f, "{value}"),
            Val::Double(value) => f.write_str(&double_text(value)),
            _ => f.write_str(value.type_name()),
        }?;
        f.write_str(rest)?;
    }
    Ok(())
}

fn clip(text: &str) -> &str {
    text.get(..text.floor_char_boundary(MAX_MESSAGE_BYTES)).unwrap_or(text)
}

impl From<Stop> for Fault<'_> {
    #[cold]
    fn from(stop: Stop) -> Self {
        match stop {
            Stop::ExpressionLimit => &Cause::ExpressionLimit,
            Stop::OutOfBudget => &Cause::OutOfBudget,
            Stop::Interrupted => &Cause::Interrupted,
        }
    }
}

impl From<SearchError> for Fault<'_> {
    #[cold]
    fn from(error: SearchError) -> Self {
        match error {
            SearchError::Stopped(stop) => stop.into(),
            SearchError::TooLarge => &Cause::Text("regular expression is too large"),
        }
    }
}

impl From<Fault<'_>> for EvalError {
    #[cold]
    fn from(fault: Fault<'_>) -> Self {
        match fault {
            Cause::OutOfBudget => EvalError::OutOfBudget,
            Cause::Interrupted => EvalError::Interrupted,
            cause if cause.is_expression_limit() => EvalError::TooCostly(cause.to_string()),
            cause => EvalError::Failed(cause.to_string()),
        }
    }
}
