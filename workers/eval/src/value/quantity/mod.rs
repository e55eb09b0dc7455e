//! A quantity as an exact decimal.

mod canonical;

use std::cmp::Ordering;

pub use canonical::canonical_quantity;

const DECIMAL_SUFFIXES: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
const BINARY_SUFFIXES: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

const BAD_FORMAT: &str =
    "quantities must match the regular expression '^([+-]?[0-9.]+)([eEinumkKMGTP]*[-+]?[0-9]*)$'";
const BAD_SUFFIX: &str = "unable to parse quantity's suffix";

/// The exponent of a quantity's finest unit. Anything finer is rounded away from zero.
const NANO: i64 = -9;

/// The most digits that always fit an `i128`.
const MAX_DIGITS: usize = 38;

/// A resource quantity, whose value is `digits` times ten to the `exponent`.
#[derive(Clone, Copy, Debug)]
pub struct Quantity {
    digits: i128,
    exponent: i64,
    /// Whether Kubernetes holds the quantity in 64 bits. Only such a quantity can count as an
    /// integer.
    is_compact: bool,
}

#[derive(Clone, Copy)]
enum Suffix {
    PowerOfTen(i64),
    PowerOfTwo(u32),
}

impl From<i64> for Quantity {
    fn from(value: i64) -> Self {
        Quantity { digits: value.into(), exponent: 0, is_compact: true }
    }
}

impl Quantity {
    #[inline]
    pub fn parse(text: &str) -> Result<Quantity, &'static str> {
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let (whole, rest) = leading_digits(unsigned);
        let (fraction, suffix) = rest.strip_prefix('.').map_or(("", rest), leading_digits);
        let power = suffix.trim_start_matches(|c| "eEinumkKMGTP".contains(c));
        let power = power.strip_prefix(['+', '-']).unwrap_or(power);
        if text.is_empty() || !leading_digits(power).1.is_empty() {
            return Err(BAD_FORMAT);
        }
        let suffix = Suffix::parse(suffix).ok_or(BAD_SUFFIX)?;
        let magnitude = Quantity::from_parts(whole.trim_start_matches('0'), fraction, suffix);
        if !magnitude.is_compact && whole.is_empty() && fraction.is_empty() {
            return Err("unable to parse numeric part of quantity");
        }
        Ok(if text.starts_with('-') { magnitude.negated() } else { magnitude })
    }

    #[inline]
    fn from_parts(whole: &str, fraction: &str, suffix: Suffix) -> Quantity {
        let mut significant = whole.bytes().chain(fraction.bytes()).skip_while(|d| *d == b'0');
        let kept = significant.by_ref().take(MAX_DIGITS);
        let digits = kept.fold(0, |value, digit| value * 10 + i128::from(digit - b'0'));
        let (dropped, inexact) =
            significant.fold((0, false), |(n, any), d| (n + 1, any || d != b'0'));
        let digits = digits + i128::from(inexact);
        let exponent = dropped - fraction.len() as i64;
        let width = whole.len().max(1) + fraction.len();
        match suffix {
            Suffix::PowerOfTen(power) => {
                let exponent = exponent + power;
                Quantity { digits, exponent, is_compact: width <= 18 && exponent >= NANO }.stored()
            }
            Suffix::PowerOfTwo(power) => {
                let is_compact = fraction.is_empty() && width + power as usize * 3 / 10 <= 14;
                let quantity = Quantity { digits, exponent, is_compact }.shifted(power).stored();
                let cap = Quantity { is_compact: false, ..Quantity::from(i64::MAX) };
                if quantity.compare(&cap).is_gt() { cap } else { quantity }
            }
        }
    }

    /// The quantity as Kubernetes stores it: rounded to nanos, unless it is compact.
    fn stored(self) -> Quantity {
        if self.is_compact { self } else { self.rounded_to(NANO).unwrap_or(self) }
    }

    /// The quantity times two to the `power`.
    fn shifted(mut self, power: u32) -> Quantity {
        while self.digits.leading_zeros() <= power {
            self.digits = (self.digits + 9) / 10;
            self.exponent += 1;
        }
        Quantity { digits: self.digits << power, ..self }
    }

    fn without_trailing_zeros(mut self) -> Quantity {
        while self.digits != 0 && self.digits % 10 == 0 {
            self.digits /= 10;
            self.exponent += 1;
        }
        Quantity { is_compact: false, ..self }
    }

    /// The quantity in units of ten to the `exponent`, rounded away from zero. `None` if it
    /// overflows.
    fn rounded_to(self, exponent: i64) -> Option<Quantity> {
        let steps = u32::try_from(self.exponent.abs_diff(exponent)).ok();
        let digits = match steps.and_then(|steps| 10_i128.checked_pow(steps)) {
            _ if self.digits == 0 => 0,
            factor if exponent <= self.exponent => self.digits.checked_mul(factor?)?,
            Some(factor) => self.digits / factor + (self.digits % factor).signum(),
            None => self.digits.signum(),
        };
        Some(Quantity { digits, exponent, ..self })
    }

    #[inline]
    pub fn negated(self) -> Quantity {
        Quantity { digits: self.digits.saturating_neg(), ..self }
    }

    pub fn plus(self, other: Quantity) -> Option<Quantity> {
        self.sum(other)
            .or_else(|| self.without_trailing_zeros().sum(other.without_trailing_zeros()))
    }

    #[inline]
    fn sum(self, other: Quantity) -> Option<Quantity> {
        let is_compact = self.is_compact && other.is_compact;
        if self.digits == 0 || other.digits == 0 {
            return Some(Quantity { is_compact, ..if other.digits == 0 { self } else { other } });
        }
        let exponent = self.exponent.min(other.exponent);
        let a = self.rounded_to(exponent)?.digits;
        let b = other.rounded_to(exponent)?.digits;
        let digits = a.checked_add(b)?;
        let is_compact = is_compact && [a, b, digits].iter().all(|n| i64::try_from(*n).is_ok());
        Some(Quantity { digits, exponent, is_compact })
    }

    #[inline]
    pub fn compare(&self, other: &Quantity) -> Ordering {
        let exponent = self.exponent.min(other.exponent);
        match (self.rounded_to(exponent), other.rounded_to(exponent)) {
            (Some(a), Some(b)) => a.digits.cmp(&b.digits),
            // What overflows is the further from zero.
            (None, _) => self.digits.cmp(&0),
            (_, None) => 0.cmp(&other.digits),
        }
    }

    #[inline]
    pub fn sign(&self) -> i64 {
        self.digits.signum() as i64
    }

    /// The quantity as an integer, if it counts as an integer. As in Kubernetes, `1000m` and `1.0`
    /// do not.
    pub fn as_integer(&self) -> Option<i64> {
        let whole = self.rounded_to(0).filter(|_| self.is_compact && self.exponent >= 0)?;
        whole.digits.try_into().ok()
    }

    pub fn as_double(&self) -> f64 {
        // Go's `math.Pow10`, whose rounding shows in the last digit.
        let exact = |power: i64| format!("1e{power}").parse().unwrap_or(f64::INFINITY);
        let coarse = exact(self.exponent / 32 * 32);
        let fine = exact((self.exponent % 32).abs());
        self.digits as f64 * if self.exponent < 0 { coarse / fine } else { coarse * fine }
    }

    /// The quantity in thousandths, rounded away from zero as Kubernetes' `MilliValue` is.
    pub fn millis(&self) -> Option<i128> {
        self.rounded_to(-3).map(|rounded| rounded.digits)
    }
}

impl Suffix {
    #[inline]
    fn parse(text: &str) -> Option<Suffix> {
        if let Some(step) = DECIMAL_SUFFIXES.iter().position(|known| *known == text) {
            return Some(Suffix::PowerOfTen(NANO + 3 * step as i64));
        }
        if let Some(step) = BINARY_SUFFIXES.iter().position(|known| *known == text) {
            return Some(Suffix::PowerOfTwo(10 + 10 * step as u32));
        }
        // Kubernetes reads 64 bits of exponent and keeps 32.
        let power: i64 = text.strip_prefix(['e', 'E'])?.parse().ok()?;
        Some(Suffix::PowerOfTen((power as i32).into()))
    }
}

#[inline]
fn leading_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}
