//! Equal expressions share one program. Many policies begin with the same variables, and a tree that
//! the last policy has just run is still in the processor's cache.

use std::{
    collections::HashMap,
    sync::{LazyLock, Mutex, PoisonError},
};

use super::{CompileError, Expect};
use crate::program::{Program, Scope, ScopeKey, WeakProgram};

/// How many entries there may be before those of dropped programs are first removed.
const MIN_ENTRIES: usize = 256;

static KNOWN: LazyLock<Mutex<Known>> = LazyLock::new(Mutex::default);

#[derive(Default)]
struct Known {
    programs: HashMap<(ScopeKey, Expect, Box<str>), WeakProgram>,
    /// How many of the programs were in use when the others were last removed.
    last_in_use: usize,
}

/// The program that is already in use for `source`, or else the one that `compile` makes.
pub(super) fn get_or_compile(
    scope: &Scope,
    source: &str,
    expect: Expect,
    compile: impl FnOnce() -> Result<Program, CompileError>,
) -> Result<Program, CompileError> {
    // What the first two stand for is not in the key, and each call of `random` has its own seed.
    if ["variables", "lookups", "random"].iter().any(|name| source.contains(name)) {
        return compile();
    }
    let lock = || KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    let key = (scope.key(), expect, source.into());
    if let Some(program) = lock().programs.get(&key).and_then(WeakProgram::upgrade) {
        return Ok(program);
    }
    let program = compile()?;
    let mut known = lock();
    if known.programs.len() >= (2 * known.last_in_use).max(MIN_ENTRIES) {
        known.programs.retain(|_, program| program.upgrade().is_some());
        known.last_in_use = known.programs.len();
    }
    known.programs.insert(key, program.downgrade());
    Ok(program)
}
