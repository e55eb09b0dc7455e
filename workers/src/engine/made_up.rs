//! The reviews that the API server would send for the first Pod of a workload.

use serde_json::Value;

use crate::{
    admission::{
        Review,
        review::ReviewError,
        synthetic::{
            MetadataError, Request,
            plugins::{self, Token},
            storage,
        },
        workloads::pod_of,
    },
    kubernetes::{mutation::MutationError, resources::ResourceType},
    objects::Objects,
};

/// A Pod that no one has written.
#[derive(Clone)]
pub(super) struct MadeUpPod {
    /// The review that mutators get.
    pub(super) review: Review,
    request: Request,
    token: Token,
}

/// Why no Pod can be made up. An API server sends no such workload.
#[derive(Debug, thiserror::Error)]
pub(super) enum PodError {
    #[error("the object is not of its resource's kind")]
    NoWorkload,
    #[error(transparent)]
    Metadata(#[from] MetadataError),
    #[error(transparent)]
    Decoding(#[from] MutationError),
    #[error(transparent)]
    Review(#[from] ReviewError),
}

impl MadeUpPod {
    /// The Pod of the workload in a review.
    pub(super) fn of(workload: &Review, objects: &Objects, token: Token) -> Result<Self, PodError> {
        let (_, mut pod, controller) =
            pod_of(&workload.object().to_value()).ok_or(PodError::NoWorkload)?;
        let namespace = workload.attributes().namespace;
        pod["metadata"]["namespace"] = namespace.into();
        let request =
            Request::creating(&pod, &ResourceType::guess("v1", "Pod"), namespace, &controller)?;
        let (mut pod, _) = objects.decode(&pod)?;
        plugins::admit(&mut pod, token);
        Ok(Self { review: Review::from_value(&request.review(pod, Value::Null))?, request, token })
    }

    /// The review that validators get, once the mutators have left the Pod as it is in `mutated`.
    pub(super) fn for_validators(&self, mutated: &Review) -> Result<Review, PodError> {
        let mut pod = mutated.object().to_value();
        plugins::admit(&mut pod, self.token);
        storage::generate_name(&mut pod);
        storage::prepare(&mut pod, &Value::Null, false);
        let name = pod["metadata"]["name"].as_str().unwrap_or_default().to_owned();
        Ok(Review::from_value(&Request { name, ..self.request.clone() }.review(pod, Value::Null))?)
    }
}
