//! Writing a binary float with as few decimal digits as tell it from its neighbours.

use num_bigint::BigUint;

/// The positive number `0.<digits>` × 10^`point`. Its last digit is not zero.
pub(super) struct Decimal {
    digits: String,
    point: i64,
}

/// The shortest decimal that rounds to `mantissa` × 2^`exponent`.
pub(super) fn shortest(mantissa: &BigUint, exponent: i64) -> Decimal {
    // The bounds lie halfway to the neighbouring floats, so all three are counted in halves.
    let halves = mantissa << 1_u8;
    let shift = u32::try_from((exponent - 1).unsigned_abs()).unwrap_or_default();
    let unit = BigUint::from(if exponent < 1 { 5_u8 } else { 2 }).pow(shift);
    let exactly = |halves: BigUint| Decimal::of(&(halves * &unit), (exponent - 1).min(0));
    let lower = exactly(&halves - 1_u8);
    let upper = exactly(&halves + 1_u8);
    let exact = exactly(halves);
    let bounds_round_to_it = !mantissa.bit(0);
    for (at, digit) in exact.digits.bytes().enumerate() {
        let kept = at + 1;
        let may_cut = lower.digit(at) != digit || bounds_round_to_it && kept == lower.digits.len();
        let stays_below = digit + 1 < upper.digit(at) || kept < upper.digits.len();
        let may_raise = upper.digit(at) != digit && (bounds_round_to_it || stays_below);
        if may_cut || may_raise {
            return exact.cut(kept, may_raise && (!may_cut || exact.is_nearer_above(kept)));
        }
    }
    exact
}

impl Decimal {
    /// The number `whole` × 10^`scale`.
    fn of(whole: &BigUint, scale: i64) -> Decimal {
        let mut digits = whole.to_string();
        let point = digits.len() as i64 + scale;
        digits.truncate(digits.trim_end_matches('0').len());
        Decimal { digits, point }
    }

    fn digit(&self, at: usize) -> u8 {
        self.digits.as_bytes().get(at).copied().unwrap_or(b'0')
    }

    /// Whether rounding to `kept` digits goes up. A tie goes to the even digit.
    fn is_nearer_above(&self, kept: usize) -> bool {
        let is_tie = self.digit(kept) == b'5' && self.digits.len() == kept + 1;
        if is_tie { self.digit(kept - 1) % 2 == 1 } else { self.digit(kept) >= b'5' }
    }

    /// The first `kept` digits, with the last raised by one if `raise` and any are dropped.
    fn cut(&self, kept: usize, raise: bool) -> Decimal {
        let head = self.digits.get(..kept).and_then(|head| head.parse::<BigUint>().ok());
        let carry = u8::from(raise && kept < self.digits.len());
        Decimal::of(&(head.unwrap_or_default() + carry), self.point - kept as i64)
    }

    /// The text without an exponent.
    pub(super) fn plain(&self) -> String {
        let digits = &self.digits;
        let Ok(point @ 1..) = usize::try_from(self.point) else {
            return format!("0.{}{digits}", "0".repeat(self.point.unsigned_abs() as usize));
        };
        match digits.split_at_checked(point) {
            Some((whole, fraction)) if !fraction.is_empty() => format!("{whole}.{fraction}"),
            _ => format!("{digits}{}", "0".repeat(point - digits.len())),
        }
    }

    /// The text that Go's `%g` gives.
    pub(super) fn general(&self) -> String {
        let exponent = self.point - 1;
        match self.digits.split_at_checked(1) {
            Some((first, rest)) if !(-4..6).contains(&exponent) => {
                format!("{first}{}{rest}e{exponent:+03}", if rest.is_empty() { "" } else { "." })
            }
            _ => self.plain(),
        }
    }
}
