//! The style in which go-yaml writes a string, and the order in which it writes keys.

use std::{cmp::Ordering, sync::LazyLock};

use usher_eval::{CostMeter, regex::Pattern, yaml};

use crate::runtime::Fault;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Style {
    Plain,
    SingleQuoted,
    DoubleQuoted,
    Literal,
}

/// What YAML 1.1 reads as a number in base 60 or as a time.
static TYPED: LazyLock<Option<Pattern>> = LazyLock::new(|| {
    let sexagesimal = r"[-+]?\d[\d_]*(:[0-5]?\d)+(\.[\d_]*)?";
    let date = r"\d{4}-(0?[1-9]|1[0-2])-(0?[1-9]|[12]\d|3[01])";
    let clock = r"([01]?\d|2[0-3]):[0-5]?\d:[0-5]?\d([.,]\d+)?";
    Pattern::new(&format!(r"^({sexagesimal}|{date}([Tt]{clock}(Z|[-+]\d\d:\d\d)| +{clock})?)$"))
        .ok()
});

pub(super) fn is_printable(c: char) -> bool {
    let is_marker = matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}');
    matches!(c, '\n' | ' '..='~' | '\u{a0}'..='\u{fffd}') && !is_marker
}

pub(super) fn style_of(meter: &mut CostMeter, text: &str) -> Result<Style, Fault> {
    meter.work(20 + 4 * text.len())?;
    if !text.chars().all(is_printable) || text.contains(" \n") {
        return Ok(Style::DoubleQuoted);
    }
    if text.contains('\n') {
        return Ok(if text.ends_with(' ') { Style::DoubleQuoted } else { Style::Literal });
    }
    let is_text = yaml::typed(text, true, None).is_ok_and(|value| value.is_string());
    if !is_text || TYPED.as_ref().map_or(Ok(false), |typed| typed.is_match(meter, text))? {
        return Ok(Style::DoubleQuoted);
    }
    let has_indicator = text.starts_with(|c| " #,[]{}&*!|>'\"%@`".contains(c))
        || ["---", "...", "? ", "- "].iter().any(|start| text.starts_with(start))
        || matches!(text, "?" | "-")
        || text.ends_with([' ', ':'])
        || text.contains(": ")
        || text.contains(" #");
    Ok(if has_indicator { Style::SingleQuoted } else { Style::Plain })
}

/// Letters come after all else, and numbers within keys go by their value: `a9` before `a10`.
pub(super) fn key_order(a: &str, b: &str) -> Ordering {
    let Some(((at, left), right)) = a.char_indices().zip(b.chars()).find(|((_, a), b)| a != b)
    else {
        return a.len().cmp(&b.len());
    };
    if left.is_alphabetic() || right.is_alphabetic() {
        return (left.is_alphabetic(), left).cmp(&(right.is_alphabetic(), right));
    }
    let shared = a.get(..at).unwrap_or_default().bytes().rev();
    let continues_number = (left == '0' || right == '0')
        && shared.take_while(u8::is_ascii_digit).any(|digit| digit != b'0');
    let number = |text: &str| {
        let digits = text.bytes().skip(at).take_while(u8::is_ascii_digit);
        digits.fold((i64::from(continues_number), 0), |(value, length), digit| {
            (value.wrapping_mul(10).wrapping_add((digit - b'0').into()), length + 1)
        })
    };
    (number(a), left).cmp(&(number(b), right))
}
