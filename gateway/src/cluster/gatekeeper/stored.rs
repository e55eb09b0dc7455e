//! One of Gatekeeper's objects as it is stored, and what is made of it.

use std::sync::Arc;

use serde_json::{Value, json};
use usher_workers::{
    formats::gatekeeper::{CONSTRAINTS_GROUP, Object, Strictness, name_of},
    kubernetes::resources::split_api_version,
    runtime::fingerprint,
};

use crate::api::text;

/// The field of Usher's entry in `status.byPod` that keeps the last spec that was read.
pub(crate) const ACCEPTED_SPEC: &str = "acceptedSpec";

pub(crate) struct Stored {
    /// `Kind/name`.
    pub(crate) name: String,
    /// The object without its spec.
    pub(crate) object: Value,
    /// A hash of its uid and its spec.
    pub(crate) source: String,
    /// The version in force, with the spec that it came from.
    pub(crate) accepted: Option<(Arc<Object>, Arc<Value>)>,
    /// Why that is not the stored version.
    pub(crate) error: Option<String>,
}

impl Stored {
    /// `known` is its last version, which is not compiled again if only the status has changed.
    pub(crate) fn new(mut object: Value, known: Option<&Self>) -> Self {
        let known = known.filter(|it| it.object["metadata"]["uid"] == object["metadata"]["uid"]);
        let spec =
            object.as_object_mut().and_then(|fields| fields.remove("spec")).unwrap_or_default();
        let source = fingerprint(&(&object["metadata"]["uid"], &spec));
        let read = |spec: Value| {
            let mut whole = json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "metadata": object["metadata"]});
            whole["spec"] = spec;
            let read =
                Object::read(&whole, Strictness::Lenient).map_err(|error| error.to_string())?;
            Ok::<_, String>((Arc::new(read), Arc::new(whole["spec"].take())))
        };
        let (accepted, error) = match known {
            Some(known) if known.source == source => (known.accepted.clone(), known.error.clone()),
            _ => match keeps_kind(&object, &spec, known).and_then(|()| read(spec)) {
                Ok(accepted) => (Some(accepted), None),
                Err(error) => {
                    tracing::error!(policy = name_of(&object), error, "a policy does not compile");
                    (known.and_then(|it| it.accepted.clone()), Some(error))
                }
            },
        };
        let recorded = || read(recorded_spec(&object)?.clone()).ok();
        Self { name: name_of(&object), source, accepted: accepted.or_else(recorded), error, object }
    }

    pub(crate) fn group(&self) -> &str {
        split_api_version(text(&self.object, "/apiVersion")).0
    }

    pub(crate) fn is_constraint(&self) -> bool {
        self.group() == CONSTRAINTS_GROUP
    }
}

/// The last good spec, as an object's status has it.
fn recorded_spec(object: &Value) -> Option<&Value> {
    object["status"]["byPod"].as_array()?.iter().find_map(|entry| entry.get(ACCEPTED_SPEC))
}

/// Fails if `spec` gives a template another kind than is in force. A definition's kind cannot change,
/// so its constraints would lose their template.
pub(crate) fn keeps_kind(
    object: &Value,
    spec: &Value,
    known: Option<&Stored>,
) -> Result<(), String> {
    const KIND: &str = "/crd/spec/names/kind";
    let accepted = known.and_then(|it| Some(it.accepted.as_ref()?.1.as_ref()));
    match accepted.or_else(|| recorded_spec(object)).map(|it| text(it, KIND)) {
        Some(kind) if kind != text(spec, KIND) => {
            Err(format!("spec.crd.spec.names.kind: must stay {kind:?}, which its constraints have"))
        }
        _ => Ok(()),
    }
}
