//! Compiling a pattern, unless this thread has lately done so. Most patterns come from a
//! constraint's parameters, so they are not constants of the program, and yet they recur.

use std::{cell::RefCell, sync::Arc};

use foldhash::HashMap;
use usher_eval::regex::{self, Pattern};

use crate::{
    runtime::{Context, Fault},
    value::Halt,
};

/// The memory that each thread's patterns may hold: enough for a thousand of the usual size.
const MAX_BYTES: usize = 8 << 20;

thread_local! {
    static CACHE: RefCell<Cache> = RefCell::default();
}

#[derive(Default)]
struct Cache {
    patterns: HashMap<Box<str>, Arc<Pattern>>,
    bytes: usize,
    /// The pattern that was last handed out, and its size then. A search makes a pattern grow.
    lent: Option<(Arc<Pattern>, usize)>,
}

impl Cache {
    fn get(&mut self, source: &str) -> Option<Arc<Pattern>> {
        if let Some((pattern, bytes)) = self.lent.take() {
            self.bytes += pattern.held_bytes().saturating_sub(bytes);
        }
        if self.bytes > MAX_BYTES {
            *self = Cache::default();
        }
        let pattern = Arc::clone(self.patterns.get(source)?);
        self.lent = Some((Arc::clone(&pattern), pattern.held_bytes()));
        Some(pattern)
    }

    fn insert(&mut self, source: &str, pattern: &Arc<Pattern>) {
        if pattern.held_bytes() < MAX_BYTES / 4 {
            self.patterns.insert(source.into(), Arc::clone(pattern));
            self.bytes += source.len();
            self.lent = Some((Arc::clone(pattern), 0));
        }
    }
}

/// The pattern whose source, in Go's syntax, is `source`.
pub(super) fn compile(cx: &mut Context, source: &str) -> Result<Arc<Pattern>, Fault> {
    cx.meter.work(8 + source.len() / 8)?;
    if let Some(pattern) = CACHE.with_borrow_mut(|cache| cache.get(source)) {
        return Ok(pattern);
    }
    cx.meter.work(16 * source.len())?;
    let translated = regex::translate(source).map_err(refusal)?;
    cx.meter.work(translated.work)?;
    let built = Pattern::build(source, &translated);
    let failed_bytes = |why: &&str| if *why == regex::TOO_LARGE { regex::MAX_BYTES } else { 0 };
    cx.meter.work(built.as_ref().map_or_else(failed_bytes, Pattern::bytes))?;
    let pattern = Arc::new(built.map_err(refusal)?);
    CACHE.with_borrow_mut(|cache| cache.insert(source, &pattern));
    Ok(pattern)
}

/// A pattern that only passes a limit of ours ends the evaluation, since Go might have taken it.
fn refusal(why: &'static str) -> Fault {
    match why {
        regex::TOO_LARGE | regex::TOO_DEEP => Halt::OutOfBudget.into(),
        _ => Fault::Failed(why),
    }
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use super::*;

    #[test]
    fn patterns_are_kept_until_they_outgrow_the_cache() {
        let arena = bumpalo::Bump::new();
        let mut cx = Context::new(&arena, SystemTime::UNIX_EPOCH, u64::MAX, &|| false);
        let first = compile(&mut cx, "a+").unwrap();
        assert!(Arc::ptr_eq(&first, &compile(&mut cx, "a+").unwrap()));
        // Each of these is small until a search builds its states.
        let text = String::from_iter((0..50_u32).map(|n| format!("{:b}", n.wrapping_mul(7919))));
        for number in 0..40 {
            let source = format!("1[01]{{16}}acegikmoqsuwyACEGIKMOQSUWY{number}");
            let pattern = compile(&mut cx, &source).unwrap();
            assert!(pattern.held_bytes() < 30_000);
            assert_eq!(pattern.is_match(&mut cx.meter, &text), Ok(false));
            assert!(pattern.held_bytes() > 220_000);
        }
        assert!(!Arc::ptr_eq(&first, &compile(&mut cx, "a+").unwrap()));
    }
}
