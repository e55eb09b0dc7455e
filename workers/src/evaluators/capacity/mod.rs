//! The `capacity` body: how much of a pool an object uses, and by how much a write would grow that.

mod groups;
mod growth;
mod measure;
mod reservation;
mod stored;

use std::sync::Arc;

use usher_cel::InputName;
use usher_proto::{
    capacity::{Amount, CapacitySpec},
    matching::{MatchResources, Rule},
    policy::PolicySpec,
};

pub use self::groups::{GroupCache, GroupTotals, Grouping};
use self::{measure::Measure, reservation::Planned};
use super::{Body, CompileOptions};
use crate::{
    admission::Finding,
    kubernetes::{
        Selector,
        field::{FieldError, FieldPath},
    },
    ledger::{GroupTerms, Terms},
    matching::{Counted, Matcher, check_rules},
    objects::Objects,
    policy::{
        Policy,
        evaluator::{Commit, Describe, Evaluator, Output, Reserve, Stop},
        input::Input,
    },
    runtime::{Context, TransientError, fingerprint},
};

pub(crate) const BODY: Body = Body {
    name: "capacity",
    is_given: |spec| spec.capacity.is_some(),
    accepts: &["allowExistingViolations"],
    complete: None,
    compile,
};

/// A pool, and how objects use it.
pub struct Capacity {
    pub unit: String,
    pub supply: Supply,
    /// A hash of what is counted, and how. A ledger holds only under the same.
    pub hash: String,
    pub counted: Counted,
    pub grouping: Option<Grouping>,
    /// Whether the limit is written like `1Ti`, and so amounts are too.
    is_binary: bool,
    demand: Measure,
    prechecks: Vec<Precheck>,
}

/// How large a pool is.
pub enum Supply {
    Fixed(Amount),
    Nodes(Box<NodeSupply>),
}

/// A pool that is the sum of some Nodes.
pub struct NodeSupply {
    pub selector: Selector,
    measure: Measure,
}

/// The parents of counted objects, which are tested against the pool and reserve nothing.
struct Precheck {
    matcher: Matcher,
    demand: Measure,
}

fn compile(spec: &PolicySpec, _: &CompileOptions, policy: &mut Policy) -> Result<(), FieldError> {
    let Some(capacity) = &spec.capacity else { return Ok(()) };
    let capacity = Capacity::compile(spec, capacity)?;
    let parents = capacity.prechecks.iter();
    // The policy must be sent creates, updates and the parents, whatever its own rules say.
    policy.matcher.widen_to_writes();
    let parent_rules = parents.clone().flat_map(|it| it.matcher.constraints.include.clone());
    policy.matcher.constraints.include.extend(parent_rules);
    policy.follows_subresources = true;
    policy.needs.optional.extend(parents.flat_map(|precheck| precheck.demand.queries()));
    policy.needs.namespace = capacity.grouping.as_ref().is_some_and(Grouping::reads_namespace);
    policy.needs.without_cluster =
        Some("counts capacity, which needs a cluster: without one, growth cannot be evaluated");
    policy.validate = Some(Evaluator::Commit(Arc::new(capacity)));
    Ok(())
}

impl Capacity {
    /// The evaluator of a policy, if it has this body.
    pub fn of(policy: &Policy) -> Option<&Self> {
        policy.evaluator_of_type()
    }

    /// The terms of one group. `None` if the policy has no groups.
    pub fn group_terms(&self, name: &str) -> Option<GroupTerms> {
        Some(GroupTerms {
            name: name.to_owned(),
            policy_hash: self.hash.clone(),
            limit: self.grouping.as_ref()?.limit_of(name),
            unit: self.unit.clone(),
        })
    }

    fn compile(policy: &PolicySpec, spec: &CapacitySpec) -> Result<Self, FieldError> {
        let at = FieldPath::spec().field("capacity");
        let counted = Counted::compile(policy)?;
        let grouping = Grouping::compile(spec, &at)?;
        let supply = Supply::compile(spec, &at)?;
        let prechecks = spec.prechecks.iter().enumerate().map(|(index, precheck)| {
            let at = at.field("prechecks").item(index);
            Precheck::compile(&precheck.resource_rules, &precheck.demand, &at)
        });
        let demand_at = at.field("demand");
        // Without groups, the hash is the one that the first release gives.
        let counting = (&policy.match_constraints, &policy.match_resources, &spec.demand);
        let mut limits = spec.limit.iter().chain(spec.limits.values());
        Ok(Self {
            unit: spec.unit.clone().unwrap_or_else(|| "units".into()),
            hash: match &spec.group_by {
                Some(group_by) => fingerprint(&(counting, group_by)),
                None => fingerprint(&counting),
            },
            is_binary: limits.any(|limit| limit.as_str().is_some_and(|text| text.ends_with('i'))),
            grouping,
            demand: Measure::compile_for_stored(&spec.demand, InputName::Object, &demand_at)?,
            prechecks: prechecks.collect::<Result<_, _>>()?,
            supply,
            counted,
        })
    }
}

impl Supply {
    fn compile(spec: &CapacitySpec, at: &FieldPath) -> Result<Self, FieldError> {
        match (&spec.limit, &spec.nodes) {
            (Some(limit), None) => measure::literal(limit, &at.field("limit")).map(Self::Fixed),
            (None, Some(nodes)) => {
                let at = at.field("nodes");
                let selector = Selector::compile(nodes.selector.as_ref(), &at.field("selector"))?;
                let measure = Measure::compile_for_stored(
                    &nodes.supply,
                    InputName::Node,
                    &at.field("supply"),
                )?;
                Ok(Self::Nodes(Box::new(NodeSupply { selector, measure })))
            }
            _ => Err(at.error("needs either limit or nodes")),
        }
    }
}

impl Precheck {
    fn compile(rules: &[Rule], demand: &str, at: &FieldPath) -> Result<Self, FieldError> {
        at.field("resourceRules").require(!rules.is_empty(), "needs at least one rule")?;
        check_rules(rules, &at.field("resourceRules"))?;
        let rules = MatchResources { resource_rules: rules.to_vec(), ..MatchResources::default() };
        Ok(Self {
            matcher: Matcher::compile(Some(&rules), None)?,
            demand: Measure::compile(demand, InputName::Object, &at.field("demand"))?,
        })
    }
}

impl Describe for Capacity {
    fn summarize<'a>(&self, finding: &'a Finding) -> Option<&'a str> {
        matches!(finding, Finding::RetryAfter { .. }).then_some(reservation::HELD)
    }
}

impl Commit for Capacity {
    fn plan(
        self: Arc<Self>,
        input: &Input<'_>,
        context: &Context<'_>,
        output: &mut Output,
    ) -> Result<Option<Box<dyn Reserve>>, Stop> {
        let growth = growth::of(&self, input, context)?.unwrap_or_else(|finding| {
            output.findings.push(finding);
            None
        });
        Ok(growth.map(|growth| Box::new(Planned::new(self, growth)) as _))
    }

    fn terms(&self, group: &str, _: &Objects) -> Result<Terms, TransientError> {
        Ok(self.group_terms(group).map_or_else(|| Terms::Pool(self.hash.clone()), Terms::Group))
    }

    fn judges_stored(&self) -> bool {
        false
    }
}
