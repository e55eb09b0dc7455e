//! Timestamps and durations.

use std::time::SystemTime;

use jiff::{Timestamp, civil::DateTime, tz::TimeZone};
use usher_eval::value::{
    Val, duration,
    time::{NANOS_PER_SECOND, Time},
};

use super::{
    Function,
    conversions::{operand, unconvertible},
    function,
    operators::OVERFLOW,
};
use crate::runtime::{Cause, Context, Fault, NO_OVERLOAD, ValResult};

const OUT_OF_RANGE: Fault<'static> = &Cause::Text("timestamp overflow");

const OF_DATE: &[&str] = &["timestamp.() -> int", "timestamp.(string) -> int"];
const OF_CLOCK: &[&str] = &["#.() -> int for timestamp duration", "timestamp.(string) -> int"];

pub(super) static FUNCTIONS: &[Function] = &[
    function("timestamp", &["(#) -> timestamp for timestamp string int"], to_timestamp),
    // cel-go declares the conversion from an int, and then fails it.
    function("duration", &["(#) -> duration for duration string int"], to_duration),
    function(
        "_+_",
        &["(timestamp, duration) -> timestamp", "(duration, timestamp) -> timestamp"],
        add,
    ),
    function(
        "_-_",
        &["(timestamp, duration) -> timestamp", "(timestamp, timestamp) -> duration"],
        subtract,
    ),
    function("getFullYear", OF_DATE, |cx, args| Ok(Val::Int(local(cx, args)?.0))),
    function("getMonth", OF_DATE, |cx, args| part(cx, args, |t| t.month() - 1)),
    function("getDayOfYear", OF_DATE, |cx, args| part(cx, args, |t| t.day_of_year() - 1)),
    function("getDayOfMonth", OF_DATE, |cx, args| part(cx, args, |t| t.day() - 1)),
    function("getDate", OF_DATE, |cx, args| part(cx, args, DateTime::day)),
    function("getDayOfWeek", OF_DATE, |cx, args| {
        part(cx, args, |t| t.weekday().to_sunday_zero_offset())
    }),
    function("getHours", OF_CLOCK, |cx, args| {
        whole(args, 3600 * NANOS_PER_SECOND).or_else(|_| part(cx, args, DateTime::hour))
    }),
    function("getMinutes", OF_CLOCK, |cx, args| {
        whole(args, 60 * NANOS_PER_SECOND).or_else(|_| part(cx, args, DateTime::minute))
    }),
    function("getSeconds", OF_CLOCK, |cx, args| {
        whole(args, NANOS_PER_SECOND).or_else(|_| part(cx, args, DateTime::second))
    }),
    function("getMilliseconds", OF_CLOCK, |cx, args| {
        whole(args, 1_000_000).or_else(|_| part(cx, args, DateTime::millisecond))
    }),
];

/// The `now` function. A call without arguments is never folded, so the time is read for each
/// evaluation.
pub(super) static NOW: &[Function] = &[function("now", &["() -> timestamp"], now)];

pub(super) fn now<'a>(cx: &mut Context<'a>, _: &[Val<'a>]) -> ValResult<'a> {
    let nanos = match cx.inputs.now.duration_since(SystemTime::UNIX_EPOCH) {
        Ok(since) => since.as_nanos() as i128,
        Err(before) => -(before.duration().as_nanos() as i128),
    };
    in_range(Time::from_nanos(nanos))
}

pub(super) fn in_range<'a>(time: Option<Time>) -> ValResult<'a> {
    time.map(Val::Timestamp).ok_or(OUT_OF_RANGE)
}

fn to_timestamp<'a>(cx: &mut Context<'a>, args: &[Val<'a>]) -> ValResult<'a> {
    match operand(cx, args)? {
        time @ Val::Timestamp(_) => Ok(time),
        Val::Int(seconds) => {
            in_range(Time::from_nanos(i128::from(seconds) * i128::from(NANOS_PER_SECOND)))
        }
        Val::Str(text) => Time::parse(text)
            .map(Val::Timestamp)
            .ok_or_else(|| unconvertible(cx, "google.protobuf.Timestamp")),
        _ => Err(NO_OVERLOAD),
    }
}

fn to_duration<'a>(cx: &mut Context<'a>, args: &[Val<'a>]) -> ValResult<'a> {
    match operand(cx, args)? {
        duration @ Val::Duration(_) => Ok(duration),
        Val::Str(text) => duration::parse(text)
            .map(Val::Duration)
            .ok_or_else(|| unconvertible(cx, "google.protobuf.Duration")),
        _ => Err(NO_OVERLOAD),
    }
}

fn add<'a>(_: &mut Context<'a>, args: &[Val<'a>]) -> ValResult<'a> {
    match *args {
        [Val::Timestamp(time), Val::Duration(nanos)]
        | [Val::Duration(nanos), Val::Timestamp(time)] => in_range(time.plus(nanos.into())),
        _ => Err(NO_OVERLOAD),
    }
}

fn subtract<'a>(_: &mut Context<'a>, args: &[Val<'a>]) -> ValResult<'a> {
    match *args {
        [Val::Timestamp(time), Val::Duration(nanos)] => in_range(time.plus(-i128::from(nanos))),
        [Val::Timestamp(a), Val::Timestamp(b)] => {
            i64::try_from(a.nanos() - b.nanos()).map(Val::Duration).map_err(|_| OVERFLOW)
        }
        _ => Err(NO_OVERLOAD),
    }
}

/// How many whole units a duration lasts.
fn whole<'a>(args: &[Val<'a>], unit: i64) -> ValResult<'a> {
    if let [Val::Duration(nanos)] = args { Ok(Val::Int(nanos / unit)) } else { Err(NO_OVERLOAD) }
}

fn part<'a, N: Into<i64>>(
    cx: &mut Context<'a>,
    args: &[Val<'a>],
    pick: fn(DateTime) -> N,
) -> ValResult<'a> {
    Ok(Val::Int(pick(local(cx, args)?.1).into()))
}

/// The year, and the date and time, of a timestamp in the given time zone or in UTC.
fn local<'a>(cx: &mut Context<'a>, args: &[Val<'a>]) -> Result<(i64, DateTime), Fault<'a>> {
    match *args {
        [Val::Timestamp(time)] => Ok(time.civil(0)),
        [Val::Timestamp(time), Val::Str(zone)] => {
            cx.meter.work(40 + zone.len() / 2)?;
            let offset = offset_in(zone, time);
            let offset =
                offset.ok_or_else(|| cx.error("unknown time zone {}", &[Val::Str(zone)]))?;
            Ok(time.civil(offset))
        }
        _ => Err(NO_OVERLOAD),
    }
}

/// The seconds east of UTC in `zone` at `time`. `zone` is a name from the tz database, or an offset
/// such as `-08:00`.
fn offset_in(zone: &str, time: Time) -> Option<i64> {
    if let Some((hours, minutes)) = zone.split_once(':') {
        let [hours, minutes] = [hours, minutes].map(|text| text.parse::<i32>().ok().map(i64::from));
        return Some(60 * (60 * hours? + if zone.starts_with('-') { -minutes? } else { minutes? }));
    }
    if matches!(zone, "" | "UTC" | "Local") {
        return Some(0);
    }
    // Go looks for a file of that name, so case matters.
    let rules = TimeZone::get(zone).ok().filter(|rules| rules.iana_name() == Some(zone))?;
    let instant = Timestamp::from_second(time.seconds()).unwrap_or(Timestamp::MAX);
    Some(rules.to_offset(instant).seconds().into())
}
