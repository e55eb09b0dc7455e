//! A view of a number. To OPA a number is its decimal text, and two numbers compare exactly.

use std::{borrow::Cow, cmp::Ordering};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Number<'a> {
    Int(i64),
    Double(f64),
    Decimal(&'a str),
}

/// The largest magnitude up to which a double holds every integer.
const EXACT_DOUBLE: f64 = (1_u64 << 53) as f64;

impl<'a> Number<'a> {
    /// The number, if it is written as an integer and fits. To OPA, `1.0` is no integer.
    #[inline]
    pub(crate) fn as_i64(self) -> Option<i64> {
        match self {
            Number::Int(value) => Some(value),
            Number::Double(value) if value.fract() == 0.0 && value.abs() <= EXACT_DOUBLE => {
                Some(value as i64)
            }
            Number::Decimal("-0") => Some(0),
            Number::Double(_) | Number::Decimal(_) => None,
        }
    }

    /// The number's text. A double's is what Go's JSON encoder writes.
    pub(crate) fn text(self) -> Cow<'a, str> {
        match self {
            Number::Int(value) => value.to_string().into(),
            Number::Decimal(text) => text.into(),
            Number::Double(value) if value.abs() >= 1e21 => {
                format!("{value:e}").replace('e', "e+").into()
            }
            Number::Double(value) if value != 0.0 && value.abs() < 1e-6 => {
                format!("{value:e}").into()
            }
            Number::Double(value) => value.to_string().into(),
        }
    }

    /// The work of making and reading [`Number::text`].
    pub(crate) fn work(self) -> usize {
        if let Number::Decimal(text) = self { 8 + text.len() } else { 24 }
    }

    pub(crate) fn compare(self, other: Number<'_>) -> Ordering {
        let is_exact = |value: i64| (value as f64).abs() < EXACT_DOUBLE;
        let as_doubles = match (self, other) {
            (Number::Int(a), Number::Int(b)) => return a.cmp(&b),
            (Number::Double(a), Number::Double(b)) => a.partial_cmp(&b),
            (Number::Double(a), Number::Int(b)) if is_exact(b) => a.partial_cmp(&(b as f64)),
            (Number::Int(a), Number::Double(b)) if is_exact(a) => (a as f64).partial_cmp(&b),
            _ => None,
        };
        as_doubles.unwrap_or_else(|| Digits::of(&self.text()).compare(&Digits::of(&other.text())))
    }
}

/// A number's text, taken apart: it is `0.<digits>` times ten to the power of `point`.
pub(crate) struct Digits<'t> {
    pub(crate) negative: bool,
    /// The significant digits on either side of the text's decimal point.
    parts: [&'t str; 2],
    pub(crate) point: i64,
}

/// An exponent beyond this is read as this, which no computation can afford anyway.
const MAX_EXPONENT: i64 = 1 << 60;

impl<'t> Digits<'t> {
    pub(crate) fn of(text: &'t str) -> Self {
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let overflow = if exponent.starts_with('-') { -MAX_EXPONENT } else { MAX_EXPONENT };
        let exponent = exponent.parse().unwrap_or(overflow).clamp(-MAX_EXPONENT, MAX_EXPONENT);
        let unsigned = mantissa.trim_start_matches(['-', '+', '0']);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let fraction = fraction.trim_end_matches('0');
        let (parts, point) = match (whole, fraction) {
            ("", _) => {
                let significant = fraction.trim_start_matches('0');
                (["", significant], significant.len() as i64 - fraction.len() as i64)
            }
            (_, "") => ([whole.trim_end_matches('0'), ""], whole.len() as i64),
            _ => ([whole, fraction], whole.len() as i64),
        };
        Digits { negative: text.starts_with('-'), parts, point: point + exponent }
    }

    /// The digits, in ASCII, without leading or trailing zeros. Zero has none.
    pub(crate) fn bytes(&self) -> impl Iterator<Item = u8> {
        self.parts.into_iter().flat_map(str::bytes)
    }

    pub(crate) fn len(&self) -> usize {
        self.parts.iter().map(|part| part.len()).sum()
    }

    fn compare(&self, other: &Digits) -> Ordering {
        let sign = |it: &Digits| i8::from(it.len() > 0) * if it.negative { -1 } else { 1 };
        let magnitude = self.point.cmp(&other.point).then_with(|| self.bytes().cmp(other.bytes()));
        match (sign(self), sign(other)) {
            (1, 1) => magnitude,
            (-1, -1) => magnitude.reverse(),
            (a, b) => a.cmp(&b),
        }
    }
}
