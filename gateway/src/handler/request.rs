//! What a handler is given, and what it can answer.

use std::sync::Arc;

use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use usher_cel::json::Json;
use usher_workers::evaluators::handler::Objection;

/// What is being done to an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Operation {
    /// The object is created.
    Create,
    /// The object is replaced or patched.
    Update,
    /// The object is deleted.
    Delete,
    /// A connection is made to it, as by `kubectl exec`.
    Connect,
}

impl Operation {
    pub(super) fn as_matched(self) -> usher_proto::matching::Operation {
        use usher_proto::matching::Operation as Matched;
        match self {
            Self::Create => Matched::Create,
            Self::Update => Matched::Update,
            Self::Delete => Matched::Delete,
            Self::Connect => Matched::Connect,
        }
    }
}

/// A write to an object, which is read as a `K`.
#[derive(Debug)]
pub struct Request<K> {
    /// The object as it would be stored or, for a deletion, as it is.
    pub object: K,
    /// The object as it is stored, for an update or a deletion.
    pub old_object: Option<K>,
    /// What is being done.
    pub operation: Operation,
    /// The object's namespace. Empty if it is not in one.
    pub namespace: String,
    /// The object's name. Empty while a mutator sees an object that has only `generateName`.
    pub name: String,
    /// Who is asking.
    pub user: String,
    /// That user's groups.
    pub groups: Vec<String>,
    /// Whether this is a dry run: nothing will be stored, and the handler must change nothing
    /// outside either.
    pub dry_run: bool,
    warnings: Warnings,
}

pub(super) type Warnings = Arc<Mutex<Vec<String>>>;

impl<K> Request<K> {
    /// Shows the user a warning, whether or not the write is admitted.
    pub fn warn(&self, text: impl Into<String>) {
        self.warnings.lock().push(text.into());
    }
}

impl<K: DeserializeOwned> Request<K> {
    pub(super) fn read(
        request: Json<'_>,
        object: Json<'_>,
        warnings: Warnings,
    ) -> Result<Self, Objection> {
        let typed = |object: Json<'_>| {
            serde_json::from_value(object.to_value()).map_err(|error| {
                Objection::Unreadable(format!("the handler cannot read the object: {error}"))
            })
        };
        let text = |path: &[&str]| request.at(path).as_str().unwrap_or_default().to_owned();
        let old = request.at(&["oldObject"]);
        let others = [Operation::Update, Operation::Delete, Operation::Connect];
        Ok(Self {
            object: typed(if object.is_null() { old } else { object })?,
            old_object: (!old.is_null()).then(|| typed(old)).transpose()?,
            operation: others
                .into_iter()
                .find(|other| other.as_matched().as_str() == text(&["operation"]))
                .unwrap_or(Operation::Create),
            namespace: text(&["namespace"]),
            name: text(&["name"]),
            user: text(&["userInfo", "username"]),
            groups: request
                .at(&["userInfo", "groups"])
                .items()
                .filter_map(Json::as_str)
                .map(String::from)
                .collect(),
            dry_run: request.at(&["dryRun"]).as_bool() == Some(true),
            warnings,
        })
    }
}

/// Why a handler does not admit a write. With `?`, any error becomes [`Refusal::not_now`].
#[derive(Debug)]
pub struct Refusal(pub(super) Objection);

impl Refusal {
    /// The write violates the policy.
    pub fn deny(message: impl Into<String>) -> Self {
        Self(Objection::Deny(message.into()))
    }

    /// The write cannot be evaluated just now. The failure policy decides: with `Fail`, the client
    /// is told to try again.
    pub fn not_now(cause: impl Into<String>) -> Self {
        Self(Objection::NotNow(cause.into()))
    }
}

impl<E: std::error::Error> From<E> for Refusal {
    fn from(error: E) -> Self {
        Self::not_now(error.to_string())
    }
}
