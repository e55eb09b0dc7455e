//! A timestamp, and its text.

use std::fmt;

use jiff::{SignedDuration, civil::DateTime};

pub const NANOS_PER_SECOND: i64 = 1_000_000_000;

/// The first second of the year 1, and the last of 9999.
const EARLIEST: i64 = -62_135_596_800;
const LATEST: i64 = 253_402_300_799;

const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);

/// The length of 400 years, after which the calendar repeats, weekdays and all.
const CYCLE_SECONDS: i64 = 146_097 * 86_400;

/// A timestamp in the years 1 to 9999.
#[derive(Clone, Copy, Debug)]
pub struct Time {
    seconds: i64,
    nanos: i32,
    /// The time zone's offset, in seconds east of UTC. Only the timestamp's text shows it.
    offset: i32,
}

impl Time {
    pub fn from_nanos(nanos: i128) -> Option<Time> {
        let second = i128::from(NANOS_PER_SECOND);
        let seconds = i64::try_from(nanos.div_euclid(second)).ok()?;
        let time = Time { seconds, nanos: nanos.rem_euclid(second) as i32, offset: 0 };
        (EARLIEST..=LATEST).contains(&seconds).then_some(time)
    }

    pub fn nanos(self) -> i128 {
        i128::from(self.seconds) * i128::from(NANOS_PER_SECOND) + i128::from(self.nanos)
    }

    pub fn seconds(self) -> i64 {
        self.seconds
    }

    /// The time zone's offset, in seconds east of UTC.
    pub fn offset(self) -> i64 {
        self.offset.into()
    }

    /// The nanoseconds since the start of the year 1, which is Go's zero time.
    pub fn nanos_since_earliest(self) -> i128 {
        self.nanos() - i128::from(EARLIEST) * i128::from(NANOS_PER_SECOND)
    }

    pub fn is_earliest(self) -> bool {
        self.seconds == EARLIEST && self.nanos == 0
    }

    pub fn plus(self, nanos: i128) -> Option<Time> {
        Some(Time { offset: self.offset, ..Time::from_nanos(self.nanos() + nanos)? })
    }

    /// The year, and the rest of the date and time, `offset` seconds east of UTC.
    /// The year comes apart because it may be 10000, which jiff cannot hold.
    pub fn civil(self, offset: i64) -> (i64, DateTime) {
        let local = self.seconds.saturating_add(offset);
        let within_cycle = SignedDuration::new(local.rem_euclid(CYCLE_SECONDS), self.nanos);
        let civil = EPOCH.saturating_add(within_cycle);
        (i64::from(civil.year()) + 400 * local.div_euclid(CYCLE_SECONDS), civil)
    }

    /// Parses RFC 3339 as Go does, which allows a one-digit hour and a comma before the fraction.
    pub fn parse(text: &str) -> Option<Time> {
        let (date, rest) = text.split_once('T')?;
        let (clock, zone) = rest.split_at(rest.find(['Z', '+', '-'])?);
        let (clock, fraction) = clock.split_once(['.', ',']).unwrap_or((clock, "0"));
        let [year, month, day] = numbers(date, '-', [4, 2, 2])?;
        let [hour, minute, second] =
            numbers(clock, ':', [2, 2, 2]).or_else(|| numbers(clock, ':', [1, 2, 2]))?;
        let offset = match zone.split_at(1) {
            ("Z", "") => 0,
            (sign @ ("+" | "-"), digits) => {
                let [hours, minutes] =
                    numbers(digits, ':', [2, 2]).filter(|[h, m]| *h <= 24 && *m <= 60)?;
                i32::from(hours * 60 + minutes) * if sign == "-" { -60 } else { 60 }
            }
            _ => return None,
        };
        if fraction.is_empty() || !fraction.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        let nanos = format!("{fraction:0<9.9}").parse().ok()?;
        let [month, day, hour, minute, second] =
            [month, day, hour, minute, second].map(|n| n as i8);
        let civil = DateTime::new(year, month, day, hour, minute, second, nanos).ok()?;
        let utc = civil.duration_since(EPOCH) - SignedDuration::from_secs(offset.into());
        Some(Time { offset, ..Time::from_nanos(utc.as_nanos())? })
    }
}

/// Parses numbers of exactly these widths, with `separator` between them.
pub fn numbers<const N: usize>(
    text: &str,
    separator: char,
    widths: [usize; N],
) -> Option<[i16; N]> {
    let mut parts = text.split(separator);
    let mut numbers = [0; N];
    for (number, width) in numbers.iter_mut().zip(widths) {
        let fits = |part: &&str| part.len() == width && part.bytes().all(|b| b.is_ascii_digit());
        *number = parts.next().filter(fits)?.parse().ok()?;
    }
    parts.next().is_none().then_some(numbers)
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (year, civil) = self.civil(self.offset.into());
        write!(f, "{year:04}-{:02}-{:02}T{}", civil.month(), civil.day(), civil.time())?;
        let sign = if self.offset < 0 { '-' } else { '+' };
        let minutes = self.offset.abs() / 60;
        match minutes {
            0 => f.write_str("Z"),
            _ => write!(f, "{sign}{:02}:{:02}", minutes / 60, minutes % 60),
        }
    }
}
