//! What a policy needs of its host.

use std::sync::Arc;

use super::{lookups::Lookup, resources::ResourceIndex};
use crate::objects::{ObjectQuery, index::IndexSpec};
use crate::registry::ImageRules;

/// What a policy's evaluators read outside the review, beside its parameters.
#[derive(Debug, Default)]
pub struct Needs {
    /// The request's Namespace.
    pub(crate) namespace: bool,
    /// Single objects that it cannot do without.
    pub(crate) required: Vec<ObjectQuery>,
    /// Objects that it reads if there are any.
    pub(crate) optional: Vec<ObjectQuery>,
    /// The kinds of which it asks for single objects, as a review names them. Nothing watches these.
    pub(crate) on_demand: Vec<ObjectQuery>,
    /// Its `lookups`, in order.
    pub(crate) lookups: Vec<Lookup>,
    /// The indexes of the synced kinds that it reads in `data.inventory`.
    pub(crate) inventory: Vec<Arc<IndexSpec>>,
    /// What it reads with `resource.Get` and `resource.List`.
    pub(crate) resources: Vec<ResourceIndex>,
    /// How it reaches registries, if it calls `image.GetMetadata`.
    pub(crate) image_metadata: Option<Arc<ImageRules>>,
    /// What it asks of images, if it has that body.
    pub(crate) images: Option<Arc<ImageRules>>,
    /// The indexes of the keys that stored objects hold.
    pub(crate) held_keys: Vec<Arc<IndexSpec>>,
    /// Whether it makes access checks.
    pub(crate) authorizer: bool,
    /// The note for a user who loads it without a cluster, if it cannot work there.
    pub(crate) without_cluster: Option<&'static str>,
}

impl Needs {
    /// Whether its expressions may ask for anything outside the review.
    pub(crate) fn reads_cluster(&self) -> bool {
        self.authorizer
            || !self.lookups.is_empty()
            || !self.resources.is_empty()
            || self.image_metadata.is_some()
    }

    /// The indexes of the kinds that it names, and so expects the cluster to have.
    pub(super) fn named_indexes(&self) -> impl Iterator<Item = &Arc<IndexSpec>> {
        let of_lookups = self.lookups.iter().map(|lookup| &lookup.index);
        of_lookups.chain(self.resources.iter().map(|resource| &resource.index))
    }
}
