//! The numeric clauses. cel-go prints doubles for an American reader: `1,234.50`, `1.2×10⁰³`.

pub(super) fn integer(value: i128, verb: char) -> Option<String> {
    let sign = if value < 0 { "-" } else { "" };
    let magnitude = value.unsigned_abs();
    Some(match verb {
        'd' => format!("{value}"),
        'b' => format!("{sign}{magnitude:b}"),
        'o' => format!("{sign}{magnitude:o}"),
        'x' => format!("{sign}{magnitude:x}"),
        'X' => format!("{sign}{magnitude:X}"),
        _ => return None,
    })
}

pub(super) fn double(value: f64, verb: char, precision: usize) -> Option<String> {
    // Go's printer keeps the precision in a byte.
    let precision = precision % 256;
    let digits = match verb {
        'f' | 'e' if value.is_nan() => "NaN".to_owned(),
        'f' | 'e' if value.is_infinite() => "∞".to_owned(),
        'f' => fixed(value.abs(), precision),
        'e' => scientific(value.abs()),
        _ => return None,
    };
    let text = if value < 0.0 { format!("-{digits}") } else { digits };
    // For `%e`, cel-go hands the precision on as a width.
    Some(if verb == 'e' { format!("{text:>precision$}") } else { text })
}

fn fixed(value: f64, precision: usize) -> String {
    let mut text = format!("{value:.precision$}");
    let mut at = text.find('.').unwrap_or(text.len());
    while at > 3 {
        at -= 3;
        text.insert(at, ',');
    }
    text
}

fn scientific(value: f64) -> String {
    let text = format!("{value:.6e}");
    let (digits, exponent) = text.split_once('e').unwrap_or_default();
    let sign = if exponent.starts_with('-') { "⁻" } else { "" };
    let raised: String = format!("{:0>2}", exponent.trim_start_matches('-'))
        .chars()
        .filter_map(|digit| "⁰¹²³⁴⁵⁶⁷⁸⁹".chars().nth(digit.to_digit(10)? as usize))
        .collect();
    format!("{digits}×10{sign}{raised}")
}
