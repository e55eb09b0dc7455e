//! The text of a double.

/// A double's text, as Go's `%g` writes it: the fewest digits that read back the same, with an
/// exponent from a million up.
pub fn double_text(value: f64) -> String {
    if value.is_infinite() {
        return if value > 0.0 { "+Inf" } else { "-Inf" }.to_owned();
    }
    // Of two shortest forms that are equally near, Go takes the even one, as Rust does only when
    // it is given a precision.
    let shortest = format!("{value:e}");
    let precision = shortest.bytes().take_while(|b| *b != b'e').filter(u8::is_ascii_digit).count();
    let even = format!("{value:.*e}", precision.saturating_sub(1));
    let scientific = if even.parse() == Ok(value) { even } else { shortest };
    let (digits, exponent) = scientific.split_once('e').unwrap_or_default();
    match exponent.parse::<i32>() {
        Ok(exponent) if !(-4..6).contains(&exponent) => format!("{digits}e{exponent:+03}"),
        _ => value.to_string(),
    }
}
