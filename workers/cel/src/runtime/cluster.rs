//! What expressions can ask about the cluster.

use usher_eval::{
    json::Json,
    value::access::{AccessCheck, AccessDecision},
};

/// The source of `lookups` and `authorizer`. It never waits: where it has no answer it gives `None`,
/// which ends the evaluation as [`Interrupted`](super::EvalError::Interrupted).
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
