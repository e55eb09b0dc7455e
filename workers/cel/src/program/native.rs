//! The types of the function pointers that a program calls.

use usher_eval::{regex::Pattern, value::Val};

use crate::runtime::{Context, ValResult};

/// The implementation of a function. It gets its receiver first, answers
/// [`NO_OVERLOAD`](crate::runtime::NO_OVERLOAD) to arguments that it does not take, and charges the
/// meter for whatever grows with them. The same arguments must give the same result, unless the
/// function is never folded.
pub(crate) type Native = for<'a> fn(&mut Context<'a>, &[Val<'a>]) -> ValResult<'a>;

/// A [`Native`] whose second argument is a pattern that is already compiled.
pub(crate) type RegexNative = for<'a> fn(&mut Context<'a>, &Pattern, &[Val<'a>]) -> ValResult<'a>;
