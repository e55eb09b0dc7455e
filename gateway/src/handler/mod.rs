//! Typed Rust functions as policies. This, and no more, is the library's API.

mod request;

use std::sync::Arc;

use anyhow::{Result, ensure};
use futures_util::FutureExt;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use usher_cel::json::Json;
use usher_proto::{
    matching::{MatchResources, NamedExpression, Rule},
    policy::PolicySpec,
};
use usher_workers::{
    admission::Phase,
    evaluators::handler::{self, Function, Handlers, Objection, Reply},
};

use self::request::Warnings;
pub use self::request::{Operation, Refusal, Request};
use crate::rebase::{Extra, rebase};

/// A function that validates or mutates one resource.
///
/// It is enforced as a policy of its name, which denies and fails closed, until an
/// `AdmissionPolicy` names it. It may be called more than once for one write.
#[must_use]
pub struct Handler {
    name: String,
    phase: Phase,
    rule: Rule,
    field: Option<String>,
    function: Box<Function>,
}

impl Handler {
    /// Validates creates and updates of `resource`, a plural such as `pods`, in `api_version`.
    /// `K` needs only the fields that the function reads.
    pub fn validate<K, F>(
        name: &str,
        api_version: &str,
        resource: &str,
        function: impl Fn(Request<K>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        K: DeserializeOwned,
        F: Future<Output = Result<(), Refusal>> + Send + 'static,
    {
        Self::new(name, Phase::Validate, api_version, resource, move |request: Request<K>, _| {
            Ok(function(request).map(|result| result.map(|()| None).map_err(|refusal| refusal.0)))
        })
    }

    /// A handler that changes objects. It is called like one made by [`Self::validate`], and
    /// returns the object as it is to be. Fields that `K` does not have are kept.
    pub fn mutate<K, F>(
        name: &str,
        api_version: &str,
        resource: &str,
        function: impl Fn(Request<K>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        K: DeserializeOwned + Serialize + 'static,
        F: Future<Output = Result<K, Refusal>> + Send + 'static,
    {
        Self::new(name, Phase::Mutate, api_version, resource, move |request: Request<K>, object| {
            let view = |typed: &K| {
                serde_json::to_value(typed).map_err(|error| {
                    Objection::Unreadable(format!("the handler's object is not JSON: {error}"))
                })
            };
            let whole = object.to_value();
            let before = view(&request.object)?;
            Ok(function(request).map(move |result| {
                Ok(Some(rebase(
                    whole,
                    &before,
                    view(&result.map_err(|refusal| refusal.0)?)?,
                    Extra::Keep,
                )))
            }))
        })
    }

    /// Calls it for these operations instead.
    pub fn on(mut self, operations: impl IntoIterator<Item = Operation>) -> Self {
        self.rule.operations = operations.into_iter().map(Operation::as_matched).collect();
        self
    }

    /// Limits the handler's updates to those that change this field, such as `spec.items`.
    pub fn when_changed(self, field: &str) -> Self {
        Self { field: Some(field.to_owned()), ..self }
    }

    fn new<K, F>(
        name: &str,
        phase: Phase,
        api_version: &str,
        resource: &str,
        start: impl Fn(Request<K>, Json<'_>) -> Result<F, Objection> + Send + Sync + 'static,
    ) -> Self
    where
        K: DeserializeOwned,
        F: Future<Output = Result<Option<Value>, Objection>> + Send + 'static,
    {
        let function: Box<Function> = Box::new(move |request, object| {
            let warnings = Warnings::default();
            let started = Request::read(request, object, warnings.clone())
                .and_then(|request| start(request, object));
            Box::pin(async move {
                let result = async { started?.await }.await;
                Reply { result, warnings: std::mem::take(&mut warnings.lock()) }
            })
        });
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let rule = Rule {
            api_groups: vec![group.into()],
            api_versions: vec![version.into()],
            resources: vec![resource.into()],
            ..Rule::default()
        };
        Self { name: name.to_owned(), phase, rule, field: None, function }
            .on([Operation::Create, Operation::Update])
    }
}

pub(crate) fn register(handlers: impl IntoIterator<Item = Handler>) -> Result<Handlers> {
    let mut registered = Handlers::new();
    for Handler { name, phase, rule, field, function } in handlers {
        // As a match condition, so that the API server does not even send the other updates.
        let changed = field.map(|field| {
            let path: String = field.split('.').map(|key| format!("[?{}]", json!(key))).collect();
            NamedExpression {
                name: "changed".into(),
                expression: format!(
                    "request.operation != 'UPDATE' || object{path} != oldObject{path}"
                ),
            }
        });
        let match_constraints =
            Some(MatchResources { resource_rules: vec![rule], ..MatchResources::default() });
        let defaults = PolicySpec {
            match_constraints,
            match_conditions: changed.into_iter().collect(),
            ..PolicySpec::default()
        };
        ensure!(!registered.contains_key(&name), "two handlers are called {name:?}");
        registered.insert(name, Arc::new(handler::Handler { phase, defaults, function }));
    }
    Ok(registered)
}
