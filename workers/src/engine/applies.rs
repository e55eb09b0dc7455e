//! The one place that decides whether a policy applies to a request, and gives the reason if not.
//!
//! [`match_request`] is what is known when a review arrives. [`when_applies`] is the rest, which
//! depends on the object as mutators have left it, on parameters, and on CEL. Whatever the first reads
//! of a policy, [`super::shortcuts`] must number policies by.

use std::{cell::Cell, sync::Arc};

use serde_json::json;
use usher_cel::{
    Arena, InputName,
    json::{Document, Json},
};

use super::set::{PolicySet, Route};
use crate::{
    admission::{Attributes, Finding, Mismatch, Options, Origin, Phase, Subject},
    host::Query,
    kubernetes::names::NAME_LABEL,
    matching::{
        VersionMatch,
        kinds::{Arrival, KindMatcher, Matchable, Point},
    },
    policy::{
        Policy,
        cluster::ClusterView,
        conditions::ConditionsResult,
        evaluator::{Evaluator, Output, Stop},
        input::Input,
    },
    runtime::{Context, TransientError},
};

/// The work of one run of a policy, apart from its expressions, in the units of [`Context::charge`].
pub(super) const WORK_PER_RUN: usize = 32;

/// How many different answers of [`match_request`] are remembered for a request.
const RECENT_MATCHES: usize = 8;

/// Whether a policy's rules and selectors match a request, and whether that is in doubt.
type Match = Result<Option<Doubt>, Mismatch>;

/// The request's Namespace: null if it has no labels but its name, and `None` if they are not known.
pub(super) type NamespaceLabels<'a> = Option<Json<'a>>;

/// A policy that [`match_request`] has not ruled out.
#[derive(Clone, Copy, Debug)]
pub(super) struct Candidate {
    /// The policy's position in the set.
    pub(super) position: usize,
    pub(super) doubt: Option<Doubt>,
}

/// Why a candidate cannot be evaluated, though it may apply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Doubt {
    /// The policy is written for another API version than the object came in.
    OtherVersion,
    /// The policy selects on the labels of a Namespace that could not be read.
    UnknownNamespace,
}

/// What matching knows of one request, whatever the policy.
pub(super) struct RequestFacts<'a> {
    pub(super) request: Attributes<'a>,
    pub(super) namespace: NamespaceLabels<'a>,
    pub(super) route: &'a Route,
    phase: Phase,
    pub(super) is_exempt: bool,
    is_cluster_critical: bool,
    /// An API server has converted the object for the webhook that its policies have now.
    is_converted: bool,
    point: Point,
    is_from_suite: bool,
    is_pod_of_template: bool,
    /// The latest answers, each with its match id. Most policies match as others do.
    recent_matches: [Option<(usize, Match)>; RECENT_MATCHES],
    /// The object as policies that match by kind see it, once one has asked.
    matchable: Option<Matchable<'a>>,
}

impl<'a> RequestFacts<'a> {
    /// The facts, with the Namespace's labels not yet read.
    pub(super) fn new(set: &'a PolicySet, options: &Options, request: Attributes<'a>) -> Self {
        let route = set.route(options);
        Self {
            request,
            namespace: (!route.is_preselected).then(Json::null),
            route,
            phase: options.phase,
            is_exempt: set.exemptions.cover(&request),
            is_cluster_critical: set.exemptions.is_cluster_critical(&request),
            is_converted: options.origin != Origin::File && !set.is_outdated(options),
            point: Point::of(options),
            is_from_suite: options.suite_request.is_some(),
            is_pod_of_template: options.subject == Subject::PodOfTemplate,
            recent_matches: [None; RECENT_MATCHES],
            matchable: None,
        }
    }

    fn select_by_kind(&mut self, kinds: &KindMatcher) -> Result<(), Mismatch> {
        let namespace = self.namespace.filter(|namespace| !namespace.is_null());
        let object =
            self.matchable.get_or_insert_with(|| Matchable::original(&self.request, namespace));
        let arrival = Arrival {
            point: self.point,
            is_from_suite: self.is_from_suite,
            is_cluster_critical: self.is_cluster_critical,
        };
        kinds.select(&self.request, object, &arrival)
    }

    fn fit(&self, policy: &Policy) -> VersionMatch {
        match policy.matcher.fit(&self.request, self.is_cluster_critical) {
            VersionMatch::No if self.point == Point::Offline => {
                policy.matcher.fit_as_other_event(&self.request)
            }
            fit => fit,
        }
    }
}

/// The policy at this position as a candidate, unless [`match_request`] rules it out.
pub(super) fn candidate_at(
    set: &PolicySet,
    position: usize,
    facts: &mut RequestFacts<'_>,
) -> Option<Candidate> {
    let match_id = set.shortcuts.match_ids[position];
    let slot = match_id % RECENT_MATCHES;
    let matched = match facts.recent_matches[slot] {
        Some((id, matched)) if id == match_id => matched,
        _ => match_request(&set.policies()[position], facts),
    };
    facts.recent_matches[slot] = Some((match_id, matched));
    Some(Candidate { position, doubt: matched.ok()? })
}

/// Whether a policy's rules and selectors match a request.
pub(super) fn match_request(policy: &Policy, facts: &mut RequestFacts<'_>) -> Match {
    require(!facts.is_exempt, Mismatch::Exempt)?;
    require(policy.runs_in(facts.phase), Mismatch::Phase)?;
    require(policy.is_for_admission || facts.point != Point::Admission, Mismatch::SwitchedOff)?;
    if let Some(kinds) = &policy.matcher.kinds {
        // Only an ExpansionTemplate takes a constraint to a workload's Pod.
        require(!facts.is_pod_of_template || kinds.mutates, Mismatch::Criterion("match.kinds"))?;
        return facts.select_by_kind(kinds).map(|()| None);
    }
    let version_match = facts.fit(policy);
    require(version_match != VersionMatch::No, Mismatch::Rules)?;
    // A mutator changes the real Pod whatever it says of workloads, so it still runs.
    let is_ignored = facts.is_pod_of_template && policy.ignores_workloads();
    require(!is_ignored || facts.phase == Phase::Mutate, Mismatch::IgnoresWorkloads)?;
    let RequestFacts { request, namespace, .. } = &*facts;
    let matcher = &policy.matcher;
    let lacks_labels =
        namespace.is_none() && request.is_namespaced() && matcher.reads_namespace_labels();
    let labels = namespace.unwrap_or(Json::null());
    require(
        lacks_labels || matcher.selects_namespace(request, labels),
        Mismatch::NamespaceSelector,
    )?;
    // A mutator's selector is tried in its turn, on the object as it is by then.
    require(
        facts.phase == Phase::Mutate || matcher.selects_object(request),
        Mismatch::ObjectSelector,
    )?;
    Ok(if version_match == VersionMatch::Equivalent && !facts.is_converted {
        Some(Doubt::OtherVersion)
    } else {
        (lacks_labels && !facts.route.is_preselected).then_some(Doubt::UnknownNamespace)
    })
}

/// Calls `run` for each parameter object for which the policy's match conditions hold, or once if
/// it takes no parameters. If the policy does not apply, `output` gets the reason.
pub(super) fn when_applies(
    policy: &Policy,
    doubt: Option<Doubt>,
    input: &Input<'_>,
    context: &Context<'_>,
    output: &mut Output,
    mut run: impl FnMut(&Input<'_>, &mut Output) -> Result<(), Stop>,
) -> Result<(), Stop> {
    if let Err(mismatch) = match_object(policy, input) {
        output.findings.push(Finding::Mismatch(mismatch));
        return Ok(());
    } else if let Some(doubt) = doubt {
        output.findings.push(finding_in_doubt(policy, doubt, input)?);
        return Ok(());
    }
    let mut run_on = |input: &Input<'_>, output: &mut Output| {
        context.charge(WORK_PER_RUN)?;
        if !policy.needs.reads_cluster() {
            return run_if_conditions_hold(policy, input, context, output, &mut run);
        }
        let view = ClusterView::new(policy, input);
        let input = Input { cluster: Some(&view), ..*input };
        run_if_conditions_hold(policy, &input, context, output, &mut run).or_else(|stop| {
            *output = view.take_failure().unwrap_or(Err(stop))?.into();
            Ok(None)
        })
    };
    let found =
        policy.params.as_ref().map(|it| it.find(input.host.objects(), input.request.namespace));
    let mismatch = match found {
        None => run_on(input, output)?,
        Some(Ok(all)) => {
            let mut mismatch = Some(Mismatch::NoParams);
            for params in &all {
                let unmatched = if let Some(changed) = output.changed.clone() {
                    // A mutator with several parameter objects runs on its own output.
                    let review = &input.review.with_object(changed.decoded);
                    let request = review.attributes();
                    run_on(&Input { review, request, params: params.root(), ..*input }, output)?
                } else {
                    run_on(&Input { params: params.root(), ..*input }, output)?
                };
                mismatch = mismatch.and(unmatched);
            }
            mismatch
        }
        Some(Err(finding)) => {
            output.findings.push(finding);
            None
        }
    };
    output.findings.extend(mismatch.map(Finding::Mismatch));
    Ok(())
}

/// Whether [`when_applies`] has nothing to test or to add for a validator, once the policy matches.
pub(super) fn validates_whatever_matches(policy: &Policy) -> bool {
    // `match_request` leaves the objectSelector of a policy that matches by kind for later.
    let has_conditions =
        policy.matcher.kinds.is_some() || !policy.conditions.expressions().is_empty();
    let reads_more =
        policy.params.is_some() || policy.needs.namespace || policy.needs.reads_cluster();
    !has_conditions && !reads_more
}

/// The mismatch that a moment's work shows, if any. A failure must not block what no policy matches.
pub(super) fn quick_mismatch(policy: &Policy, input: &Input<'_>) -> Option<Mismatch> {
    if let Err(mismatch) = match_object(policy, input) {
        return Some(mismatch);
    }
    let conditions = &policy.conditions;
    let needs_more = policy.tests_conditions_itself
        && (conditions.read(InputName::NamespaceObject) || conditions.read(InputName::Exceptions));
    if needs_more || conditions.read(InputName::Params) {
        return None;
    }
    let evaluate = |context: &Context<'_>| conditions.evaluate(&input.for_cel(), context);
    match Context::within_polls(&Arena::default(), &Cell::new(0), evaluate) {
        Ok(ConditionsResult::False(index)) => Some(Mismatch::Condition(index)),
        _ => None,
    }
}

fn match_object(policy: &Policy, input: &Input<'_>) -> Result<(), Mismatch> {
    // A mutator that waits may still refuse a deletion.
    let only_patches = matches!(policy.mutate, Some(Evaluator::Pure(_)));
    let is_mutating = input.options.phase == Phase::Mutate;
    require(
        !(is_mutating && only_patches && input.request.object.is_null()),
        Mismatch::NothingToMutate,
    )?;
    require(policy.matcher.selects_object(&input.request), Mismatch::ObjectSelector)
}

/// Returns the mismatch if a condition is false.
fn run_if_conditions_hold(
    policy: &Policy,
    input: &Input<'_>,
    context: &Context<'_>,
    output: &mut Output,
    run: &mut impl FnMut(&Input<'_>, &mut Output) -> Result<(), Stop>,
) -> Result<Option<Mismatch>, Stop> {
    let result = match policy.tests_conditions_itself {
        true => ConditionsResult::AllTrue,
        false => policy.conditions.evaluate(&input.for_cel(), context)?,
    };
    match result {
        ConditionsResult::False(index) => return Ok(Some(Mismatch::Condition(index))),
        ConditionsResult::Failed(message) => output.findings.push(Finding::Error(message)),
        ConditionsResult::AllTrue if policy.needs.namespace && input.request.is_namespaced() => {
            let namespace = namespace_object(input)?;
            let namespace = namespace.as_deref().map_or(Json::null(), Document::root);
            run(&Input { namespace, ..*input }, output)?
        }
        ConditionsResult::AllTrue => run(input, output)?,
    }
    Ok(None)
}

fn finding_in_doubt(policy: &Policy, doubt: Doubt, input: &Input<'_>) -> Result<Finding, Stop> {
    if doubt == Doubt::OtherVersion {
        let version = input.request.resource.version;
        let cause = format!("it is written for another API version than {version}");
        return Ok(match input.options.origin {
            Origin::File => Finding::Unsupported(cause),
            _ => TransientError::Pending { cause, seconds: 1 }.into(),
        });
    } else if let Some(mismatch) = quick_mismatch(policy, input) {
        return Ok(Finding::Mismatch(mismatch));
    }
    // The host's failure is remembered, and so comes back here.
    namespace_object(input)?;
    Ok(TransientError::unavailable("cannot read the namespace").into())
}

/// The request's Namespace. Of one that nothing describes, only the name is known.
fn namespace_object(input: &Input<'_>) -> Result<Option<Arc<Document>>, Stop> {
    let name = input.request.namespace;
    let bare = || {
        let metadata = json!({"name": name, "labels": {NAME_LABEL: name}});
        Document::from_value(&json!({"metadata": metadata})).ok().map(Arc::new)
    };
    Ok(input.ask(Query::Namespace(name.to_owned()))?.or_else(bare))
}

fn require(holds: bool, otherwise: Mismatch) -> Result<(), Mismatch> {
    if holds { Ok(()) } else { Err(otherwise) }
}
