//! An AdmissionReview request, parsed once and read in place.

use std::{hash::BuildHasher, sync::Arc};

use serde::{Serialize, Serializer, ser::SerializeMap};
use usher_cel::json::{Document, Json, JsonError, Unread};
use usher_proto::{matching::Operation, review::ReviewVersion};

use super::workloads;
use crate::runtime::{Context, Interrupted, fair_queue::Tenant};

#[derive(Debug, thiserror::Error)]
pub enum ReviewError {
    #[error(transparent)]
    Json(#[from] JsonError),
    #[error("kind is not AdmissionReview")]
    Kind,
    #[error("apiVersion is neither admission.k8s.io/v1 nor admission.k8s.io/v1beta1")]
    Version,
    #[error("{0} is missing")]
    Missing(&'static str),
    #[error("request.operation is not CREATE, UPDATE, DELETE or CONNECT")]
    Operation,
    #[error("request.{0} has the wrong type")]
    Type(&'static str),
}

/// An AdmissionReview request. A clone shares its memory.
#[derive(Clone, Debug)]
pub struct Review {
    document: Arc<Document>,
    /// The object as mutators have changed it, which stands in for the request's.
    mutated: Option<Arc<Document>>,
    version: ReviewVersion,
    operation: Operation,
    /// The review's size as it was received. 0 for one that was made here.
    bytes: usize,
}

/// The size past which even parsing or copying a review takes too long for an async thread.
pub const LARGE_BYTES: usize = 128 << 10;

const MANAGED_FIELDS: Unread = Unread {
    opening: r#""managedFields":["#,
    paths: &[
        &["request", "object", "metadata", "managedFields"],
        &["request", "oldObject", "metadata", "managedFields"],
    ],
};

impl Review {
    pub fn parse(body: &[u8]) -> Result<Self, ReviewError> {
        Ok(Self { bytes: body.len(), ..Self::new(Document::parse(body)?)? })
    }

    /// Parses more quickly, by leaving the objects' `metadata.managedFields` empty unless Usher itself
    /// may read them.
    pub fn parse_without_managed_fields(body: &[u8]) -> Result<Self, ReviewError> {
        let review = Self::new(Document::parse_without(body, &MANAGED_FIELDS)?)?;
        if workloads::needs_managed_fields(&review.attributes()) {
            Self::parse(body)
        } else {
            Ok(Self { bytes: body.len(), ..review })
        }
    }

    pub fn from_value(review: &serde_json::Value) -> Result<Self, ReviewError> {
        Self::new(Document::from_value(review)?)
    }

    fn new(document: Document) -> Result<Self, ReviewError> {
        let root = document.root();
        if text(root, "kind") != "AdmissionReview" {
            return Err(ReviewError::Kind);
        }
        let version = match text(root, "apiVersion") {
            "admission.k8s.io/v1" => ReviewVersion::V1,
            "admission.k8s.io/v1beta1" => ReviewVersion::V1Beta1,
            _ => return Err(ReviewError::Version),
        };
        let request = root.get("request").filter(|request| request.is_object());
        let operation = check_request(request.ok_or(ReviewError::Missing("request"))?)?;
        Ok(Self { document: Arc::new(document), mutated: None, version, operation, bytes: 0 })
    }

    pub fn version(&self) -> ReviewVersion {
        self.version
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn is_large(&self) -> bool {
        self.bytes > LARGE_BYTES
    }

    /// This review with another object in place of the request's.
    pub(crate) fn with_object(&self, object: Arc<Document>) -> Self {
        Self { document: self.document.clone(), mutated: Some(object), ..*self }
    }

    /// The review as JSON text, to pass on.
    pub(crate) fn to_json(&self, context: &Context<'_>) -> Result<Vec<u8>, Interrupted> {
        context.charge(self.bytes)?;
        let request = Replacing { map: self.request(), key: "object", value: self.object() };
        let review = Replacing { map: self.document.root(), key: "request", value: request };
        Ok(serde_json::to_vec(&review).unwrap_or_default())
    }

    /// The `request` as it came. Its `object` may be out of date: see [`Self::object`].
    pub fn request(&self) -> Json<'_> {
        self.document.root().at(&["request"])
    }

    /// The request's object, with any mutations so far.
    pub fn object(&self) -> Json<'_> {
        self.mutated.as_deref().map_or_else(|| self.request().at(&["object"]), Document::root)
    }

    /// The object as a document of its own, to make revisions of. Nothing is copied.
    pub(crate) fn object_document(&self) -> Arc<Document> {
        let unchanged = || Arc::new(self.document.part(|review| review.at(&["request", "object"])));
        self.mutated.clone().unwrap_or_else(unchanged)
    }

    pub fn uid(&self) -> &str {
        text(self.request(), "uid")
    }

    pub fn attributes(&self) -> Attributes<'_> {
        let request = self.request();
        let [mut resource, mut original, mut object, mut old_object] = [Json::null(); 4];
        let [mut subresource, mut original_subresource, mut namespace, mut name] = [None; 4];
        // One pass, since this is called for each mutator.
        for (key, value) in request.entries() {
            match key {
                "resource" => resource = value,
                "subResource" => subresource = value.as_str(),
                "requestResource" => original = value,
                "requestSubResource" => original_subresource = value.as_str(),
                "namespace" => namespace = value.as_str(),
                "name" => name = value.as_str(),
                "object" => object = value,
                "oldObject" => old_object = value,
                _ => {}
            }
        }
        let resource = Resource::read(resource, subresource.unwrap_or_default());
        Attributes {
            operation: self.operation,
            resource,
            original: match original.is_object() {
                true => {
                    Resource::read(original, original_subresource.unwrap_or(resource.subresource))
                }
                false => resource,
            },
            namespace: namespace.unwrap_or_default(),
            name: name.unwrap_or_default(),
            object: self.mutated.as_deref().map_or(object, Document::root),
            old_object,
            whole: request,
        }
    }

    pub fn is_dry_run(&self) -> bool {
        self.request().at(&["dryRun"]).as_bool() == Some(true)
    }

    pub fn user(&self) -> &str {
        user_of(self.request())
    }

    pub fn tenant(&self) -> Tenant {
        let hasher = foldhash::quality::FixedState::default();
        Tenant::new(
            hasher.hash_one(self.user()),
            hasher.hash_one(text(self.request(), "namespace")),
        )
    }
}

/// A map that is written with another value under one of its keys.
struct Replacing<'a, V> {
    map: Json<'a>,
    key: &'static str,
    value: V,
}

impl<V: Serialize> Serialize for Replacing<'_, V> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        for (key, value) in self.map.entries() {
            match key == self.key {
                true => map.serialize_entry(key, &self.value)?,
                false => map.serialize_entry(key, &value)?,
            }
        }
        map.end()
    }
}

/// Refuses a request that would otherwise match no policy only because it is malformed.
fn check_request(request: Json<'_>) -> Result<Operation, ReviewError> {
    let resource = request.at(&["resource"]);
    for (value, name) in [
        (text(request, "uid"), "request.uid"),
        (text(resource, "resource"), "request.resource.resource"),
        (text(resource, "version"), "request.resource.version"),
    ] {
        if value.is_empty() {
            return Err(ReviewError::Missing(name));
        }
    }
    let is_text = |value: Json<'_>| value.as_str().is_some();
    for (key, value) in request.entries().chain(resource.entries().filter(|(k, _)| *k == "group")) {
        let (name, fits) = match key {
            "object" => ("object", value.is_object()),
            "oldObject" => ("oldObject", value.is_object()),
            "namespace" => ("namespace", is_text(value)),
            "name" => ("name", is_text(value)),
            "subResource" => ("subResource", is_text(value)),
            "group" => ("resource.group", is_text(value)),
            _ => continue,
        };
        if !fits && !value.is_null() {
            return Err(ReviewError::Type(name));
        }
    }
    [Operation::Create, Operation::Update, Operation::Delete, Operation::Connect]
        .into_iter()
        .find(|operation| operation.as_str() == text(request, "operation"))
        .ok_or(ReviewError::Operation)
}

fn user_of(request: Json<'_>) -> &str {
    text(request.at(&["userInfo"]), "username")
}

#[inline(always)] // A constant key makes the search much shorter.
fn text<'a>(parent: Json<'a>, key: &str) -> &'a str {
    parent.get(key).and_then(Json::as_str).unwrap_or_default()
}

/// What matching looks at.
#[derive(Clone, Copy, Debug)]
pub struct Attributes<'a> {
    pub operation: Operation,
    /// The resource as the review's objects have it.
    pub resource: Resource<'a>,
    /// The resource that the client asked for, before any conversion.
    pub original: Resource<'a>,
    pub namespace: &'a str,
    pub name: &'a str,
    pub object: Json<'a>,
    pub old_object: Json<'a>,
    /// The request, for what is seldom needed.
    pub(crate) whole: Json<'a>,
}

impl<'a> Attributes<'a> {
    /// The attributes of creating an object, by no user in particular.
    pub(crate) fn creating(
        resource: Resource<'a>,
        namespace: &'a str,
        name: &'a str,
        object: Json<'a>,
    ) -> Self {
        Self {
            operation: Operation::Create,
            resource,
            original: resource,
            namespace,
            name,
            object,
            old_object: Json::null(),
            whole: Json::null(),
        }
    }

    pub(crate) fn user(&self) -> &str {
        user_of(self.whole)
    }

    /// A Namespace is cluster-scoped, yet its requests carry its own name as their namespace.
    pub fn is_namespace(&self) -> bool {
        self.resource.group.is_empty() && self.resource.name == "namespaces"
    }

    pub fn is_namespaced(&self) -> bool {
        !self.namespace.is_empty() && !self.is_namespace()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Resource<'a> {
    pub group: &'a str,
    pub version: &'a str,
    pub name: &'a str,
    pub subresource: &'a str,
}

impl<'a> Resource<'a> {
    fn read(json: Json<'a>, subresource: &'a str) -> Self {
        let group = text(json, "group");
        let version = text(json, "version");
        Self { group, version, name: text(json, "resource"), subresource }
    }
}
