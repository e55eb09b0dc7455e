//! One review, with the policies that it is for.

use std::{collections::BTreeMap, sync::Arc};

use tokio::time::Instant;
use usher_cel::json::{Document, Json};

use super::{
    Decision, Engine,
    applies::{
        Candidate, NamespaceLabels, RequestFacts, candidate_at, match_request, quick_mismatch,
    },
    decision::Findings,
    exceptions::lift_whole,
    mutate,
    template::Template,
    validate,
};
use crate::{
    admission::{Finding, Mismatch, Options, Phase, Review, Subject},
    host::{Answer, Answers, Query},
    policy::{
        Exception, Policy,
        input::{Input, Memo},
    },
    runtime::{Slice, TransientError},
};

/// A review whose policies have been selected.
pub struct Admission {
    pub review: Review,
    pub options: Options,
    pub(super) engine: Arc<Engine>,
    /// The policies that may apply, in name order.
    pub(super) candidates: Vec<Candidate>,
    /// The positions of the policies that would have applied, each with an exception that lifts it or
    /// some of its validations.
    pub(super) excepted: Vec<(usize, Arc<Exception>)>,
    /// The names of the single validations that exceptions lift, by their policy's position.
    pub(super) lifted: BTreeMap<usize, Vec<String>>,
    /// The Pod template that the request writes, if some policy may judge it.
    pub(super) template: Option<Template>,
    pub(super) answers: Answers,
    pub(super) memo: Memo,
}

impl Engine {
    /// Finds the policies whose rules and selectors match a review, less those that exceptions lift.
    /// This is apart from [`Admission::admit`] so that a review that matches nothing never queues.
    pub async fn select(self: Arc<Self>, review: Review, options: Options) -> Admission {
        let mut admission = Admission::new(self, review, options);
        let set = &admission.engine.set;
        let mut facts = RequestFacts::new(set, &admission.options, admission.review.attributes());
        if facts.is_exempt {
            return admission;
        }
        let reads_labels = facts.route.reads_namespace_labels
            || set.exceptions.read_labels_of(facts.request.namespace);
        let namespace = match reads_labels && facts.request.is_namespaced() {
            true => Box::pin(admission.namespace()).await,
            false => Ok(None),
        };
        let namespace = labels_of(&namespace);
        facts.namespace = facts.namespace.and(namespace);

        let template = Template::select(set, &admission.options, &facts);
        if admission.options.subject == Subject::Template {
            return Admission { template, ..admission };
        }
        let indexed = facts.route.index.candidates(&facts.request, facts.namespace).into_iter();
        let mut candidates = Vec::with_capacity(indexed.len());
        candidates.extend(indexed.filter_map(|position| candidate_at(set, position, &mut facts)));
        if !set.exceptions.is_empty() && !candidates.is_empty() {
            admission.excepted = Box::pin(admission.lift(&mut candidates, namespace)).await;
        }
        for (position, exception) in
            admission.excepted.iter().filter(|(_, it)| !it.validation_names.is_empty())
        {
            admission
                .lifted
                .entry(*position)
                .or_default()
                .extend_from_slice(&exception.validation_names);
        }
        admission.candidates = candidates;
        admission.template = template;
        admission
    }
}

impl Admission {
    /// An admission with no policies yet.
    pub(super) fn new(engine: Arc<Engine>, review: Review, options: Options) -> Self {
        Self {
            review,
            options,
            engine,
            candidates: Vec::new(),
            excepted: Vec::new(),
            lifted: BTreeMap::new(),
            template: None,
            answers: Answers::default(),
            memo: Memo::default(),
        }
    }

    /// Evaluates the policies. Returns by the deadline: a policy with no result by then has failed.
    pub async fn admit(self: &Arc<Self>) -> Decision {
        let findings = match self.options.phase {
            Phase::Validate => validate::validate(self).await,
            Phase::Mutate => Box::pin(mutate::mutate(self)).await.0,
        };
        Decision::new(self, findings)
    }

    /// The decision when no policy could be evaluated: each policy that may apply has this error.
    pub async fn fail(&self, error: &TransientError) -> Decision {
        let input = self.input(&self.review);
        let mut slice = Slice::new(Instant::now());
        let mut findings = Findings::default();
        for Candidate { position, .. } in &self.candidates {
            let mismatch = quick_mismatch(self.policy(*position), &input);
            findings.add(*position, [mismatch.map_or(error.clone().into(), Finding::Mismatch)]);
            slice.yield_if_used_up(Instant::now()).await;
        }
        findings.template = self.template.as_ref().map(|template| template.fail(self, error));
        Decision::new(self, findings)
    }

    /// The finding of one policy that could not be evaluated on `review`.
    pub(super) async fn failure_of(
        &self,
        position: usize,
        review: &Review,
        error: TransientError,
    ) -> Finding {
        // The caller may have thousands of such policies, and nothing else to wait for.
        tokio::task::consume_budget().await;
        let mismatch = quick_mismatch(self.policy(position), &self.input(review));
        mismatch.map_or(error.into(), Finding::Mismatch)
    }

    /// Keeps only the policies at these positions, which are in ascending order: some for the object,
    /// and some for its template.
    pub fn only(mut self, positions: &[usize], for_template: &[usize]) -> Self {
        let is_kept = |position: &usize| positions.binary_search(position).is_ok();
        self.candidates.retain(|candidate| is_kept(&candidate.position));
        self.excepted.retain(|(position, _)| is_kept(position));
        self.template = self
            .template
            .and_then(|template| template.only(|at| for_template.binary_search(at).is_ok()));
        self
    }

    /// Whether some policy may judge a Pod template in the review's object.
    pub fn has_template(&self) -> bool {
        self.template.is_some()
    }

    pub fn matches_nothing(&self) -> bool {
        self.candidates.is_empty() && self.template.is_none()
    }

    /// Why a policy's rules or selectors do not match the review. `None` if they do.
    pub async fn mismatch(&self, policy: &Policy) -> Option<Mismatch> {
        let request = self.review.attributes();
        let mut facts = RequestFacts::new(&self.engine.set, &self.options, request);
        let namespace = if request.is_namespaced() { self.namespace().await } else { Ok(None) };
        facts.namespace = facts.namespace.and(labels_of(&namespace));
        match_request(policy, &mut facts).err()
    }

    pub(super) fn policy(&self, position: usize) -> &Arc<Policy> {
        &self.engine.set.policies()[position]
    }

    /// What policies see of `review`, which is this admission's with any mutations so far.
    pub(super) fn input<'a>(&'a self, review: &'a Review) -> Input<'a> {
        Input {
            review,
            request: review.attributes(),
            options: &self.options,
            params: Json::null(),
            namespace: Json::null(),
            lifted: &[],
            host: self.engine.host(),
            answers: &self.answers,
            memo: &self.memo,
            cluster: None,
        }
    }

    /// The names of a policy's validations that exceptions lift.
    pub(super) fn lifted_of(&self, position: usize) -> &[String] {
        self.lifted.get(&position).map_or(&[], Vec::as_slice)
    }

    async fn namespace(&self) -> Answer {
        let query = Query::Namespace(self.review.attributes().namespace.to_owned());
        self.answers.fetch(self.engine.host(), &query, self.options.deadline).await
    }

    /// Removes the candidates that exceptions lift altogether. Returns each use of an exception.
    async fn lift(
        &self,
        candidates: &mut Vec<Candidate>,
        namespace: NamespaceLabels<'_>,
    ) -> Vec<(usize, Arc<Exception>)> {
        let set = &self.engine.set;
        let input = self.input(&self.review);
        let lifting = set.exceptions.find(candidates, set.policies(), &input, namespace).await;
        let mut slice = Slice::new(Instant::now());
        let mut excepted = Vec::new();
        for (candidate, exceptions) in std::mem::take(candidates).into_iter().zip(lifting) {
            candidates.extend((!lift_whole(&exceptions)).then_some(candidate));
            if exceptions.is_empty() {
                continue;
            }
            // An exception to a policy that would not have applied has not been used.
            if quick_mismatch(self.policy(candidate.position), &input).is_none() {
                excepted.extend(exceptions.into_iter().map(|it| (candidate.position, it.clone())));
            }
            slice.yield_if_used_up(Instant::now()).await;
        }
        excepted
    }
}

fn labels_of(namespace: &Answer) -> NamespaceLabels<'_> {
    Some(namespace.as_ref().ok()?.as_deref().map_or(Json::null(), Document::root))
}
