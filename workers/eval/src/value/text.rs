//! Comparing short texts, which is most of what matching and field selection do.

/// Whether two texts are equal, without the call to `memcmp` that `==` makes. The call outweighs
/// the work for a short text, and is slower still for an empty `String`, whose pointer leads to no
/// mapped page.
#[inline]
pub fn same_text(a: &str, b: &str) -> bool {
    let a = a.as_bytes();
    let b = b.as_bytes();
    a.len() == b.len()
        && match a.len() {
            0 => true,
            1..4 => same_ends::<1>(a, b) && a.get(1) == b.get(1),
            4..8 => same_ends::<4>(a, b),
            8..=16 => same_ends::<8>(a, b),
            _ => a == b,
        }
}

#[inline(always)]
fn same_ends<const N: usize>(a: &[u8], b: &[u8]) -> bool {
    a.first_chunk::<N>() == b.first_chunk() && a.last_chunk::<N>() == b.last_chunk()
}

#[cfg(test)]
mod tests {
    use super::same_text;

    #[test]
    fn a_difference_at_any_place_is_seen() {
        for length in 0..20 {
            let text = "a".repeat(length);
            assert!(same_text(&text, &text.clone()) && !same_text(&text, &"a".repeat(length + 1)));
            for at in 0..length {
                assert!(
                    !same_text(&text, &format!("{}b{}", &text[..at], &text[at + 1..])),
                    "{at} of {length}"
                );
            }
        }
    }
}
