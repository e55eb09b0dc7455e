//! What a policy needs of its host.

use crate::objects::ObjectQuery;

/// What a policy's evaluators read outside the review, beside its parameters.
#[derive(Debug, Default)]
pub struct Needs {
    /// The request's Namespace.
    pub(crate) namespace: bool,
    /// Single objects that it cannot do without.
    pub(crate) required: Vec<ObjectQuery>,
    /// Objects that it reads if there are any.
    pub(crate) optional: Vec<ObjectQuery>,
    /// The note for a user who loads it without a cluster, if it cannot work there.
    pub(crate) without_cluster: Option<&'static str>,
}
