//! Go's `big.Float` at the precision that OPA uses.

use num_bigint::{BigInt, BigUint, Sign};

use super::{charge_bits, decimal};
use crate::{
    runtime::{Context, ValueResult},
    value::{Digits, Halt, Number, Value},
};

const PRECISION: u64 = 64;

/// The number `mantissa` × 2^`exponent`. Whoever makes one has paid for its exponent, so the
/// operations on it are not metered.
#[derive(Clone)]
pub(crate) struct Float {
    /// Zero, or exactly [`PRECISION`] bits.
    mantissa: BigInt,
    exponent: i64,
}

impl Float {
    pub(crate) fn of(cx: &mut Context, number: Number) -> Result<Float, Halt> {
        cx.meter.work(number.work())?;
        if let Number::Int(value) = number {
            return Ok(Float::rounded(value.into(), 0));
        }
        let text = number.text();
        let digits = Digits::of(&text);
        if digits.len() == 0 {
            return Ok(Float::rounded(BigInt::ZERO, 0));
        }
        let scale = digits.point - digits.len() as i64;
        charge_bits(&mut cx.meter, (scale.unsigned_abs() + digits.len() as u64).saturating_mul(4))?;
        let sign = if digits.negative { Sign::Minus } else { Sign::Plus };
        let whole = BigUint::parse_bytes(&Vec::from_iter(digits.bytes()), 10).unwrap_or_default();
        let whole = BigInt::from_biguint(sign, whole);
        let power = u32::try_from(scale.unsigned_abs()).map_err(|_| Halt::OutOfBudget)?;
        let power = BigInt::from(5).pow(power);
        Ok(if scale < 0 {
            Float::ratio(&whole, &power, scale)
        } else {
            Float::rounded(whole * power, scale)
        })
    }

    /// The float nearest to `exact` × 2^`exponent`. A tie goes to the even one.
    pub(crate) fn rounded(exact: BigInt, exponent: i64) -> Float {
        let Some(zeros) = exact.trailing_zeros() else {
            return Float { mantissa: exact, exponent: 0 };
        };
        let Some(excess @ 1..) = exact.bits().checked_sub(PRECISION) else {
            let lacking = PRECISION - exact.bits();
            return Float { mantissa: exact << lacking, exponent: exponent - lacking as i64 };
        };
        let (sign, magnitude) = exact.into_parts();
        let rounds_up = magnitude.bit(excess - 1) && (zeros < excess - 1 || magnitude.bit(excess));
        let mantissa = (magnitude >> excess) + u8::from(rounds_up);
        // Rounding up may have carried into one bit more.
        Float::rounded(BigInt::from_biguint(sign, mantissa), exponent + excess as i64)
    }

    /// The float nearest to `above` / `below` × 2^`exponent`. `below` must not be zero.
    fn ratio(above: &BigInt, below: &BigInt, exponent: i64) -> Float {
        let shift = (below.bits() + PRECISION + 2).saturating_sub(above.bits());
        let shifted = above.magnitude() << shift;
        let quotient = &shifted / below.magnitude();
        // One more bit records a remainder, so that the rounding sees no false tie.
        let is_inexact = &quotient * below.magnitude() != shifted;
        let magnitude = (quotient << 1_u8) + u8::from(is_inexact);
        let quotient = BigInt::from_biguint(above.sign() * below.sign(), magnitude);
        Float::rounded(quotient, exponent - shift as i64 - 1)
    }

    pub(crate) fn plus(&self, other: &Float) -> Float {
        let exponent = self.exponent.min(other.exponent);
        let aligned = |it: &Float| &it.mantissa << (it.exponent - exponent);
        Float::rounded(aligned(self) + aligned(other), exponent)
    }

    pub(crate) fn negated(self) -> Float {
        Float { mantissa: -self.mantissa, ..self }
    }

    pub(crate) fn times(&self, other: &Float) -> Float {
        Float::rounded(&self.mantissa * &other.mantissa, self.exponent + other.exponent)
    }

    /// The quotient, unless `other` is zero.
    pub(crate) fn over(&self, other: &Float) -> Option<Float> {
        let exponent = self.exponent - other.exponent;
        (other.mantissa != BigInt::ZERO)
            .then(|| Float::ratio(&self.mantissa, &other.mantissa, exponent))
    }

    /// Roughly the size of the integers that computing with this float involves.
    pub(crate) fn bits(&self) -> u64 {
        self.exponent.unsigned_abs() + PRECISION
    }

    pub(crate) fn is_negative(&self) -> bool {
        self.mantissa.sign() == Sign::Minus
    }

    pub(crate) fn is_whole(&self) -> bool {
        self.mantissa.trailing_zeros().is_none_or(|zeros| zeros as i64 + self.exponent >= 0)
    }

    /// The whole part.
    pub(crate) fn truncate(&self) -> BigInt {
        let magnitude = self.mantissa.magnitude();
        let shift = self.exponent.unsigned_abs();
        let whole = if self.exponent < 0 { magnitude >> shift } else { magnitude << shift };
        BigInt::from_biguint(self.mantissa.sign(), whole)
    }

    /// The float as a Rego number.
    pub(crate) fn value<'a>(&self, cx: &mut Context<'a>) -> ValueResult<'a> {
        charge_bits(&mut cx.meter, self.bits().saturating_mul(6))?;
        let is_whole = self.is_whole();
        if is_whole && let Ok(value) = i64::try_from(self.truncate()) {
            return Ok(Value::Int(value));
        }
        let sign = if self.is_negative() { "-" } else { "" };
        let shortest = decimal::shortest(self.mantissa.magnitude(), self.exponent);
        let text = if is_whole { shortest.plain() } else { shortest.general() };
        Ok(cx.number(&format!("{sign}{text}"))?)
    }
}
