//! One of a tool's objects as it is stored, and what is made of it.

use std::sync::Arc;

use serde_json::{Value, json};
use usher_workers::{
    formats::{Strictness, gatekeeper::CONSTRAINTS_GROUP},
    kubernetes::resources::split_api_version,
    runtime::fingerprint,
};

use super::{Object, Reader};
use crate::api::text;

/// The field of Usher's entry in `status.byPod` that keeps the last spec that was read.
pub(crate) const ACCEPTED_SPEC: &str = "acceptedSpec";

/// The annotations that have a part in what a policy is.
const READ_ANNOTATIONS: [&str; 2] = ["policies.kyverno.io/title", "policies.kyverno.io/severity"];

pub(crate) struct Stored {
    /// `Kind/name`, or `Kind/namespace/name`.
    pub(crate) name: String,
    pub(crate) policy_name: String,
    /// The object without its spec.
    pub(crate) object: Value,
    /// A hash of its uid and all that is read of it.
    pub(crate) source: String,
    /// The version in force, with the spec that it came from.
    pub(crate) accepted: Option<(Arc<Object>, Arc<Value>)>,
    /// Why that is not the stored version.
    pub(crate) error: Option<String>,
    /// Whether that is no mistake, but something that Usher does not run.
    pub(crate) is_unsupported: bool,
}

impl Stored {
    /// `known` is its last version, which is not compiled again if only the status has changed.
    pub(crate) fn new(mut object: Value, known: Option<&Self>, reader: &Reader) -> Self {
        let known = known.filter(|it| it.object["metadata"]["uid"] == object["metadata"]["uid"]);
        let spec =
            object.as_object_mut().and_then(|fields| fields.remove("spec")).unwrap_or_default();
        let metadata = &object["metadata"];
        let annotations = READ_ANNOTATIONS.map(|name| &metadata["annotations"][name]);
        let source = fingerprint(&(&metadata["uid"], annotations, &spec));
        let name = reader.tool().name_of(&object);
        let read = |spec: Value| {
            let mut whole = json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "metadata": metadata});
            whole["spec"] = spec;
            let read = reader.read(&whole, Strictness::Lenient);
            let read = read.map_err(|error| (error.to_string(), error.is_unsupported))?;
            Ok((Arc::new(read), Arc::new(whole["spec"].take())))
        };
        let (accepted, error, is_unsupported) = match known {
            Some(known) if known.source == source => {
                (known.accepted.clone(), known.error.clone(), known.is_unsupported)
            }
            _ => match keeps_kind(&object, &spec, known)
                .map_err(|it| (it, false))
                .and_then(|()| read(spec))
            {
                Ok(accepted) => (Some(accepted), None, false),
                Err((error, is_unsupported)) => {
                    if !is_unsupported {
                        tracing::error!(policy = name, error, "a policy does not compile");
                    }
                    (known.and_then(|it| it.accepted.clone()), Some(error), is_unsupported)
                }
            },
        };
        let accepted = accepted.or_else(|| read(recorded_spec(&object)?.clone()).ok());
        let policy_name = reader.tool().policy_name_of(&object);
        Self { name, policy_name, source, accepted, error, is_unsupported, object }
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
