//! `random`, which makes up a text that a pattern matches.
//!
//! An evaluation may be stopped and run again, and must then give the same result. So each text is
//! derived from a secret of the process, the request's uid, the place of the call in a policy, and
//! how often the evaluation has made that call.

use std::{
    hash::{BuildHasher, RandomState},
    sync::LazyLock,
};

use sha2::{Digest, Sha256};
use usher_eval::{
    regex::{Pattern, SampleError},
    value::Val,
};

use super::failure;
use crate::{
    library::{Function, function, regex::compiled},
    runtime::{Context, NO_OVERLOAD, ValResult},
};

/// The pattern of a call that gives none.
pub(crate) const DEFAULT_PATTERN: &str = "[0-9a-z]{8}";

/// The compiler puts a number before the pattern, which no other call in the process has.
pub(in crate::library) static FUNCTIONS: &[Function] =
    &[function("random", &["(uint, string) -> string"], |cx, args| {
        let [_, Val::Str(source)] = *args else { return Err(NO_OVERLOAD) };
        let pattern = compiled(cx, source)?;
        random(cx, &pattern, args)
    })
    .or_compiled(random)
    .never_folded()];

/// The standard library keys its hashers from the system's secure source of randomness.
static SECRET: LazyLock<[u64; 4]> = LazyLock::new(|| {
    let hasher = RandomState::new();
    [0, 1, 2, 3].map(|word: u8| hasher.hash_one(word))
});

fn random<'a>(cx: &mut Context<'a>, pattern: &Pattern, args: &[Val<'a>]) -> ValResult<'a> {
    let [Val::Uint(call), _] = *args else { return Err(NO_OVERLOAD) };
    let uid = cx.inputs.request.at(&["uid"]).as_str().unwrap_or_default();
    cx.meter.work(100 + uid.len())?;
    let mut seed = Sha256::new();
    for word in SECRET.into_iter().chain([call, cx.count_call(call)?]) {
        seed.update(word.to_le_bytes());
    }
    let mut state = seed.chain_update(uid).finalize();
    let mut choose = |bound: u32| {
        state = Sha256::digest(state);
        let word = state.first_chunk().map_or(0, |bytes| u64::from_le_bytes(*bytes));
        (word % u64::from(bound)) as u32
    };
    match pattern.sample(&mut cx.meter, &mut choose) {
        Ok(text) => cx.string(&text),
        Err(SampleError::Stopped(stop)) => Err(stop.into()),
        Err(error) => Err(failure(cx, "random: {}", &error.to_string())),
    }
}
