//! Writing a `float64` as Go does.

use usher_eval::value::double_text;

use super::verbs::Spec;
use crate::value::{Halt, Text};

/// A double has no digits but zeros beyond this many places.
const MAX_PLACES: usize = 1100;

const FRACTION_BITS: u32 = 52;

pub(super) fn write(spec: Spec, out: &mut Text, value: f64) -> Result<(), Halt> {
    let precision = spec.precision.unwrap_or(6);
    out.meter.allocate(precision)?;
    out.meter.work(100 + 40 * precision.min(MAX_PLACES))?;
    let size = value.abs();
    let mut text = match (spec.verb, spec.precision) {
        ('b', _) => binary(size),
        ('x' | 'X', places) => hexadecimal(size, places),
        ('e' | 'E', _) => scientific(size, precision),
        ('f' | 'F', _) => fixed(size, precision),
        (_, None) => double_text(size),
        (_, Some(digits)) => general(size, digits.max(1)),
    };
    if spec.sharp && spec.verb != 'b' {
        let keeps_zeros = matches!(spec.verb, 'v' | 'g' | 'G' | 'x');
        text = with_point(&text, if keeps_zeros { precision } else { 0 });
    }
    if spec.verb.is_ascii_uppercase() {
        text.make_ascii_uppercase();
    }
    let sign = spec.sign(value.is_sign_negative());
    if spec.zero && !spec.minus {
        out.push(sign)?;
        out.repeat("0", spec.width.saturating_sub(sign.len() + text.len()))?;
        return out.push(&text);
    }
    spec.pad(out, &format!("{sign}{text}"))
}

fn further_zeros(places: usize) -> String {
    "0".repeat(places.saturating_sub(MAX_PLACES))
}

fn fixed(size: f64, places: usize) -> String {
    format!("{size:.*}{}", places.min(MAX_PLACES), further_zeros(places))
}

/// The digits, with a point after the first, and the exponent of ten.
fn rounded(size: f64, places: usize) -> (String, i64) {
    let text = format!("{size:.*e}", places.min(MAX_PLACES));
    let (digits, exponent) = text.split_once('e').unwrap_or_default();
    (digits.to_owned(), exponent.parse().unwrap_or_default())
}

fn scientific(size: f64, places: usize) -> String {
    let (digits, exponent) = rounded(size, places);
    format!("{digits}{}e{exponent:+03}", further_zeros(places))
}

fn general(size: f64, significant: usize) -> String {
    let trimmed = |text: &str| match text.split_once('.') {
        Some(_) => text.trim_end_matches('0').trim_end_matches('.').to_owned(),
        None => text.to_owned(),
    };
    let (digits, exponent) = rounded(size, significant - 1);
    match usize::try_from(significant as i64 - 1 - exponent) {
        Ok(places) if exponent >= -4 => trimmed(&fixed(size, places.min(MAX_PLACES))),
        _ => format!("{}e{exponent:+03}", trimmed(&digits)),
    }
}

/// The mantissa, and the exponent of two that its last bit stands for.
fn decompose(size: f64) -> (u64, i64) {
    let fraction = size.to_bits() & ((1 << FRACTION_BITS) - 1);
    match size.to_bits() >> FRACTION_BITS {
        0 => (fraction, -1074),
        biased => (fraction | 1 << FRACTION_BITS, biased as i64 - 1075),
    }
}

fn binary(size: f64) -> String {
    let (mantissa, exponent) = decompose(size);
    format!("{mantissa}p{exponent:+}")
}

fn hexadecimal(size: f64, places: Option<usize>) -> String {
    let (mantissa, exponent) = decompose(size);
    let Some(top) = mantissa.checked_ilog2() else { return hexadecimal_text(0, 0, places) };
    let mut mantissa = mantissa << (FRACTION_BITS - top);
    if let Some(kept @ ..13) = places {
        let dropped = FRACTION_BITS - 4 * kept as u32;
        let below_half = (1 << (dropped - 1)) - 1;
        mantissa = (mantissa + below_half + (mantissa >> dropped & 1)) >> dropped << dropped;
    }
    let carry = mantissa >> (FRACTION_BITS + 1);
    hexadecimal_text(mantissa >> carry, exponent + i64::from(top) + carry as i64, places)
}

fn hexadecimal_text(mantissa: u64, exponent: i64, places: Option<usize>) -> String {
    let all = format!("{:013x}", mantissa & ((1 << FRACTION_BITS) - 1));
    let fraction = all.trim_end_matches('0');
    let zeros = "0".repeat(places.unwrap_or(0).saturating_sub(fraction.len()));
    let point = if fraction.is_empty() && zeros.is_empty() { "" } else { "." };
    format!("0x{}{point}{fraction}{zeros}p{exponent:+03}", mantissa >> FRACTION_BITS)
}

/// `text` with a decimal point, and with zeros up to `significant` digits.
fn with_point(text: &str, significant: usize) -> String {
    let end = text.find(if text.starts_with("0x") { 'p' } else { 'e' }).unwrap_or(text.len());
    let (digits, exponent) = text.split_at_checked(end).unwrap_or_default();
    let shown = digits.trim_start_matches(['0', '.']).bytes().filter(|byte| *byte != b'.').count();
    let zeros = "0".repeat(significant.saturating_sub(shown + usize::from(digits == "0")));
    format!("{digits}{}{zeros}{exponent}", if digits.contains('.') { "" } else { "." })
}
