//! The `capacity` body: how much an object holds, and by how much a write would grow that.

mod measure;

use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio::time::Instant;
use usher_cel::{
    InputName, Inputs,
    json::{Document, Json},
};
use usher_proto::{
    capacity::{Amount, CapacitySpec, Reservation},
    matching::{MatchResources, Operation, Rule},
    policy::PolicySpec,
};

use self::measure::{CachedInstancetypes, Measure};
use crate::{
    admission::{Finding, TransientError},
    kubernetes::{
        Selector,
        field::{FieldError, FieldPath},
    },
    ledger::ReserveResult,
    matching::{Matcher, VersionMatch, split_resource},
    objects::ObjectQuery,
    policy::{
        Input,
        expression::{Context, Interrupted},
    },
    runtime::fingerprint,
};

/// The ledgers, which are in the cluster.
pub trait Ledgers: Send + Sync {
    /// By this replica's view of the ledger, with no write.
    fn preview(&self, claim: &Claim) -> ReserveResult;
    fn reserve<'a>(
        &'a self,
        claim: &'a Claim,
        deadline: Instant,
    ) -> BoxFuture<'a, Result<ReserveResult, TransientError>>;
    /// In the background. If it fails, the reservation expires.
    fn withdraw(self: Arc<Self>, claim: Claim);
    /// How long a client should wait, so that its ten tries outlast a reservation.
    fn retry_after_seconds(&self) -> u32;
}

#[derive(Clone, Debug)]
pub struct Claim {
    pub policy: String,
    pub policy_hash: String,
    pub reservation: Reservation,
}

pub struct Capacity {
    pub unit: String,
    pub supply: Supply,
    /// Of what is counted, and how.
    pub hash: String,
    counted: Matcher,
    demand: Measure,
    prechecks: Vec<(Matcher, Measure)>,
}

pub enum Supply {
    Fixed(Amount),
    Nodes(NodeSupply),
}

pub struct NodeSupply {
    pub selector: Selector,
    measure: Measure,
}

/// What a write would add.
pub(crate) struct Growth {
    pub(crate) amount: Amount,
    /// False for a parent, which is only tested.
    pub(crate) counted: bool,
}

impl Capacity {
    pub(crate) fn compile(policy: &PolicySpec, spec: &CapacitySpec) -> Result<Self, FieldError> {
        let at = FieldPath::spec().field("capacity");
        let counted =
            Matcher::compile(policy.match_constraints.as_ref(), policy.match_resources.as_ref())?
                .on_writes();
        let named = |rule: &Rule| {
            [&rule.api_groups, &rule.api_versions, &rule.resources]
                .into_iter()
                .flatten()
                .all(|name| !name.starts_with('*'))
        };
        let rules = FieldPath::spec().field("matchConstraints").field("resourceRules");
        rules.require(
            !counted.constraints.include.is_empty()
                && counted.constraints.include.iter().all(named),
            "must name what is counted, with no *",
        )?;
        let supply = match (&spec.limit, &spec.nodes) {
            (Some(limit), None) => Supply::Fixed(measure::literal(limit).ok_or_else(|| {
                at.field("limit").error("is not a number or a quantity of at least 0")
            })?),
            (None, Some(nodes)) => Supply::Nodes(NodeSupply {
                selector: Selector::compile(
                    nodes.selector.as_ref(),
                    &at.field("nodes").field("selector"),
                )?,
                measure: Measure::compile_for_stored(
                    &nodes.supply,
                    InputName::Node,
                    &at.field("nodes").field("supply"),
                )?,
            }),
            _ => return Err(at.error("needs either limit or nodes")),
        };
        let prechecks = spec.prechecks.iter().enumerate().map(|(index, precheck)| {
            let at = at.field("prechecks").item(index);
            at.field("resourceRules")
                .require(!precheck.resource_rules.is_empty(), "needs at least one rule")?;
            crate::matching::check_rules(&precheck.resource_rules, &at.field("resourceRules"))?;
            let rules = MatchResources {
                resource_rules: precheck.resource_rules.clone(),
                ..MatchResources::default()
            };
            Ok((
                Matcher::compile(Some(&rules), None)?,
                Measure::compile(&precheck.demand, InputName::Object, &at.field("demand"))?,
            ))
        });
        Ok(Self {
            unit: spec.unit.clone().unwrap_or_else(|| "units".into()),
            hash: fingerprint(&(&policy.match_constraints, &policy.match_resources, &spec.demand)),
            demand: Measure::compile_for_stored(
                &spec.demand,
                InputName::Object,
                &at.field("demand"),
            )?,
            prechecks: prechecks.collect::<Result<_, _>>()?,
            supply,
            counted,
        })
    }

    /// Everything that the policy must be sent: creates, updates, and the parents.
    pub(crate) fn rules(&self) -> Vec<Rule> {
        let matchers =
            [&self.counted].into_iter().chain(self.prechecks.iter().map(|(matcher, _)| matcher));
        matchers.flat_map(|matcher| matcher.constraints.include.clone()).collect()
    }

    pub(crate) fn queries(&self) -> impl Iterator<Item = ObjectQuery> {
        self.prechecks.iter().flat_map(|(_, measure)| measure.queries())
    }

    /// Each counted resource once: its group, its first version, and its plural.
    pub fn resources(&self) -> Vec<[&str; 3]> {
        let mut found: Vec<[&str; 3]> = Vec::new();
        for rule in &self.counted.constraints.include {
            for (group, pattern) in rule
                .api_groups
                .iter()
                .flat_map(|group| rule.resources.iter().map(move |pattern| (group, pattern)))
            {
                let plural = split_resource(pattern).0;
                if !found
                    .iter()
                    .any(|[known_group, _, known]| known_group == group && *known == plural)
                {
                    found.extend(rule.api_versions.first().map(|version| [group, version, plural]));
                }
            }
        }
        found
    }

    /// Every version that the rules name a counted resource in.
    pub fn versions<'a>(&'a self, [group, _, plural]: [&'a str; 3]) -> Vec<[&'a str; 3]> {
        let naming = |rule: &&Rule| {
            rule.api_groups.iter().any(|named| named == group)
                && rule.resources.iter().any(|named| split_resource(named).0 == plural)
        };
        self.counted
            .constraints
            .include
            .iter()
            .filter(naming)
            .flat_map(|rule| &rule.api_versions)
            .map(|version| [group, version, plural])
            .collect()
    }

    /// What a stored object holds. `None` if `demand` fails on it.
    pub fn holding(&self, [group, version, name]: [&str; 3], object: &Document) -> Option<Amount> {
        let metadata = object.root().at(&["metadata"]);
        let resource = crate::admission::review::Resource { group, version, name, subresource: "" };
        let [namespace, name] =
            ["namespace", "name"].map(|key| metadata.at(&[key]).as_str().unwrap_or_default());
        let request = crate::admission::Attributes {
            operation: Operation::Create,
            resource,
            original: resource,
            namespace,
            name,
            object: object.root(),
            old_object: Json::null(),
            whole: Json::null(),
        };
        let counts = self.counted.fit(&request, false) != VersionMatch::No
            && self.counted.selects_object(&request);
        if counts { self.demand.of_stored(object) } else { Some(Amount::ZERO) }
    }

    /// A namespace that is not known yet is counted, to be safe.
    pub fn counts_namespace(&self, namespace: Option<&Document>) -> bool {
        namespace.is_none_or(|namespace| self.counted.namespaces.matches_object(namespace.root()))
    }

    /// `None` if nothing grows.
    pub(crate) fn growth(
        &self,
        input: &Input<'_>,
        context: Context<'_>,
    ) -> Result<Result<Option<Growth>, Finding>, Interrupted> {
        let request = &input.request;
        let known = CachedInstancetypes(input.sources);
        let counted = self.counted.fit(request, false) != VersionMatch::No;
        let precheck = self
            .prechecks
            .iter()
            .find(|(matcher, _)| !counted && matcher.fit(request, false) != VersionMatch::No);
        let measure = |object: Json<'_>| match precheck {
            _ if object.is_null() || !self.counted.selects_labels_of(object) => {
                Ok(Ok(Amount::ZERO))
            }
            Some((_, measure)) => {
                measure.of(&Inputs { object, instancetypes: Some(&known), ..input.inputs }, context)
            }
            // As the leader counts it: from the object alone.
            None => self.demand.of(&Inputs { object, ..Inputs::default() }, context),
        };
        Ok(match (measure(request.object)?, measure(request.old_object)?) {
            (Ok(Amount::ZERO), _) => Ok(None),
            // From a size that is not known, any change may be a shrink.
            (Err(error), _) | (_, Err(error)) if !counted => Err(Finding::Warning(format!(
                "could not be prechecked, and what it starts is still checked: {error}"
            ))),
            (Ok(new), old) => Ok(Some(new.saturating_sub(old.unwrap_or_default()))
                .filter(|amount| *amount != Amount::ZERO)
                .map(|amount| Growth { amount, counted })),
            (Err(error), Err(_)) => Err(Finding::ExistingError(error)),
            (Err(error), Ok(_)) => Err(Finding::Error(error)),
        })
    }

    /// What a decision means for the request. `None` if it passes.
    pub(crate) fn finding(
        &self,
        decision: ReserveResult,
        asked: Amount,
        seconds: u32,
    ) -> Option<Finding> {
        let figures = |crate::ledger::LedgerTotals { used, reserved, capacity, no_nodes }| {
            let cause = match &self.supply {
                Supply::Nodes(NodeSupply { selector, .. }) if no_nodes => {
                    format!(" (no Node matches {:?})", selector.to_string())
                }
                _ => String::new(),
            };
            format!(
                "asked for {asked} {}; {used} in use, {reserved} reserved, capacity {capacity}{cause}",
                self.unit
            )
        };
        let later = |cause: &str| {
            Finding::TransientError(TransientError::Pending { cause: cause.to_owned(), seconds })
        };
        match decision {
            ReserveResult::Granted => None,
            ReserveResult::Full(full) => Some(Finding::Violation {
                code: 403,
                message: figures(full),
                why: "there is not enough capacity".into(),
            }),
            ReserveResult::Held(held) => Some(Finding::RetryAfter {
                message: format!("the room is held by writes in flight: {}", figures(held)),
                seconds,
            }),
            ReserveResult::Unbuilt => Some(later("its ledger is not built yet")),
            ReserveResult::Recovering => Some(later("its ledger is being rebuilt")),
        }
    }
}

impl NodeSupply {
    /// `None` if `supply` fails on it.
    pub fn of(&self, node: &Document) -> Option<Amount> {
        self.measure.of_stored(node)
    }
}

pub fn resource_name(group: &str, plural: &str) -> String {
    if group.is_empty() { plural.to_owned() } else { format!("{plural}.{group}") }
}
