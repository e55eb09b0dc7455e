//! The values in ConfigMaps and Secrets.

use base64::{Engine, prelude::BASE64_STANDARD};
use usher_cel::json::Json;

/// The value that a ConfigMap or a Secret holds under `key`.
pub(crate) fn stored_value(object: Json<'_>, key: &str) -> Option<Vec<u8>> {
    let text = |field: &str| object.at(&[field, key]).as_str();
    match object.at(&["kind"]).as_str()? {
        "Secret" => {
            text("stringData").map(Vec::from).or_else(|| BASE64_STANDARD.decode(text("data")?).ok())
        }
        _ => text("data").map(Vec::from),
    }
}
