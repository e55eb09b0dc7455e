//! The request as a template sees it.

use serde_json::{Value, json};
use usher_cel::json::{Document, Json};

use crate::matching::kinds::Gvk;

/// One object to judge. Whatever is absent is null.
#[derive(Clone, Copy)]
pub(super) struct Subject<'a> {
    /// The AdmissionRequest. Its own `object` and `oldObject` do not count.
    pub(super) request: Json<'a>,
    pub(super) object: Json<'a>,
    pub(super) old_object: Json<'a>,
    pub(super) namespace: Json<'a>,
}

/// The AdmissionRequest that Gatekeeper makes of an object that no one is writing, without the object.
pub fn bare_request(object: Json<'_>) -> Value {
    let Gvk { group, version, kind } = Gvk::of(object);
    let mut request = json!({
        "uid": "", "operation": "", "userInfo": {}, "options": null,
        "kind": {"group": group, "version": version, "kind": kind},
        "resource": {"group": "", "version": "", "resource": ""},
    });
    for field in ["name", "namespace"] {
        if let Some(text) = object.at(&["metadata", field]).as_str().filter(|it| !it.is_empty()) {
            request[field] = text.into();
        }
    }
    request
}

pub(super) fn bare_document(object: Json<'_>) -> Option<Document> {
    Document::from_value(&bare_request(object)).ok()
}
