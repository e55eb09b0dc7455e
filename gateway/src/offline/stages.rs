//! The forms that the API server gives an object on its way to being stored.

use anyhow::Result;
use foldhash::HashSet;
use serde_json::Value;
use usher_proto::matching::Operation;
use usher_workers::{
    admission::synthetic::{
        Request,
        plugins::{self, Token},
        storage,
    },
    kubernetes::{
        mutation::{Decoding, Misfit},
        resources::{ResourceType, Resources},
    },
    objects::Objects,
};

const WIPED_ON_CREATE: [&str; 3] = ["deletionTimestamp", "deletionGracePeriodSeconds", "selfLink"];

#[derive(Clone)]
pub(crate) struct Stages {
    objects: Objects,
    fills_defaults: bool,
    token: Token,
    /// The group and plural of each resource whose status is written apart.
    with_status: HashSet<(String, String)>,
}

impl Stages {
    pub(super) fn new(objects: &Objects, fills_defaults: bool) -> Self {
        let statuses =
            objects.resources().endpoints.into_iter().filter(|it| it.subresource == "status");
        let with_status = statuses.map(|it| (it.resource.group, it.resource.plural)).collect();
        Self { objects: objects.clone(), fills_defaults, token: Token::Mounted, with_status }
    }

    /// The same stages, in a cluster whose ServiceAccounts do not mount their tokens.
    pub(super) fn without_token(&self) -> Self {
        Self { token: Token::NotMounted, ..self.clone() }
    }

    /// The object as it is decoded, in the request's namespace, and what did not fit its schema.
    pub(crate) fn decode(&self, object: &Value, request: &Request) -> Result<(Value, Vec<Misfit>)> {
        if object.is_null() {
            return Ok((Value::Null, Vec::new()));
        }
        let decoding = if self.fills_defaults { Decoding::New } else { Decoding::WithoutDefaults };
        let (mut decoded, misfits) = self.objects.decode_as(object, decoding)?;
        if let Some(metadata) = decoded.get_mut("metadata").and_then(Value::as_object_mut) {
            match request.endpoint.resource.namespaced {
                true => metadata.insert("namespace".into(), request.namespace.as_str().into()),
                false => metadata.remove("namespace"),
            };
            if request.operation == Operation::Create {
                metadata.retain(|field, _| !WIPED_ON_CREATE.contains(&field.as_str()));
            }
        }
        Ok((decoded, misfits))
    }

    /// A decoded object after the API server's own admission plugins.
    pub(crate) fn admitted(&self, mut object: Value, request: &Request) -> Value {
        if self.applies_to(&object, request) {
            plugins::admit(&mut object, self.token);
        }
        object
    }

    /// A new object as validators see it. `manifest` is what it was made from.
    pub(super) fn created(
        &self,
        mut object: Value,
        manifest: &Value,
        request: &Request,
    ) -> Result<Value> {
        if request.endpoint.subresource.is_empty() {
            storage::generate_name(&mut object);
        }
        if !self.applies_to(&object, request) {
            return Ok(object);
        }
        let resource = &request.endpoint.resource;
        let key = (resource.group.clone(), resource.plural.clone());
        let loses_status = self.with_status.contains(&key) && resource.plural != "nodes";
        if loses_status && (is_custom(resource) || manifest.get("status").is_some()) {
            object.as_object_mut().and_then(|fields| fields.remove("status"));
            if !is_custom(resource) {
                object = self.decode(&object, request)?.0;
            }
        }
        storage::prepare(&mut object, manifest, is_custom(resource));
        Ok(object)
    }

    /// A decoded object as it would be read back, with whatever status it has been given.
    pub(super) fn stored(&self, object: Value, request: &Request) -> Value {
        let mut object = self.admitted(object, request);
        if self.applies_to(&object, request) {
            let given = object.clone();
            storage::prepare(&mut object, &given, is_custom(&request.endpoint.resource));
            for pointer in ["/status", "/metadata/generation"] {
                let own = given
                    .pointer(pointer)
                    .filter(|it| it.as_object().is_none_or(|it| !it.is_empty()));
                if let Some((own, prepared)) = own.zip(object.pointer_mut(pointer)) {
                    prepared.clone_from(own);
                }
            }
        }
        object
    }

    /// A subresource's own kind, such as a Scale, is never stored.
    fn applies_to(&self, object: &Value, request: &Request) -> bool {
        self.fills_defaults && object["kind"] == request.endpoint.resource.kind
    }
}

fn is_custom(resource: &ResourceType) -> bool {
    let mut own = Resources::built_in().endpoints.iter();
    !own.any(|endpoint| endpoint.resource.group == resource.group)
}
