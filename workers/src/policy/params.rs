//! Finding a policy's parameter objects.

use std::sync::Arc;

use usher_cel::json::Document;
use usher_proto::policy::{NotFoundAction, ParamKind, PolicySpec};

use super::Subject;
use crate::{
    Params,
    field::{FieldError, FieldPath},
    finding::{Fault, Finding},
    matching::Selector,
};

pub(super) struct ParamLookup {
    kind: ParamKind,
    namespace: Option<String>,
    name: Option<String>,
    selector: Selector,
    required: bool,
}

impl ParamLookup {
    /// With a kind and no reference `params` is null, as in Kubernetes.
    pub(super) fn compile(spec: &PolicySpec) -> Result<Option<Self>, FieldError> {
        let at = FieldPath::spec().field("paramRef");
        let Some(reference) = &spec.param_ref else { return Ok(None) };
        let kind = spec.param_kind.clone().ok_or_else(|| at.error("needs a paramKind"))?;
        let given = |text: &Option<String>| text.clone().filter(|text| !text.is_empty());
        let name = given(&reference.name);
        at.require(
            name.is_some() != reference.selector.is_some(),
            "needs either name or selector",
        )?;
        Ok(Some(Self {
            kind,
            namespace: given(&reference.namespace),
            name,
            selector: Selector::compile(reference.selector.as_ref(), &at.field("selector"))?,
            required: reference.parameter_not_found_action != Some(NotFoundAction::Allow),
        }))
    }

    pub(super) fn find(&self, subject: &Subject<'_>) -> Result<Vec<Arc<Document>>, Finding> {
        let mut problem = None;
        for source in subject.sources {
            let params = source.params.read();
            match params.get(&self.kind).map(|params| self.find_in(params, subject)) {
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
        params: &Params,
        subject: &Subject<'_>,
    ) -> Result<Vec<Arc<Document>>, Finding> {
        let ParamKind { api_version, kind } = &self.kind;
        let (namespaced, objects) = match params {
            Params::Loaded { namespaced, objects } => (*namespaced, objects),
            Params::Unavailable(why) => {
                return Err(Finding::Fault(Fault::Unavailable(why.clone())));
            }
            Params::NoSuchKind => {
                return Err(Finding::Error(format!(
                    "failed to configure policy: failed to find resource referenced by paramKind: \
                     '{api_version}, Kind={kind}'"
                )));
            }
        };
        let namespace = self.namespace.as_deref().unwrap_or(subject.request.namespace);
        if namespaced && namespace.is_empty() {
            return Err(misconfigured(
                "cannot use namespaced paramRef in policy binding that matches cluster-scoped resources",
            ));
        }
        // An object without a namespace is cluster-scoped, or from a file that leaves it open.
        let within = |namespace: &str| -> Vec<Arc<Document>> {
            let first = (namespace.to_owned(), self.name.clone().unwrap_or_default());
            let candidates = objects.range(&first..).take_while(|((at, name), _)| {
                *at == first.0 && self.name.as_ref().is_none_or(|wanted| wanted == name)
            });
            let documents = candidates.map(|(_, object)| object);
            documents
                .filter(|object| self.selector.matches_object(object.root()))
                .cloned()
                .collect()
        };
        let found = within(namespace);
        Ok(if found.is_empty() { within("") } else { found })
    }
}

fn misconfigured(cause: &str) -> Finding {
    Finding::Error(format!("failed to configure binding: {cause}"))
}
