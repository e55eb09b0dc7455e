//! `time.now`, `time.truncate` and `time.toCron`.

use usher_eval::value::Val;

use crate::{
    library::{
        Function, function,
        time::{in_range, now},
    },
    runtime::{Context, NO_OVERLOAD, ValResult},
};

pub(in crate::library) static FUNCTIONS: &[Function] = &[
    function("time.now", &["() -> timestamp"], now),
    function("time.truncate", &["(timestamp, duration) -> timestamp"], truncate),
    function("time.toCron", &["(timestamp) -> string"], to_cron),
];

/// Rounds down to a whole number of steps since the year 1, as Go does. So weeks start on Monday.
fn truncate<'a>(_: &mut Context<'a>, args: &[Val<'a>]) -> ValResult<'a> {
    let [Val::Timestamp(time), Val::Duration(step)] = *args else { return Err(NO_OVERLOAD) };
    let excess = if step > 0 { time.nanos_since_earliest() % i128::from(step) } else { 0 };
    in_range(time.plus(-excess))
}

/// The cron line for a timestamp's minute, in the timestamp's own time zone.
fn to_cron<'a>(cx: &mut Context<'a>, args: &[Val<'a>]) -> ValResult<'a> {
    let [Val::Timestamp(time)] = *args else { return Err(NO_OVERLOAD) };
    cx.meter.work(40)?;
    let (_, at) = time.civil(time.offset());
    let weekday = at.weekday().to_sunday_zero_offset();
    cx.string(&format!("{} {} {} {} {weekday}", at.minute(), at.hour(), at.day(), at.month()))
}
