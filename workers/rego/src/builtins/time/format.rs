//! Writing a time by a layout.

use super::{Time, fields, layout};
use crate::{
    runtime::{Context, ValueResult},
    value::{Halt, Text},
};

pub(super) fn format<'a>(cx: &mut Context<'a>, time: &Time) -> ValueResult<'a> {
    let mut rest = layout::named(if time.layout.is_empty() { "RFC3339Nano" } else { time.layout });
    cx.meter.work(rest.len() * layout::WORK_PER_BYTE)?;
    let mut out = cx.text();
    while !rest.is_empty() {
        let (literal, field, after) = layout::next_field(rest);
        out.push(literal)?;
        write_field(&mut out, time, field)?;
        rest = after;
    }
    Ok(out.into_value())
}

fn write_field(out: &mut Text, time: &Time, field: &str) -> Result<(), Halt> {
    let civil = time.civil();
    let [year, month, day, hour, minute, second] = fields(civil);
    let month_name = layout::MONTHS.get(month as usize - 1).unwrap_or(&"");
    let digits = field.len();
    match field {
        "" => Ok(()),
        "2006" => write!(out, "{year:04}"),
        "06" => write!(out, "{:02}", year % 100),
        "January" => out.push(month_name),
        "Jan" => write!(out, "{month_name:.3}"),
        "1" | "01" => write!(out, "{month:0digits$}"),
        "Monday" => out.push(layout::weekday(civil)),
        "Mon" => write!(out, "{:.3}", layout::weekday(civil)),
        "2" | "02" => write!(out, "{day:0digits$}"),
        "_2" => write!(out, "{day:2}"),
        "002" => write!(out, "{:03}", civil.day_of_year()),
        "__2" => write!(out, "{:3}", civil.day_of_year()),
        "15" => write!(out, "{hour:02}"),
        "3" | "03" => write!(out, "{:0digits$}", (hour + 11) % 12 + 1),
        "4" | "04" => write!(out, "{minute:0digits$}"),
        "5" | "05" => write!(out, "{second:0digits$}"),
        "PM" => out.push(if hour < 12 { "AM" } else { "PM" }),
        "pm" => out.push(if hour < 12 { "am" } else { "pm" }),
        "MST" => out.push(time.zone.to_offset_info(time.instant).abbreviation()),
        _ if field.starts_with(['.', ',']) => fraction(out, civil.subsec_nanosecond(), field),
        _ => offset(out, time.zone.to_offset(time.instant).seconds(), field),
    }
}

/// Writes a fraction of a second. `.000` keeps trailing zeros, and `.999` drops them.
fn fraction(out: &mut Text, nanos: i32, field: &str) -> Result<(), Halt> {
    let all = format!("{field:.1}{nanos:09}");
    let kept = all.get(..field.len()).unwrap_or(&all);
    let trimmed = kept.trim_end_matches('0').trim_end_matches(['.', ',']);
    out.push(if field.ends_with('9') { trimmed } else { kept })
}

fn offset(out: &mut Text, seconds: i32, field: &str) -> Result<(), Halt> {
    if seconds == 0 && field.starts_with('Z') {
        return out.push("Z");
    }
    let size = seconds.abs();
    write!(out, "{}{:02}", if seconds <= -60 { '-' } else { '+' }, size / 3600)?;
    let colon = if field.contains(':') { ":" } else { "" };
    let mut parts = [size / 60 % 60, size % 60].into_iter().take(field.matches("00").count());
    parts.try_for_each(|part| write!(out, "{colon}{part:02}"))
}
