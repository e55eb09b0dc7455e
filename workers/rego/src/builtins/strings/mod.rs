//! Functions on strings.

use super::table::{Builtin, binary};
use crate::{runtime::Fault, value::Value};

/// The fault of an expression in a template string that has several values. It is OPA's
/// `eval_conflict_error`.
pub(crate) const MULTIPLE_OUTPUTS: Fault =
    Fault::Failed("template-strings must not produce multiple outputs");

pub(super) static FUNCTIONS: &[Builtin] = &[binary("startswith", |cx, text, prefix| {
    let text = text.string_operand(1)?;
    let prefix = prefix.string_operand(2)?;
    cx.scan(prefix)?;
    Ok(Value::Bool(text.starts_with(prefix)))
})];
