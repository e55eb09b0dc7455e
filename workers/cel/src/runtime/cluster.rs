//! What expressions can ask about the cluster.

use usher_eval::{
    json::Json,
    value::access::{AccessCheck, AccessDecision},
};

/// The source of `lookups`, `authorizer`, and Kyverno's `resource` and `image.GetMetadata`. It never
/// waits: where it has no answer it gives `None`, which ends the evaluation as
/// [`Interrupted`](crate::EvalError::Interrupted).
pub trait Cluster {
    /// The selected objects of the lookup at this position, by namespace and name. `charge` must
    /// first be told the size of each as JSON, and may stop the search by returning false.
    fn find(
        &self,
        lookup: usize,
        selection: Selection<'_>,
        charge: &mut dyn FnMut(usize) -> bool,
    ) -> Option<Vec<Json<'_>>>;

    fn authorize(&self, check: &AccessCheck<'_>) -> Option<AccessDecision<'_>>;

    /// The objects that `resource.Get` or `resource.List` asks for, or why they cannot be read.
    /// `charge` is as for [`Cluster::find`].
    fn resources(
        &self,
        _query: &ResourceQuery<'_>,
        _charge: &mut dyn FnMut(usize) -> bool,
    ) -> Option<Result<Vec<Json<'_>>, String>> {
        None
    }

    /// What `image.GetMetadata` gives for an image, or why it cannot be read.
    fn image_metadata(&self, _image: &str) -> Option<Result<Json<'_>, String>> {
        None
    }
}

/// The arguments of `resource.Get` or `resource.List`.
#[derive(Clone, Copy, Debug)]
pub struct ResourceQuery<'a> {
    pub api_version: &'a str,
    /// The resource's plural name or, if `is_kind`, the kind that was given to `resource.ToGVR`.
    pub resource: &'a str,
    pub is_kind: bool,
    /// `None` under [`Reach::Namespace`](crate::Reach::Namespace), where the policy's own namespace
    /// is meant. An empty name means all namespaces, or a cluster-scoped object.
    pub namespace: Option<&'a str>,
    /// The object's name for `Get`, and `None` for `List`.
    pub name: Option<&'a str>,
    /// The labels that `List` requires, as a map of strings. Null if none were given.
    pub labels: Json<'a>,
}

/// Some of a lookup's objects.
#[derive(Clone, Copy, Debug)]
pub enum Selection<'a> {
    All,
    Namespace(&'a str),
    /// At most one object. Without a namespace, that of the request is meant.
    Name {
        namespace: Option<&'a str>,
        name: &'a str,
    },
    Key(&'a str),
}
