//! Answers a policy's `lookups` and `authorizer` from the host.

use std::sync::Arc;

use elsa::sync::FrozenVec;
use parking_lot::Mutex;
use usher_cel::{
    AccessCheck, AccessDecision, Cluster, Selection,
    json::{Document, Json},
};

use super::{Policy, evaluator::Stop, input::Input};
use crate::{
    admission::{Finding, Origin, access},
    host::Query,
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
        match self.input.ask(Query::Access(spec.to_string().into())) {
            Ok(status) => Some(access::decision_in(self.shown.push_get(status?).root())),
            Err(stop) => self.fail(Err(stop)),
        }
    }
}
