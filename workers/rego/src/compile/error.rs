//! Why modules do not compile.

use usher_eval::Stop;

use crate::{
    syntax::{SyntaxError, ast::Position},
    value::Halt,
};

/// What is wrong with a module, and where.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{module}:{line}:{column}: {message}")]
pub struct CompileError {
    /// The name of the module.
    pub module: String,
    pub line: usize,
    pub column: usize,
    pub message: String,
    pub kind: CompileErrorKind,
}

/// The sort of a [`CompileError`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CompileErrorKind {
    Syntax,
    /// A call of the function with this name, which does not exist or is not supported.
    UnknownFunction(String),
    /// A variable that nothing gives a value.
    UnsafeVariable,
    /// A rule that depends on itself.
    Recursion,
    /// Rules that cannot be definitions of one document.
    Conflict,
    /// Any other misuse of the language.
    Invalid,
    /// The modules take too much time or memory to compile.
    TooLarge,
}

/// A [`CompileError`] that does not know its module yet.
#[derive(Debug)]
pub(super) struct Problem {
    pub(super) at: Position,
    pub(super) kind: CompileErrorKind,
    pub(super) message: String,
}

pub(super) type Compiled<T> = Result<T, Box<Problem>>;

impl Problem {
    pub(super) fn new(at: Position, kind: CompileErrorKind, message: String) -> Box<Problem> {
        Box::new(Problem { at, kind, message })
    }

    pub(super) fn invalid(at: Position, message: impl Into<String>) -> Box<Problem> {
        Problem::new(at, CompileErrorKind::Invalid, message.into())
    }

    pub(super) fn within(self, module: &str) -> CompileError {
        CompileError {
            module: module.to_owned(),
            line: self.at.line as usize,
            column: self.at.column as usize,
            message: self.message,
            kind: self.kind,
        }
    }
}

impl From<SyntaxError> for Problem {
    fn from(error: SyntaxError) -> Self {
        Problem { at: error.at, kind: CompileErrorKind::Syntax, message: error.message }
    }
}

impl From<Halt> for Box<Problem> {
    fn from(_: Halt) -> Self {
        let message = "the modules are too large or too intricate to compile".to_owned();
        Problem::new(Position::START, CompileErrorKind::TooLarge, message)
    }
}

impl From<Stop> for Box<Problem> {
    fn from(stop: Stop) -> Self {
        Halt::from(stop).into()
    }
}
