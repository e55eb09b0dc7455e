//! Image names, and the patterns that they are matched with.

pub use usher_cel::image::{Reference, Version};
pub(crate) use usher_cel::image::{canonical_host, is_digest, is_tag};

/// Whether a repository matches a pattern. It takes time linear in both, whatever the pattern.
pub(crate) fn matches(pattern: &str, repository: &str) -> bool {
    if let Some(prefix) = pattern.strip_suffix("**").filter(|prefix| !prefix.contains('*')) {
        return repository.starts_with(prefix);
    }
    let mut pattern = pattern.as_bytes();
    let name = repository.as_bytes();
    // For each length of the name, whether the pattern so far matches that much of it.
    let mut reached = vec![false; name.len() + 1];
    reached[0] = true;
    while !pattern.is_empty() {
        let stars = pattern.iter().take_while(|byte| **byte == b'*').count();
        let literal = &pattern[..pattern.iter().take_while(|byte| **byte != b'*').count()];
        if stars > 0 {
            (1..=name.len()).for_each(|end| {
                reached[end] |= reached[end - 1] && (stars > 1 || name[end - 1] != b'/')
            });
        } else {
            (0..=name.len()).rev().for_each(|end| {
                reached[end] = end >= literal.len()
                    && reached[end - literal.len()]
                    && name[..end].ends_with(literal)
            });
        }
        pattern = &pattern[stars + literal.len()..];
    }
    reached[name.len()]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_star_stays_within_a_segment() {
        for (pattern, expected) in [
            ("r.io/**", true),
            ("r.io/*", false),
            ("r.io/*/web", true),
            ("*.io/**/w*", true),
            ("r.io/shop", false),
            ("r.i/**", false),
        ] {
            assert_eq!(matches(pattern, "r.io/shop/web"), expected, "{pattern}");
        }
    }
}
