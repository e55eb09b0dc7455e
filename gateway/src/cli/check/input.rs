//! Turns the input files into reviews.

use std::{collections::BTreeSet, fmt::Display, sync::Arc};

use anyhow::{Result, anyhow, bail};
use serde_json::Value;
use usher_workers::{
    admission::{
        Review,
        synthetic::{self, User},
        workloads::pod_of,
    },
    formats::document::{FileError, Manifest, SourceFile, manifests},
    kubernetes::resources::ResourceType,
    objects::ObjectCache,
};

#[derive(Default)]
pub(super) struct Input {
    pub(super) items: Vec<Item>,
    /// The Namespaces and CustomResourceDefinitions among them.
    pub(super) objects: Arc<ObjectCache>,
    pub(super) notes: Vec<FileError>,
    pub(super) has_manifests: bool,
}

pub(super) struct Item {
    pub(super) file: String,
    pub(super) line: usize,
    pub(super) review: Value,
    /// Whether it was made from a manifest, and not given as an AdmissionReview.
    pub(super) made_up: bool,
}

pub(super) fn read(
    files: &[SourceFile],
    known: &[Arc<ObjectCache>],
    namespace: &str,
    user: &User,
) -> Result<Input> {
    let mut input = Input::default();
    let mut found = Vec::new();
    for file in files {
        for manifest in manifests(file)? {
            input
                .objects
                .describe(&manifest.value)
                .map_err(|cause| FileError::new(&file.name, manifest.line(), cause))?;
            found.push((&file.name, manifest));
        }
    }
    let mut guessed = BTreeSet::new();
    for (file, manifest) in found {
        let line = manifest.line();
        let error = |cause: &dyn Display| FileError::new(file, line, cause);
        let (api_version, kind) = manifest.type_of().map_err(|cause| error(&cause))?;
        let made_up = kind != "AdmissionReview";
        let review = if made_up {
            let mut caches = known.iter().chain([&input.objects]);
            let found = caches.find_map(|cache| cache.resources.read().find(api_version, kind));
            let guess = ResourceType::guess(api_version, kind);
            // A custom group has a dot in it. Admitting a misspelt kind would pass it unevaluated.
            if found.is_none() && !guess.group.contains('.') {
                return Err(
                    error(&format!("Kubernetes has no kind {kind:?} in {api_version:?}")).into()
                );
            }
            let resource = found.unwrap_or_else(|| {
                if guessed.insert((guess.group.clone(), guess.kind.clone())) {
                    input.notes.push(error(&format!("no file defines the kind {kind:?}; taking it for the namespaced resource {:?}", guess.plural)));
                }
                guess
            });
            creation(&manifest, &resource, namespace, user).map_err(|cause| error(&cause))?
        } else {
            manifest.value.clone()
        };
        Review::from_value(&review)
            .map_err(|cause| error(&format!("not a usable AdmissionReview: {cause}")))?;
        input.has_manifests |= made_up;
        input.items.push(Item { file: file.clone(), line, review, made_up });
    }
    match files {
        _ if !input.items.is_empty() => Ok(input),
        [only] if only.name == "-" => bail!("standard input holds no object to check"),
        [only] => bail!("{} holds no object to check", only.name),
        _ => bail!("the input holds no object to check"),
    }
}

fn creation(
    manifest: &Manifest,
    resource: &ResourceType,
    namespace: &str,
    user: &User,
) -> Result<Value> {
    let review =
        synthetic::creation(synthetic::as_decoded(&manifest.value), resource, namespace, user)?;
    if let Some((path, pod, user)) = pod_of(&review["request"]["object"]) {
        synthetic::creation(pod, &ResourceType::guess("v1", "Pod"), namespace, &user)
            .map_err(|cause| anyhow!("{path}.{cause}"))?;
    }
    Ok(review)
}
