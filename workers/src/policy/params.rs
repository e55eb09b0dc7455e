//! Finding a policy's parameter objects.

use std::{collections::BTreeMap, sync::Arc};

use usher_cel::json::Document;
use usher_proto::policy::{NotFoundAction, ParamKind, PolicySpec};

use super::Subject;
use crate::{
    Collection, Query,
    field::{FieldError, FieldPath},
    finding::{Fault, Finding},
    matching::Selector,
    names,
};

pub(super) struct ParamLookup {
    pub(super) query: Query,
    /// Files are not searched by query: they hold each kind whole.
    whole_kind: Query,
    selector: Selector,
    required: bool,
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
            whole_kind: Query::all(&kind.api_version, &kind.kind),
            query: Query { kind, namespace, name, labels: selector.to_string() },
            selector,
            required: reference.parameter_not_found_action != Some(NotFoundAction::Allow),
        }))
    }

    pub(super) fn find(&self, subject: &Subject<'_>) -> Result<Vec<Arc<Document>>, Finding> {
        let mut problem = None;
        for source in subject.sources {
            let params = source
                .collections
                .get(&self.query)
                .or_else(|| source.collections.get(&self.whole_kind));
            match params.map(|params| self.find_in(&params.read(), subject)) {
                Some(Ok(found)) if !found.is_empty() => return Ok(found),
                Some(Err(finding)) => problem = problem.or(Some(finding)),
                _ => {}
            }
        }
        let not_found = "no params found for policy binding with `Deny` parameterNotFoundAction";
        problem
            .or_else(|| self.required.then(|| misconfigured(not_found)))
            .map_or(Ok(Vec::new()), Err)
    }

    fn find_in(
        &self,
        params: &Collection,
        subject: &Subject<'_>,
    ) -> Result<Vec<Arc<Document>>, Finding> {
        let ParamKind { api_version, kind } = &self.query.kind;
        let (namespaced, objects) = match params {
            Collection::Loaded { namespaced, objects } => (*namespaced, objects),
            Collection::Unavailable(why) => {
                return Err(Finding::Fault(Fault::Unavailable(why.clone())));
            }
            Collection::NoSuchKind => {
                return Err(Finding::Error(format!(
                    "failed to configure policy: failed to find resource referenced by paramKind: \
                     '{api_version}, Kind={kind}'"
                )));
            }
        };
        let namespace = if self.query.namespace.is_empty() {
            subject.request.namespace
        } else {
            &self.query.namespace
        };
        if namespaced && namespace.is_empty() {
            return Err(misconfigured(
                "cannot use namespaced paramRef in policy binding that matches cluster-scoped resources",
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
            by_name.into_values().filter(|found| self.selector.matches_object(found.root()));
        Ok(selected.cloned().collect())
    }
}

fn misconfigured(cause: &str) -> Finding {
    Finding::Error(format!("failed to configure binding: {cause}"))
}
