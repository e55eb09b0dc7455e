//! Which objects an index holds, and what it keeps of each.

use std::fmt;

use serde_json::Value;
use usher_cel::json::{Document, Json};

use crate::{
    kubernetes::{
        FieldMask,
        resources::{NamedResource, ResourceType},
    },
    objects::ObjectQuery,
};

/// `kubectl apply` leaves a copy of the whole manifest here, a Secret's data too.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// The function that gives an object's keys, or says why it has none.
pub(crate) type KeysOf = Box<dyn Fn(Json<'_>) -> Result<Vec<String>, String> + Send + Sync>;

pub(crate) type Filter = Box<dyn Fn(Json<'_>) -> bool + Send + Sync>;

/// The specification of an index.
pub struct IndexSpec {
    /// A hash of the rest. Policies whose specifications have the same id share one index.
    pub id: String,
    pub source: Source,
    /// What else an object must satisfy.
    pub(crate) filter: Option<Filter>,
    pub(crate) content: Content,
    /// Whether the objects are Secrets whose data no one has asked for.
    pub(crate) hides_data: bool,
    pub(crate) keys_of: Option<KeysOf>,
}

/// The objects in an index.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    Kind(ObjectQuery),
    /// Every object of a resource, so that the index sees every version that the resource has.
    Resource(NamedResource),
}

/// What an index keeps of an object, beside its identity and its keys.
pub(crate) enum Content {
    Whole,
    Fields(FieldMask),
    Nothing,
}

impl IndexSpec {
    pub(super) fn selects(&self, object: Json<'_>) -> bool {
        let has_labels = match &self.source {
            Source::Kind(query) => query.labels.matches_object(object),
            Source::Resource(_) => true,
        };
        has_labels && self.filter.as_ref().is_none_or(|filter| filter(object))
    }

    /// The JSON that is kept of an object, and its keys.
    pub(super) fn project(&self, object: Json<'_>) -> (String, Result<Vec<String>, String>) {
        let stripped = self.hides_data.then(|| without_data(object));
        let object =
            stripped.as_ref().map_or(object, |it| it.as_ref().map_or(Json::null(), Document::root));
        let json = match &self.content {
            Content::Whole => serde_json::to_string(&object).unwrap_or_default(),
            Content::Fields(mask) => mask.apply(object),
            Content::Nothing => String::new(),
        };
        (json, self.keys_of.as_ref().map_or(Ok(Vec::new()), |keys_of| keys_of(object)))
    }
}

fn without_data(secret: Json<'_>) -> Option<Document> {
    let kept = secret.entries().filter(|(field, _)| !["data", "stringData"].contains(field));
    let mut secret: Value = kept.map(|(field, value)| (field, value.to_value())).collect();
    if let Some(Value::Object(annotations)) = secret.pointer_mut("/metadata/annotations") {
        annotations.remove(LAST_APPLIED);
    }
    Document::from_value(&secret).ok()
}

impl Source {
    pub(super) fn is_for(&self, resource: &ResourceType) -> bool {
        match self {
            Self::Kind(ObjectQuery { kind, .. }) => {
                kind.kind == resource.kind && kind.api_version == resource.api_version()
            }
            Self::Resource(named) => {
                (&named.group, &named.plural) == (&resource.group, &resource.plural)
            }
        }
    }
}

/// What messages call the objects: `Ingress objects in networking.k8s.io/v1`, or
/// `ingresses.networking.k8s.io`.
impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Kind(ObjectQuery { kind, .. }) => {
                write!(f, "{} objects in {}", kind.kind, kind.api_version)
            }
            Self::Resource(resource) => f.write_str(&resource.name()),
        }
    }
}

impl fmt::Debug for IndexSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("IndexSpec").field(&self.source).finish()
    }
}
