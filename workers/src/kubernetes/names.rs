//! Kubernetes' rules for names.

/// The label that the API server keeps on every Namespace.
pub const NAME_LABEL: &str = "kubernetes.io/metadata.name";

/// Whether this is an object's name: lower-case DNS labels joined by dots.
pub(crate) fn is_subdomain(name: &str) -> bool {
    let is_label = |label: &str| {
        label.bytes().all(|b| b.is_ascii_lowercase() || b.is_ascii_digit() || b == b'-')
            && has_plain_ends(label)
    };
    name.len() <= 253 && name.split('.').all(is_label)
}

/// Whether a policy can have this name: that of an object, `Kind/name` for one of Gatekeeper's,
/// or `namespace/name` for one of Kyverno's.
pub(crate) fn is_policy(name: &str) -> bool {
    match name.split_once('/') {
        Some((prefix, name)) => {
            (is_identifier(prefix) || is_namespace(prefix))
                && is_subdomain(&name.to_ascii_lowercase())
        }
        None => is_subdomain(name),
    }
}

pub fn is_namespace(name: &str) -> bool {
    name.len() <= 63 && !name.contains('.') && is_subdomain(name)
}

/// A label's value, or its key after the prefix.
pub(crate) fn is_label_part(name: &str) -> bool {
    name.len() <= 63
        && has_plain_ends(name)
        && name.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_.".contains(&b))
}

/// A label's key.
pub(crate) fn is_qualified(name: &str) -> bool {
    match name.split_once('/') {
        Some((prefix, name)) => is_subdomain(prefix) && is_label_part(name),
        None => is_label_part(name),
    }
}

/// Whether CEL can select this name with a dot.
pub(crate) fn is_identifier(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

fn has_plain_ends(name: &str) -> bool {
    let plain = |c: char| c.is_ascii_alphanumeric();
    name.starts_with(plain) && name.ends_with(plain)
}
