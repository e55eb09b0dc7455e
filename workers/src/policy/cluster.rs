//! Answers from the host what a policy's expressions ask about the cluster and its images.

use std::sync::Arc;

use elsa::sync::FrozenVec;
use parking_lot::Mutex;
use usher_cel::{
    AccessCheck, AccessDecision, Cluster, ResourceQuery, Selection,
    json::{Document, Json},
};

use super::{Policy, evaluator::Stop, input::Input, resources};
use crate::{
    admission::{Finding, Origin, access},
    host::{ImageName, Query},
    objects::index::{Entry, IndexError, Table},
};

/// The cluster as one run of one policy sees it.
pub(crate) struct ClusterView<'a> {
    policy: &'a Policy,
    input: &'a Input<'a>,
    /// What the run has been shown. A watch may replace it meanwhile, so it is kept alive here.
    shown: FrozenVec<Arc<Document>>,
    failure: Mutex<Option<Result<Finding, Stop>>>,
}

impl<'a> ClusterView<'a> {
    pub(crate) fn new(policy: &'a Policy, input: &'a Input<'a>) -> Self {
        Self { policy, input, shown: FrozenVec::new(), failure: Mutex::default() }
    }

    /// Why a question had no answer: the finding that stands for the policy's, or else what the
    /// engine is to do. `None` if all were answered.
    pub(crate) fn take_failure(&self) -> Option<Result<Finding, Stop>> {
        self.failure.lock().take()
    }

    fn fail<T>(&self, failure: Result<Finding, Stop>) -> Option<T> {
        self.failure.lock().get_or_insert(failure);
        None
    }

    fn entries(
        &self,
        lookup: usize,
        selection: Selection<'_>,
        charge: &mut dyn FnMut(usize) -> bool,
    ) -> Result<Option<Vec<Arc<Entry>>>, IndexError> {
        let Some(lookup) = self.policy.needs.lookups.get(lookup) else { return Ok(None) };
        let table = self.input.host.objects().index(&lookup.index)?.read()?;
        let selected = select(&table, selection, self.input.request.namespace);
        Ok(selected.map(|entry| charge(entry.json_len()).then(|| entry.clone())).collect())
    }

    /// The objects that `resource.Get` or `resource.List` finds, or the error that it gives.
    fn documents(
        &self,
        query: &ResourceQuery<'_>,
        charge: &mut dyn FnMut(usize) -> bool,
    ) -> Option<Result<Vec<Arc<Document>>, String>> {
        let namespace = query.namespace.or(self.policy.tenant.as_deref())?;
        let index = self.policy.needs.resources.iter().find(|it| it.answers(query))?;
        let entries = match self.input.host.objects().index(&index.index).and_then(|it| it.read()) {
            Ok(table) => resources::select(&table, namespace, query.name)
                .map(|entry| charge(entry.json_len()).then(|| entry.clone()))
                .collect::<Option<Vec<_>>>()?,
            Err(lasting @ (IndexError::NoSuchKind(_) | IndexError::TooLarge(_))) => {
                return Some(Err(lasting.to_string()));
            }
            Err(error) => return self.fail(Err(Stop::Failed(error.into()))),
        };
        // A Namespace is often asked for in the very moment of its creation.
        if let ("v1", "namespaces", "", Some(name), []) =
            (query.api_version, query.resource, namespace, query.name, &entries[..])
        {
            let found = self.ask(Query::Namespace(name.to_owned()))?;
            return Some(Ok(Vec::from_iter(found.filter(|it| it.root().is_object()))));
        }
        entries.iter().map(|entry| entry.document()).collect::<Option<_>>().map(Ok)
    }

    fn ask(&self, query: Query) -> Option<Option<Arc<Document>>> {
        self.input.ask(query).map_or_else(|stop| self.fail(Err(stop)), Some)
    }

    fn given_answer(&self, check: &AccessCheck<'_>) -> Option<AccessDecision<'_>> {
        let mut answers = self.input.options.given_answers.as_deref()?.iter();
        answers.find_map(|answer| answer.decision_on(check))
    }
}

/// An object without a namespace is cluster-scoped, and so is found whatever namespace is given.
fn select<'t>(
    table: &'t Table,
    selection: Selection<'_>,
    request_namespace: &str,
) -> Box<dyn Iterator<Item = &'t Arc<Entry>> + 't> {
    match selection {
        Selection::All => Box::new(table.all()),
        Selection::Namespace("") => Box::new(table.in_namespace("")),
        Selection::Namespace(name) => {
            Box::new(table.in_namespace("").chain(table.in_namespace(name)))
        }
        Selection::Name { namespace, name } => {
            let namespaced = table.get(namespace.unwrap_or(request_namespace), name);
            Box::new(namespaced.or_else(|| table.get("", name)).into_iter())
        }
        Selection::Key(key) => Box::new(table.with_key(key).iter()),
    }
}

impl Cluster for ClusterView<'_> {
    fn find(
        &self,
        lookup: usize,
        selection: Selection<'_>,
        charge: &mut dyn FnMut(usize) -> bool,
    ) -> Option<Vec<Json<'_>>> {
        let show = |entry: &Arc<Entry>| Some(self.shown.push_get(entry.document()?).root());
        match self.entries(lookup, selection, charge) {
            Ok(entries) => entries?.iter().map(show).collect(),
            Err(lasting @ (IndexError::NoSuchKind(_) | IndexError::TooLarge(_))) => {
                self.fail(Ok(Finding::Error(lasting.to_string())))
            }
            Err(error) => self.fail(Err(Stop::Failed(error.into()))),
        }
    }

    fn authorize(&self, check: &AccessCheck<'_>) -> Option<AccessDecision<'_>> {
        let Input { host, options, request, .. } = self.input;
        if let Some(decision) = self.given_answer(check) {
            return Some(decision);
        } else if options.origin == Origin::Stored && check.service_account.is_none() {
            let need =
                "it checks the writer's access, and a stored object does not say who that was";
            return self.fail(Ok(Finding::Unsupported(need.into())));
        } else if let Err(error) = host.require_authorizer() {
            let check = access::describe(check);
            let need = match options.given_answers {
                Some(_) => format!("none of the answers in the case's authorizer fits {check}"),
                None => format!("it needs a cluster's authorizer, to check {check}"),
            };
            return self.fail(Ok(error.finding(need)));
        }
        let spec = access::review_spec(check, request.whole.at(&["userInfo"]));
        let status = self.ask(Query::Access(spec.to_string().into()))??;
        Some(access::decision_in(self.shown.push_get(status).root()))
    }

    fn resources(
        &self,
        query: &ResourceQuery<'_>,
        charge: &mut dyn FnMut(usize) -> bool,
    ) -> Option<Result<Vec<Json<'_>>, String>> {
        let has_labels = |object: &Arc<Document>| {
            let labels = object.root().at(&["metadata", "labels"]);
            query.labels.entries().all(|(key, value)| labels.get(key) == Some(value))
        };
        let show = |object| self.shown.push_get(object).root();
        let found = self.documents(query, charge)?;
        Some(found.map(|all| all.into_iter().filter(has_labels).map(show).collect()))
    }

    fn image_metadata(&self, image: &str) -> Option<Result<Json<'_>, String>> {
        let host = self.input.host;
        let found = match (host.objects().given_image(image), host.image_verifier()) {
            (Some(given), _) => given,
            (None, Err(error)) => {
                let need = format!("the metadata of {image} is in its registry");
                return self.fail(Ok(error.finding(need)));
            }
            (None, Ok(_)) => {
                let rules = self.policy.needs.image_metadata.clone()?;
                self.ask(Query::ImageMetadata(ImageName { rules, name: image.into() }))?
            }
        };
        let shown = found.map(|metadata| self.shown.push_get(metadata).root());
        Some(shown.ok_or_else(|| format!("{image} not found")))
    }
}
