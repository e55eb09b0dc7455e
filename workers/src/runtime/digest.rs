//! Short names for values, the same on every replica.

use aws_lc_rs::digest::{SHA256, digest};

/// 16 hexadecimal digits of the SHA-256 of a value's JSON.
pub fn fingerprint(value: &impl serde::Serialize) -> String {
    let json = serde_json::to_vec(value).unwrap_or_default();
    sha256_hex(&json).chars().take(16).collect()
}

pub(crate) fn sha256_hex(bytes: &[u8]) -> String {
    hex::encode(digest(&SHA256, bytes))
}
