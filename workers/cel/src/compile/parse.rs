//! Runs the `cel` crate's parser within Kubernetes' limits.

use std::thread;

use cel::common::ast::{IdedExpr, SourceInfo};

use super::CompileError;

/// The limits on an expression's length and depth. They are cel-go's defaults, which Kubernetes
/// keeps.
const MAX_CHARS: usize = 100_000;
const MAX_DEPTH: u16 = 250;

/// The size of the compiler's stack. The generated parser takes tens of kilobytes a level. Only the
/// pages it touches become memory.
const STACK_BYTES: usize = 128 << 20;

/// A parsed expression.
pub(super) struct Syntax {
    pub(super) root: IdedExpr,
    pub(super) info: SourceInfo,
    /// Whether the expression has a field name in backticks, which Kubernetes does not enable.
    pub(super) quotes_fields: bool,
}

pub(super) fn parse(source: &str) -> Result<Syntax, CompileError> {
    if source.chars().count() > MAX_CHARS {
        let message = format!("the expression is longer than {MAX_CHARS} characters");
        return Err(CompileError::new(1, 1, &message));
    }
    if source.trim().is_empty() {
        return Err(CompileError::new(1, 1, "the expression is empty"));
    }
    match parse_with(source, false) {
        Err(_) if source.contains('`') => parse_with(source, true),
        parsed => parsed,
    }
}

fn parse_with(source: &str, quotes_fields: bool) -> Result<Syntax, CompileError> {
    let parser = cel::Env::default()
        .parser()
        .max_recursion_depth(MAX_DEPTH)
        .enable_optional_syntax(true)
        .enable_ident_escape_syntax(quotes_fields);
    let errors = match parser.parse_with_source_info(source) {
        Ok((root, info)) => return Ok(Syntax { root, info, quotes_fields }),
        Err(failure) => failure.errors,
    };
    if errors.iter().any(|error| error.msg.contains("Recursion limit")) {
        let message = format!("the expression nests more than {MAX_DEPTH} levels");
        return Err(CompileError::new(1, 1, &message));
    }
    Err(match errors.first() {
        Some(first) => {
            CompileError::new(first.pos.0.unsigned_abs(), first.pos.1.unsigned_abs(), &first.msg)
        }
        None => CompileError::new(1, 1, "Syntax error"),
    })
}

/// Runs `compile` on a thread of its own, so that it needs nothing of the caller's stack.
pub(super) fn on_deep_stack<T: Send>(
    compile: impl FnOnce() -> Result<T, CompileError> + Send,
) -> Result<T, CompileError> {
    thread::scope(|threads| {
        let builder = thread::Builder::new().name("cel-compile".into()).stack_size(STACK_BYTES);
        let running = builder.spawn_scoped(threads, compile).map_err(|error| {
            CompileError::new(1, 1, &format!("cannot start the compiler: {error}"))
        })?;
        running.join().unwrap_or_else(|_| Err(CompileError::new(1, 1, "the parser failed")))
    })
}
