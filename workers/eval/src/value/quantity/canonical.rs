//! The text that the API server makes of a quantity when it decodes an object.

use super::{BINARY_SUFFIXES, DECIMAL_SUFFIXES, NANO, Quantity, Suffix, leading_digits};

const MILLI: i64 = -3;

/// The quantity as the API server writes it: `500m` for `0.5`. In a list of resources it is first
/// rounded up to thousandths. `None` if the text is not a quantity.
pub fn canonical_quantity(text: &str, is_in_resource_list: bool) -> Option<String> {
    let text = text.trim();
    let parsed = Quantity::parse(text).ok()?;
    let (whole, rest) = leading_digits(text.strip_prefix(['+', '-']).unwrap_or(text));
    let (fraction, suffix) = rest.strip_prefix('.').map_or(("", rest), leading_digits);
    let is_binary = matches!(Suffix::parse(suffix)?, Suffix::PowerOfTwo(_));
    let rounded = parsed.rounded_to(MILLI).filter(|it| it.compare(&parsed).is_ne());
    let quantity = match rounded.filter(|_| is_in_resource_list) {
        Some(rounded) => rounded,
        None if is_left_as_typed(parsed, whole, fraction, is_binary) => return Some(text.into()),
        None => parsed,
    };
    let has_exponent = suffix.len() > 1 && suffix.starts_with(['e', 'E']) && !is_binary;
    let as_binary = if is_binary { binary(quantity) } else { None };
    as_binary.or_else(|| decimal(quantity, has_exponent)).or_else(|| Some(text.into()))
}

/// Kubernetes' quick test for text that is canonical already. It also passes `+1` and `1.250`.
fn is_left_as_typed(parsed: Quantity, whole: &str, fraction: &str, is_binary: bool) -> bool {
    let whole = whole.trim_start_matches('0');
    if is_binary {
        return parsed.is_compact && whole.parse::<u64>().is_ok_and(|number| number % 8 != 0);
    }
    let ends_in_thousand = [whole, fraction].concat().ends_with("000");
    parsed.is_compact && parsed.exponent % 3 == 0 && !whole.is_empty() && !ends_in_thousand
}

/// `None` for a quantity that is under 1Ki or is not whole, which is written as a decimal.
fn binary(quantity: Quantity) -> Option<String> {
    let whole = quantity.rounded_to(0).filter(|whole| whole.compare(&quantity).is_eq())?;
    let mut number = Some(whole.digits).filter(|number| number.unsigned_abs() >= 1024)?;
    let mut suffix = "";
    for larger in BINARY_SUFFIXES {
        if number % 1024 != 0 {
            break;
        }
        number /= 1024;
        suffix = larger;
    }
    Some(format!("{number}{suffix}"))
}

fn decimal(quantity: Quantity, has_exponent: bool) -> Option<String> {
    if quantity.digits == 0 {
        return Some("0".into());
    }
    let shortest = quantity.without_trailing_zeros();
    let Quantity { digits, exponent, .. } =
        shortest.rounded_to(shortest.exponent.div_euclid(3) * 3)?;
    if has_exponent && exponent != 0 {
        return Some(format!("{digits}e{exponent}"));
    }
    let suffix = DECIMAL_SUFFIXES.get(usize::try_from((exponent - NANO) / 3).ok()?)?;
    Some(format!("{digits}{suffix}"))
}
