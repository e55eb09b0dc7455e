//! Finding a policy's parameter objects.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::RwLock;
use usher_cel::json::Document;
use usher_proto::policy::{NotFoundAction, ParamKind, PolicySpec};

use super::Input;
use crate::{
    admission::{Finding, TransientError},
    kubernetes::{
        Selector,
        field::{FieldError, FieldPath},
        names,
    },
    objects::{ObjectCache, ObjectQuery, Store},
};

pub(super) struct ParamLookup {
    pub(super) query: ObjectQuery,
    /// Files are not searched by query: they hold each kind whole.
    whole_kind: ObjectQuery,
    pub(super) required: bool,
}

impl ParamLookup {
    /// With a kind and no reference `params` is null, as in Kubernetes.
    pub(super) fn compile(spec: &PolicySpec) -> Result<Option<Self>, FieldError> {
        let at = FieldPath::spec().field("paramRef");
        let Some(reference) = &spec.param_ref else { return Ok(None) };
        let kind = spec.param_kind.clone().ok_or_else(|| at.error("needs a paramKind"))?;
        let [namespace, name] =
            [&reference.namespace, &reference.name].map(|text| text.clone().unwrap_or_default());
        at.require(
            name.is_empty() == reference.selector.is_some(),
            "needs either name or selector",
        )?;
        at.field("namespace").require(
            namespace.is_empty() || names::is_namespace(&namespace),
            "is not a namespace's name",
        )?;
        let selector = Selector::compile(reference.selector.as_ref(), &at.field("selector"))?;
        Ok(Some(Self {
            whole_kind: ObjectQuery::all(&kind.api_version, &kind.kind),
            query: ObjectQuery { kind, namespace, name, labels: selector },
            required: reference.parameter_not_found_action != Some(NotFoundAction::Allow),
        }))
    }

    pub(super) fn find(&self, input: &Input<'_>) -> Result<Vec<Arc<Document>>, Finding> {
        let mut problem = None;
        for source in input.sources {
            let params = self.store(source);
            match params.map(|params| self.find_in(source, &params.read(), input.request.namespace))
            {
                Some(Ok(found)) if !found.is_empty() => return Ok(found),
                Some(Err(finding)) => problem = problem.or(Some(finding)),
                _ => {}
            }
        }
        let not_found = || {
            misconfigured(&format!(
                "no params found for policy binding with `Deny` parameterNotFoundAction: there is no {}",
                self.query
            ))
        };
        problem.or_else(|| self.required.then(not_found)).map_or(Ok(Vec::new()), Err)
    }

    /// Why no request at all would find its parameters.
    pub(super) fn problem(&self, sources: &[Arc<ObjectCache>]) -> Option<String> {
        let ObjectQuery { kind: ParamKind { kind, .. }, namespace, name, labels } = &self.query;
        let is_wanted = |((at, called), object): (&(String, String), &Arc<Document>)| {
            (namespace.is_empty() || at.is_empty() || at == namespace)
                && (name.is_empty() || name == called)
                && labels.matches_object(object.root())
        };
        for source in sources {
            let Some(store) = self.store(source) else { continue };
            let Store::Loaded { namespaced, objects } = &*store.read() else { continue };
            if self.misplaces(source, *namespaced) {
                return Some(format!("{kind} is cluster-scoped; remove paramRef.namespace"));
            } else if objects.iter().any(is_wanted) {
                return None;
            }
        }
        self.required.then(|| {
            format!(
                "its parameter is missing: there is no {}; create it, or set paramRef.parameterNotFoundAction to Allow",
                self.query
            )
        })
    }

    fn store<'a>(&self, source: &'a ObjectCache) -> Option<&'a Arc<RwLock<Store>>> {
        source.stores.get(if source.from_files { &self.whole_kind } else { &self.query })
    }

    /// Whether the reference names a namespace for a kind that is known to have none.
    fn misplaces(&self, source: &ObjectCache, namespaced: bool) -> bool {
        let ParamKind { api_version, kind } = &self.query.kind;
        let is_cluster_scoped = || {
            !source.from_files
                || source
                    .resources
                    .read()
                    .find(api_version, kind)
                    .is_some_and(|kind| !kind.namespaced)
        };
        !namespaced && !self.query.namespace.is_empty() && is_cluster_scoped()
    }

    fn find_in(
        &self,
        source: &ObjectCache,
        params: &Store,
        request_namespace: &str,
    ) -> Result<Vec<Arc<Document>>, Finding> {
        let ParamKind { api_version, kind } = &self.query.kind;
        let (namespaced, objects) = match params {
            Store::Loaded { namespaced, objects } => (*namespaced, objects),
            Store::Unavailable(why) => {
                return Err(Finding::TransientError(TransientError::Unavailable(why.clone())));
            }
            Store::NoSuchKind => {
                return Err(Finding::Error(format!(
                    "failed to configure policy: failed to find resource referenced by paramKind: \
                     '{api_version}, Kind={kind}'"
                )));
            }
        };
        let namespace =
            if self.query.namespace.is_empty() { request_namespace } else { &self.query.namespace };
        if namespaced && namespace.is_empty() {
            return Err(misconfigured(
                "cannot use namespaced paramRef in policy binding that matches cluster-scoped resources",
            ));
        } else if self.misplaces(source, namespaced) {
            return Err(misconfigured(
                "paramRef.namespace must not be provided for a cluster-scoped `paramKind`",
            ));
        }
        // An object without a namespace is cluster-scoped, or from a file that leaves it open.
        let within = |namespace: &str| {
            let first = (namespace.to_owned(), self.query.name.clone());
            let candidates = objects.range(first.clone()..).take_while(move |((at, name), _)| {
                *at == first.0 && (first.1.is_empty() || first.1 == *name)
            });
            candidates.map(|((_, name), object)| (name, object))
        };
        let by_name: BTreeMap<_, _> = within("").chain(within(namespace)).collect();
        let selected =
            by_name.into_values().filter(|found| self.query.labels.matches_object(found.root()));
        Ok(selected.cloned().collect())
    }
}

fn misconfigured(cause: &str) -> Finding {
    Finding::Error(format!("failed to configure binding: {cause}"))
}
