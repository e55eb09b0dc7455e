//! Functions on times, which are nanoseconds since the Unix epoch.

mod format;
mod layout; // Go's layouts, such as `2006-01-02`.
mod parse;

use std::time::SystemTime;

use jiff::{SignedDuration, Timestamp, civil::DateTime, tz::TimeZone};
use usher_eval::value::duration;

use super::{
    number::whole,
    table::{ARITY, Builtin, binary, general, unary},
};
use crate::{
    runtime::{Context, Fault, ValueResult},
    value::{Array, Number, Value},
};

pub(super) static FUNCTIONS: &[Builtin] = &[
    general("time.now_ns", Some(0), |cx, _| now(cx.now)),
    binary("time.parse_ns", parse),
    unary("time.parse_rfc3339_ns", |cx, text| parse(cx, Value::String("RFC3339"), text)),
    unary("time.parse_duration_ns", parse_duration),
    unary("time.format", |cx, time| {
        let time = Time::of(cx, time)?;
        format::format(cx, &time)
    }),
    unary("time.date", |cx, time| {
        let [year, month, day, ..] = fields(Time::of(cx, time)?.civil());
        Ok(cx.array([year, month, day].map(Value::Int))?)
    }),
    unary("time.clock", |cx, time| {
        let [.., hour, minute, second] = fields(Time::of(cx, time)?.civil());
        Ok(cx.array([hour, minute, second].map(Value::Int))?)
    }),
    unary("time.weekday", |cx, time| {
        Ok(Value::String(layout::weekday(Time::of(cx, time)?.civil())))
    }),
    general("time.add_date", Some(4), add_date),
    binary("time.diff", difference),
];

const OUT_OF_RANGE: Fault = Fault::Failed("time outside of valid range");

/// An operand that is a number, or an array of a number, a time zone and a layout.
struct Time<'a> {
    instant: Timestamp,
    zone: TimeZone,
    layout: &'a str,
}

impl<'a> Time<'a> {
    fn of(cx: &mut Context<'a>, operand: Value<'a>) -> Result<Self, Fault> {
        cx.meter.work(30)?;
        let parts = operand.as_array().unwrap_or(Array::Built(&[]));
        let nanos = parts.get(0).unwrap_or(operand).number_operand(1)?;
        let text = |at| parts.get(at).map_or(Ok(""), |part| part.string_operand(1));
        let zone = zone(cx, text(1)?)?;
        let layout = text(2)?;
        let nanos = match nanos {
            Number::Int(nanos) => Some(nanos),
            _ => whole(cx, nanos)?.and_then(|nanos| i64::try_from(nanos).ok()),
        };
        let instant = nanos.and_then(|nanos| Timestamp::from_nanosecond(nanos.into()).ok());
        Ok(Time { instant: instant.ok_or(Fault::Failed("timestamp too big"))?, zone, layout })
    }

    fn civil(&self) -> DateTime {
        self.zone.to_datetime(self.instant)
    }
}

/// The zone called `name`. `Local` is UTC, as it is in Gatekeeper's container.
fn zone(cx: &mut Context, name: &str) -> Result<TimeZone, Fault> {
    if let "" | "UTC" | "Local" = name {
        return Ok(TimeZone::UTC);
    }
    cx.meter.work(200 + name.len())?;
    // jiff ignores case, and Go does not.
    let zone = TimeZone::get(name).ok().filter(|zone| zone.iana_name() == Some(name));
    zone.ok_or(Fault::Failed("unknown time zone"))
}

fn fields(time: DateTime) -> [i64; 6] {
    let rest = [time.month(), time.day(), time.hour(), time.minute(), time.second()];
    let [month, day, hour, minute, second] = rest.map(i64::from);
    [time.year().into(), month, day, hour, minute, second]
}

fn nanos_value(nanos: i128) -> ValueResult<'static> {
    i64::try_from(nanos).map(Value::Int).or(Err(OUT_OF_RANGE))
}

fn now(now: SystemTime) -> ValueResult<'static> {
    nanos_value(Timestamp::try_from(now).or(Err(OUT_OF_RANGE))?.as_nanosecond())
}

fn parse<'a>(cx: &mut Context<'a>, layout: Value<'a>, text: Value<'a>) -> ValueResult<'a> {
    let layout = layout::named(layout.string_operand(1)?);
    let text = text.parsed_operand(cx, 2)?;
    cx.meter.work(layout.len() * layout::WORK_PER_BYTE)?;
    nanos_value(
        parse::parse(layout, text).ok_or(Fault::Failed("the time does not fit the layout"))?,
    )
}

/// Parses Go's durations, and days, weeks and years too.
fn parse_duration<'a>(cx: &mut Context<'a>, text: Value<'a>) -> ValueResult<'a> {
    const INVALID: Fault = Fault::Failed("invalid duration");
    let text = text.parsed_operand(cx, 1)?;
    let mut in_hours = cx.text();
    for piece in text.split_inclusive(['d', 'w', 'y']) {
        in_hours.meter.work(40)?;
        let units = [('d', 24.0), ('w', 7.0 * 24.0), ('y', 365.0 * 24.0)];
        let long = units.iter().find_map(|(unit, hours)| Some((piece.strip_suffix(*unit)?, hours)));
        let Some((before, hours)) = long else {
            in_hours.push(piece)?;
            break;
        };
        let head = before.trim_end_matches(|c: char| c == '.' || c.is_ascii_digit());
        // OPA multiplies doubles, and the last nanosecond depends on that.
        let number: f64 = before.get(head.len()..).and_then(|it| it.parse().ok()).ok_or(INVALID)?;
        write!(in_hours, "{head}{}h", number * hours)?;
    }
    duration::parse(in_hours.finish()).map(Value::Int).ok_or(INVALID)
}

/// Adds years, months and days. A day that its month lacks runs over into the next month.
fn add_date<'a>(cx: &mut Context<'a>, operands: &[Value<'a>]) -> ValueResult<'a> {
    let [time, years, months, days] = *operands else { return Err(ARITY) };
    let time = Time::of(cx, time)?;
    let civil = time.civil();
    let years = i128::from(years.int_operand(2)?) + i128::from(civil.year());
    let months = years * 12 + i128::from(months.int_operand(3)?) + i128::from(civil.month()) - 1;
    let days = days.int_operand(4)?;
    let shifted = || {
        let year = i16::try_from(months.div_euclid(12)).ok()?;
        let first =
            civil.with().year(year).month(months.rem_euclid(12) as i8 + 1).day(1).build().ok()?;
        let seconds = days.checked_add(i64::from(civil.day()) - 1)?.checked_mul(86_400)?;
        let wall = first.checked_add(SignedDuration::from_secs(seconds)).ok()?;
        // Go settles a time that a zone skips or repeats by trying it as UTC first.
        let guess =
            time.zone.to_offset(TimeZone::UTC.to_timestamp(wall).ok()?).to_timestamp(wall).ok()?;
        time.zone.to_offset(guess).to_timestamp(wall).ok()
    };
    nanos_value(shifted().ok_or(OUT_OF_RANGE)?.as_nanosecond())
}

/// The years, months, days, hours, minutes and seconds between two times, in the first one's zone.
fn difference<'a>(cx: &mut Context<'a>, a: Value<'a>, b: Value<'a>) -> ValueResult<'a> {
    let a = Time::of(cx, a)?;
    let b = Time::of(cx, b)?;
    let earlier = a.zone.to_datetime(a.instant.min(b.instant));
    let later = a.zone.to_datetime(a.instant.max(b.instant));
    let sizes = [0, 12, earlier.days_in_month().into(), 24, 60, 60];
    let mut parts = fields(later);
    let mut borrowed = 0;
    for ((part, start), size) in parts.iter_mut().zip(fields(earlier)).zip(sizes).rev() {
        *part -= start + borrowed;
        borrowed = i64::from(*part < 0);
        *part += borrowed * size;
    }
    Ok(cx.array(parts.map(Value::Int))?)
}
