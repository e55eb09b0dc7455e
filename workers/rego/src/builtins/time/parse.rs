//! Reading a time by a layout.

use std::ops::RangeInclusive;

use jiff::civil::{Date, DateTime};

use super::layout::{MONTHS, WEEKDAYS, next_field};

const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);

/// The nanoseconds since the Unix epoch that `text` stands for, if it fits `layout`.
pub(super) fn parse(mut layout: &str, text: &str) -> Option<i128> {
    let mut reader = Reader { rest: text, ..Reader::default() };
    while !layout.is_empty() {
        let (literal, field, after) = next_field(layout);
        reader.literal(literal)?;
        reader.field(field, after)?;
        layout = after;
    }
    reader.rest.is_empty().then(|| reader.nanos()).flatten()
}

/// The text that is left, and what has been read.
#[derive(Default)]
struct Reader<'t> {
    rest: &'t str,
    year: i16,
    month: Option<i16>,
    day: Option<i16>,
    day_of_year: Option<i16>,
    hour: i16,
    minute: i16,
    second: i16,
    nanos: i32,
    is_morning: bool,
    is_afternoon: bool,
    offset: i32,
    /// Whether `Z` or `UTC` has been read, which overrides any offset.
    is_utc: bool,
}

impl Reader<'_> {
    /// Skips `literal`, in which a run of spaces stands for any run of spaces.
    fn literal(&mut self, mut literal: &str) -> Option<()> {
        while let Some(c) = literal.chars().next() {
            if c == ' ' && (self.rest.is_empty() || self.rest.starts_with(' ')) {
                literal = literal.trim_start_matches(' ');
                self.rest = self.rest.trim_start_matches(' ');
            } else {
                literal = literal.strip_prefix(c)?;
                self.rest = self.rest.strip_prefix(c)?;
            }
        }
        Some(())
    }

    fn field(&mut self, field: &str, after: &str) -> Option<()> {
        let digits = field.len()..=2;
        match field {
            "" => {}
            "2006" => self.year = self.number(4..=4, 0..=9999)?,
            "06" => {
                self.year =
                    self.number(digits, 0..=99).map(|it| it + if it < 69 { 2000 } else { 1900 })?
            }
            "January" | "Jan" => self.month = Some(self.name(&MONTHS, field)? + 1),
            "1" | "01" => self.month = Some(self.number(digits, 1..=12)?),
            "Monday" | "Mon" => drop(self.name(&WEEKDAYS, field)?),
            "2" | "02" => self.day = Some(self.number(digits, 0..=99)?),
            "_2" => self.day = Some(self.padded(2)?),
            "002" => self.day_of_year = Some(self.number(3..=3, 0..=999)?),
            "__2" => self.day_of_year = Some(self.padded(3)?),
            "15" => self.hour = self.number(1..=2, 0..=23)?,
            "3" | "03" => self.hour = self.number(digits, 0..=12)?,
            "4" | "04" => self.minute = self.number(digits, 0..=59)?,
            "5" | "05" => {
                self.second = self.number(digits, 0..=59)?;
                if !next_field(after).1.starts_with(['.', ',']) {
                    self.fraction(None)?;
                }
            }
            "PM" | "pm" if self.eat(field) => self.is_afternoon = true,
            "PM" | "pm" => {
                self.is_morning =
                    self.eat(if field == "PM" { "AM" } else { "am" }).then_some(true)?
            }
            "MST" if self.eat("UTC") => self.is_utc = true,
            "MST" => self.rest = self.rest.get(zone_length(self.rest)?..)?,
            _ if field.starts_with(['.', ',']) => {
                self.fraction(field.ends_with('0').then(|| field.len() - 1))?
            }
            _ if field.starts_with('Z') && self.eat("Z") => self.is_utc = true,
            _ => self.offset = self.offset(field)?,
        }
        Some(())
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn number(&mut self, digits: RangeInclusive<usize>, range: RangeInclusive<i16>) -> Option<i16> {
        let length = self.rest.bytes().take(*digits.end()).take_while(u8::is_ascii_digit).count();
        let (number, rest) =
            self.rest.split_at_checked(length).filter(|_| digits.contains(&length))?;
        self.rest = rest;
        number.parse().ok().filter(|number| range.contains(number))
    }

    /// Reads a number that spaces may fill to `width`.
    fn padded(&mut self, width: usize) -> Option<i16> {
        for _ in 1..width {
            self.eat(" ");
        }
        self.number(1..=width, 0..=999)
    }

    /// Reads one of `names` in any case, or its first three letters if `field` has only three.
    fn name(&mut self, names: &[&str], field: &str) -> Option<i16> {
        names.iter().zip(0..).find_map(|(name, at)| {
            let name = if field.len() == 3 { name.get(..3)? } else { name };
            let (start, rest) = self.rest.split_at_checked(name.len())?;
            start.eq_ignore_ascii_case(name).then(|| self.rest = rest).map(|()| at)
        })
    }

    /// Reads a fraction of exactly `places` digits, or else whatever fraction there is.
    fn fraction(&mut self, places: Option<usize>) -> Option<()> {
        let after = self.rest.strip_prefix(['.', ',']).unwrap_or_default();
        let found = after.bytes().take_while(u8::is_ascii_digit).count();
        let (digits, rest) = after.split_at_checked(places.unwrap_or(found))?;
        if !digits.is_empty() {
            self.nanos =
                format!("{digits:0<9.9}").parse().ok().filter(|_| digits.len() <= found)?;
            self.rest = rest;
        }
        Some(())
    }

    fn offset(&mut self, field: &str) -> Option<i32> {
        let sign = if self.eat("-") { -1 } else { self.eat("+").then_some(1)? };
        let mut seconds = 3600 * i32::from(self.number(2..=2, 0..=24)?);
        for unit in [60, 1].into_iter().take(field.matches("00").count()) {
            (!field.contains(':') || self.eat(":")).then_some(())?;
            seconds += unit * i32::from(self.number(2..=2, 0..=60)?);
        }
        Some(sign * seconds)
    }

    fn nanos(&self) -> Option<i128> {
        let mut date =
            Date::new(self.year, self.month.unwrap_or(1) as i8, self.day.unwrap_or(1) as i8)
                .ok()?;
        if let Some(day_of_year) = self.day_of_year {
            date = date.with().day_of_year(day_of_year).build().ok()?;
            let agrees =
                |read: Option<i16>, actual: i8| read.is_none_or(|it| it == i16::from(actual));
            (agrees(self.month, date.month()) && agrees(self.day, date.day())).then_some(())?;
        }
        let hour = match self.hour {
            hour @ ..12 if self.is_afternoon => hour + 12,
            12 if self.is_morning => 0,
            hour => hour,
        };
        let time =
            jiff::civil::Time::new(hour as i8, self.minute as i8, self.second as i8, self.nanos);
        let offset = if self.is_utc { 0 } else { i128::from(self.offset) * 1_000_000_000 };
        Some(date.to_datetime(time.ok()?).duration_since(EPOCH).as_nanos() - offset)
    }
}

/// The length of the zone's abbreviation that `text` starts with. Go takes any of them for UTC.
fn zone_length(text: &str) -> Option<usize> {
    let signed_hours = |text: &str| {
        let after = text.strip_prefix(['+', '-'])?;
        let digits = after.get(..after.bytes().take_while(u8::is_ascii_digit).count())?;
        digits.parse::<u8>().ok().filter(|hours| *hours <= 23).map(|_| 1 + digits.len())
    };
    let capitals = text.bytes().take(6).take_while(u8::is_ascii_uppercase).count();
    match text.get(..capitals)? {
        _ if text.len() < 3 => None,
        _ if text.starts_with("ChST") || text.starts_with("MeST") => Some(4),
        _ if text.starts_with("GMT") => Some(3 + signed_hours(text.get(3..)?).unwrap_or(0)),
        "" => signed_hours(text),
        name if capitals == 3
            || name == "WITA"
            || (4..6).contains(&capitals) && name.ends_with('T') =>
        {
            Some(capitals)
        }
        _ => None,
    }
}
