//! Go's layouts, which show how `Mon Jan 2 15:04:05 MST 2006` would be written.

use jiff::civil::DateTime;

/// The work of finding the field that starts at one byte of a layout, and of using it.
pub(super) const WORK_PER_BYTE: usize = 20;

pub(super) const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];

pub(super) const WEEKDAYS: [&str; 7] =
    ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];

/// The fields that are always spelt alike. Of two that start alike, the longer comes first.
const FIELDS: &[&str] = &[
    "January",
    "Jan",
    "Monday",
    "Mon",
    "MST",
    "002",
    "01",
    "02",
    "03",
    "04",
    "05",
    "06",
    "15",
    "1",
    "2006",
    "2",
    "__2",
    "_2",
    "3",
    "4",
    "5",
    "PM",
    "pm",
    "-070000",
    "-07:00:00",
    "-0700",
    "-07:00",
    "-07",
    "Z070000",
    "Z07:00:00",
    "Z0700",
    "Z07:00",
    "Z07",
];

/// The layout that one of Go's constants names, or else `layout` itself.
pub(super) fn named(layout: &str) -> &str {
    match layout {
        "ANSIC" => "Mon Jan _2 15:04:05 2006",
        "UnixDate" => "Mon Jan _2 15:04:05 MST 2006",
        "RubyDate" => "Mon Jan 02 15:04:05 -0700 2006",
        "RFC822" => "02 Jan 06 15:04 MST",
        "RFC822Z" => "02 Jan 06 15:04 -0700",
        "RFC850" => "Monday, 02-Jan-06 15:04:05 MST",
        "RFC1123" => "Mon, 02 Jan 2006 15:04:05 MST",
        "RFC1123Z" => "Mon, 02 Jan 2006 15:04:05 -0700",
        "RFC3339" => "2006-01-02T15:04:05Z07:00",
        "RFC3339Nano" => "2006-01-02T15:04:05.999999999Z07:00",
        _ => layout,
    }
}

pub(super) fn weekday(time: DateTime) -> &'static str {
    WEEKDAYS.get(time.weekday().to_sunday_zero_offset() as usize).unwrap_or(&"")
}

/// The literal text that `layout` starts with, its first field, and the rest. The field is empty if
/// there is none.
pub(super) fn next_field(layout: &str) -> (&str, &str, &str) {
    let found = layout.char_indices().find_map(|(at, _)| {
        let (literal, rest) = layout.split_at_checked(at)?;
        let (field, rest) = rest.split_at_checked(field_length(rest)?)?;
        Some((literal, field, rest))
    });
    found.unwrap_or((layout, "", ""))
}

fn field_length(text: &str) -> Option<usize> {
    if let [b'.' | b',', digit @ (b'0' | b'9'), ..] = text.as_bytes() {
        let end = 1 + text.bytes().skip(1).take_while(|byte| byte == digit).count();
        return (!text.as_bytes().get(end).is_some_and(u8::is_ascii_digit)).then_some(end);
    }
    let (field, rest) =
        FIELDS.iter().find_map(|field| Some((*field, text.strip_prefix(field)?)))?;
    let is_literal = match field {
        "Jan" | "Mon" => rest.starts_with(|c: char| c.is_ascii_lowercase()),
        "_2" => rest.starts_with("006"),
        _ => false,
    };
    (!is_literal).then_some(field.len())
}
