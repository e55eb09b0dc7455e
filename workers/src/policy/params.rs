//! Finding a policy's parameter objects.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::RwLock;
use usher_cel::json::Document;
use usher_proto::policy::{NotFoundAction, ParamKind, ParamRef};

use crate::{
    admission::Finding,
    kubernetes::{
        Selector,
        field::{FieldError, FieldPath},
        names,
    },
    objects::{ObjectCache, ObjectQuery, Objects, Store},
    runtime::TransientError,
};

/// A reference to a policy's parameter objects.
pub(crate) struct Params {
    pub(crate) query: ObjectQuery,
    /// The query under which files hold the objects.
    whole_kind: ObjectQuery,
    /// Whether it is an error to find none.
    pub(crate) are_required: bool,
}

impl Params {
    pub(crate) fn compile(
        kind: Option<&ParamKind>,
        reference: &ParamRef,
    ) -> Result<Self, FieldError> {
        let at = FieldPath::spec().field("paramRef");
        let kind = kind.cloned().ok_or_else(|| at.error("needs a paramKind"))?;
        let namespace = reference.namespace.clone().unwrap_or_default();
        let name = reference.name.clone().unwrap_or_default();
        at.require(
            name.is_empty() == reference.selector.is_some(),
            "needs either name or selector",
        )?;
        at.field("namespace").require(
            namespace.is_empty() || names::is_namespace(&namespace),
            "is not a namespace's name",
        )?;
        let labels = Selector::compile(reference.selector.as_ref(), &at.field("selector"))?;
        let query = ObjectQuery { kind, namespace, name, labels };
        let are_required = reference.parameter_not_found_action != Some(NotFoundAction::Allow);
        Ok(Self { whole_kind: query.whole_kind(), query, are_required })
    }

    /// The parameter objects for a request in `namespace`, or the finding that stands in for them.
    pub(crate) fn find(
        &self,
        objects: &Objects,
        namespace: &str,
    ) -> Result<Vec<Arc<Document>>, Finding> {
        let mut problem = None;
        for cache in objects.caches() {
            match self.store(cache).map(|store| self.find_in(cache, &store.read(), namespace)) {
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
        problem.or_else(|| self.are_required.then(not_found)).map_or(Ok(Vec::new()), Err)
    }

    /// Why no request at all would find its parameters, and what to do about that.
    pub(super) fn problem(&self, objects: &Objects) -> Option<String> {
        let ObjectQuery { kind: ParamKind { api_version, kind }, namespace, name, labels } =
            &self.query;
        let is_wanted = |((at, called), object): (&(String, String), &Arc<Document>)| {
            (namespace.is_empty() || at.is_empty() || at == namespace)
                && (name.is_empty() || name == called)
                && labels.matches_object(object.root())
        };
        for cache in objects.caches() {
            let Some(store) = self.store(cache) else { continue };
            match &*store.read() {
                Store::NoSuchKind => {
                    return Some(format!(
                        "the cluster has no kind {kind:?} in {api_version:?}; install it, or name a version that is served"
                    ));
                }
                Store::Loaded { namespaced, .. } if self.misplaces(cache, *namespaced) => {
                    return Some(format!("{kind} is cluster-scoped; remove paramRef.namespace"));
                }
                Store::Loaded { objects, .. } if objects.iter().any(is_wanted) => return None,
                Store::Loaded { .. } | Store::Unavailable(_) => {}
            }
        }
        self.are_required.then(|| {
            format!(
                "its parameter is missing: there is no {}; create it, or set paramRef.parameterNotFoundAction to Allow",
                self.query
            )
        })
    }

    pub(crate) fn store<'a>(&self, cache: &'a ObjectCache) -> Option<&'a Arc<RwLock<Store>>> {
        cache.stores.get(if cache.from_files { &self.whole_kind } else { &self.query })
    }

    /// Whether the reference names a namespace for a kind that is known to have none.
    fn misplaces(&self, cache: &ObjectCache, namespaced: bool) -> bool {
        let ParamKind { api_version, kind } = &self.query.kind;
        let is_cluster_scoped = || {
            let resource = || cache.resources.read().find(api_version, kind);
            !cache.from_files || resource().is_some_and(|resource| !resource.namespaced)
        };
        !namespaced && !self.query.namespace.is_empty() && is_cluster_scoped()
    }

    fn find_in(
        &self,
        cache: &ObjectCache,
        store: &Store,
        request_namespace: &str,
    ) -> Result<Vec<Arc<Document>>, Finding> {
        let ParamKind { api_version, kind } = &self.query.kind;
        let (namespaced, objects) = match store {
            Store::Loaded { namespaced, objects } => (*namespaced, objects),
            Store::Unavailable(cause) => return Err(TransientError::unavailable(cause).into()),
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
        } else if self.misplaces(cache, namespaced) {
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
