//! An image's manifest and configuration, as Kyverno's `image.GetMetadata` gives them.

use std::sync::Arc;

use serde_json::{Value, json};
use tokio::time::Instant;
use usher_cel::json::Document;

use super::{
    ImageAnswer, ImageQuery, Verifier, fault::Fault, session::Session, transport::MAX_BYTES,
};
use crate::{
    kubernetes::image::{Reference, Version},
    runtime::TransientError,
};

/// The platform that Kyverno picks from an index.
const PLATFORM: [(&str, &str); 2] = [("os", "linux"), ("architecture", "amd64")];

/// What is stored under a digest. `None` if that is no image.
pub(super) async fn read(session: &Session<'_>, digest: &str) -> Result<Option<Value>, Fault> {
    let parse = |bytes: Option<bytes::Bytes>| serde_json::from_slice::<Value>(&bytes?).ok();
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let Some(mut manifest) = parse(session.manifest(digest).await?) else { return Ok(None) };
    let mut metadata = json!({"digest": digest});
    if let Some(manifests) = manifest["manifests"].as_array() {
        let fits = |it: &&Value| {
            it["platform"].is_null()
                || PLATFORM.iter().all(|(key, value)| it["platform"][key] == *value)
        };
        let chosen = manifests.iter().find(fits).map(|it| text(&it["digest"])).unwrap_or_default();
        let Some(of_platform) = parse(session.manifest(&chosen).await?) else { return Ok(None) };
        metadata["imageIndex"] = std::mem::replace(&mut manifest, of_platform);
    }
    let Some(config) = parse(session.blob(&text(&manifest["config"]["digest"]), MAX_BYTES).await?)
    else {
        return Ok(None);
    };
    metadata["config"] = config;
    metadata["manifest"] = manifest;
    Ok(Some(metadata))
}

impl Verifier {
    /// The metadata of the image that a policy calls `name`, if all of that is at hand. The inner
    /// `None` says that there is no such image.
    pub fn cached_metadata(
        self: &Arc<Self>,
        name: &str,
        query: ImageQuery,
    ) -> Option<Option<Document>> {
        let image = query.image.clone();
        let answer = match self.cached(&query)? {
            ImageAnswer::Digest(digest) => self.cached(&query.at(digest))?,
            answer => answer,
        };
        Some(document(name, &image, &answer))
    }

    /// The metadata of the image that a policy calls `name`. `None` if there is no such image.
    pub async fn metadata(
        self: &Arc<Self>,
        name: &str,
        query: ImageQuery,
        deadline: Instant,
    ) -> Result<Option<Document>, TransientError> {
        let image = query.image.clone();
        let asking = async {
            match self.ask(query.clone(), deadline).await? {
                ImageAnswer::Digest(digest) => self.ask(query.at(digest), deadline).await,
                answer => Ok(answer),
            }
        };
        match asking.await {
            Ok(answer) => Ok(document(name, &image, &answer)),
            Err(TransientError::Pending { seconds, .. }) => Err(TransientError::Pending {
                cause: format!("{name} is still being read"),
                seconds,
            }),
            Err(error) => Err(TransientError::Unavailable(format!("cannot read {name}: {error}"))),
        }
    }
}

/// Adds the parts of an image's name to what is stored under its digest.
fn document(name: &str, image: &Reference, answer: &ImageAnswer) -> Option<Document> {
    let ImageAnswer::Metadata(json) = answer else { return None };
    let mut metadata: Value = serde_json::from_str(json).ok()?;
    let (registry, repository) = image.repository.split_once('/')?;
    let registry = if registry == "docker.io" { "index.docker.io" } else { registry };
    let digest = metadata["digest"].as_str()?;
    let tag =
        if let Version::Tag(tag) = &image.version { format!(":{tag}") } else { String::new() };
    metadata["resolvedImage"] = format!("{registry}/{repository}{tag}@{digest}").into();
    metadata["image"] = name.into();
    metadata["registry"] = registry.into();
    metadata["repository"] = repository.into();
    let (Version::Tag(identifier) | Version::Digest(identifier)) = &image.version;
    metadata["identifier"] = identifier.as_str().into();
    if let Version::Tag(tag) = &image.version {
        metadata["tag"] = tag.as_str().into();
    }
    Document::from_value(&with_doubles(&metadata)).ok()
}

/// Metadata as Go's JSON decoder gives it to Kyverno, with every number a double.
pub(crate) fn with_doubles(value: &Value) -> Value {
    match value {
        Value::Number(number) => number.as_f64().into(),
        Value::Array(items) => items.iter().map(with_doubles).collect(),
        Value::Object(fields) => {
            fields.iter().map(|(key, it)| (key.clone(), with_doubles(it))).collect()
        }
        other => other.clone(),
    }
}
