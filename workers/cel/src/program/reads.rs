//! What an expression in Kyverno's dialect reads from outside the request.

/// The most resources that are listed for one expression, and the longest name. Every expression
/// that uses a variable holds a copy of the variable's list, so it must stay small.
const MAX_RESOURCES: usize = 64;
const MAX_NAME_BYTES: usize = 320;

/// A resource that `resource.Get` or `resource.List` reads.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ResourceRead {
    pub api_version: String,
    /// The resource's plural name or, if `is_kind`, the kind that was given to `resource.ToGVR`.
    pub resource: String,
    pub is_kind: bool,
}

/// The resources and the image metadata that an expression reads.
#[derive(Clone, Debug, Default)]
pub(crate) struct ClusterReads {
    /// Sorted and distinct.
    resources: Vec<ResourceRead>,
    /// Whether the expression reads a resource that is not in `resources`.
    pub(crate) has_unnamed_resource: bool,
    pub(crate) has_image_metadata: bool,
}

impl ClusterReads {
    pub(crate) fn resources(&self) -> &[ResourceRead] {
        &self.resources
    }

    /// Lists a resource or, if it is past the limits, counts it as unnamed.
    pub(crate) fn add(&mut self, read: &ResourceRead) {
        let Err(position) = self.resources.binary_search(read) else { return };
        let longest_name = read.api_version.len().max(read.resource.len());
        if self.resources.len() < MAX_RESOURCES && longest_name <= MAX_NAME_BYTES {
            self.resources.insert(position, read.clone());
        } else {
            self.has_unnamed_resource = true;
        }
    }

    pub(crate) fn extend(&mut self, other: &ClusterReads) {
        other.resources.iter().for_each(|read| self.add(read));
        self.has_unnamed_resource |= other.has_unnamed_resource;
        self.has_image_metadata |= other.has_image_metadata;
    }
}
