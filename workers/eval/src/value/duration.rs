//! The text of a duration, which is a count of nanoseconds.

use super::time::NANOS_PER_SECOND;

/// A duration's text in seconds, as in `90s`.
pub fn duration_text(nanos: i64) -> String {
    let seconds = nanos / NANOS_PER_SECOND;
    let rest = nanos % NANOS_PER_SECOND;
    format!("{}s", seconds as f64 + rest as f64 / 1e9)
}

/// Parses a duration into nanoseconds. The syntax is Go's: a sign, then numbers with units, as in
/// `-1h30.5m`.
pub fn parse(text: &str) -> Option<i64> {
    let mut rest = text.strip_prefix(['+', '-']).unwrap_or(text);
    if rest == "0" {
        return Some(0);
    }
    let is_numeric = |c: char| c == '.' || c.is_ascii_digit();
    let mut total = 0_i128;
    loop {
        let (number, tail) = rest.split_at(rest.find(|c| !is_numeric(c))?);
        let (unit, tail) = tail.split_at(tail.find(is_numeric).unwrap_or(tail.len()));
        total = total.checked_add(scaled(number, unit_nanos(unit)?)?)?;
        if tail.is_empty() {
            return i64::try_from(if text.starts_with('-') { -total } else { total }).ok();
        }
        rest = tail;
    }
}

fn unit_nanos(unit: &str) -> Option<i64> {
    Some(match unit {
        "ns" => 1,
        "us" | "\u{b5}s" | "\u{3bc}s" => 1000,
        "ms" => 1_000_000,
        "s" => NANOS_PER_SECOND,
        "m" => 60 * NANOS_PER_SECOND,
        "h" => 3600 * NANOS_PER_SECOND,
        _ => return None,
    })
}

fn scaled(number: &str, unit: i64) -> Option<i128> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if whole.is_empty() && fraction.is_empty() || fraction.contains('.') {
        return None;
    }
    let value = |digits: &str| if digits.is_empty() { Some(0) } else { digits.parse::<u64>().ok() };
    let fraction = fraction.get(..18).unwrap_or(fraction);
    // Go scales the fraction as a double, and the last nanosecond depends on that.
    let part = value(fraction)? as f64 * (unit as f64 / 10_f64.powi(fraction.len() as i32));
    Some(i128::from(value(whole)?) * i128::from(unit) + part as i128)
}
