//! The `capacity` body: how much of a pool an object uses, and by how much a write would grow that.

mod measure;
mod reservation;
mod stored;

use std::sync::Arc;

use usher_cel::{InputName, Inputs, json::Json};
use usher_proto::{
    capacity::{Amount, CapacitySpec},
    matching::{MatchResources, Rule},
    policy::PolicySpec,
};

use self::{measure::Measure, reservation::Growth};
use super::{Body, CompileOptions};
use crate::{
    admission::Finding,
    kubernetes::{
        Selector,
        field::{FieldError, FieldPath},
    },
    matching::{Matcher, VersionMatch, check_rules},
    policy::{
        Policy,
        evaluator::{Commit, Describe, Evaluator, Output, Reserve, Stop},
        input::Input,
    },
    runtime::{Context, fingerprint},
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
    counted: Matcher,
    demand: Measure,
    prechecks: Vec<Precheck>,
}

/// How large a pool is.
pub enum Supply {
    Fixed(Amount),
    Nodes(NodeSupply),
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

    fn compile(policy: &PolicySpec, spec: &CapacitySpec) -> Result<Self, FieldError> {
        let at = FieldPath::spec().field("capacity");
        let mut counted =
            Matcher::compile(policy.match_constraints.as_ref(), policy.match_resources.as_ref())?;
        counted.widen_to_writes();
        let has_no_wildcard = |rule: &Rule| {
            let mut names = rule.api_groups.iter().chain(&rule.api_versions).chain(&rule.resources);
            names.all(|name| !name.starts_with('*'))
        };
        FieldPath::spec().field("matchConstraints").field("resourceRules").require(
            counted.constraints.include.iter().all(has_no_wildcard),
            "must name what is counted, with no *",
        )?;
        let supply = Supply::compile(spec, &at)?;
        let prechecks = spec.prechecks.iter().enumerate().map(|(index, precheck)| {
            let at = at.field("prechecks").item(index);
            Precheck::compile(&precheck.resource_rules, &precheck.demand, &at)
        });
        let demand_at = at.field("demand");
        Ok(Self {
            unit: spec.unit.clone().unwrap_or_else(|| "units".into()),
            hash: fingerprint(&(&policy.match_constraints, &policy.match_resources, &spec.demand)),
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
            (Some(limit), None) => measure::literal(limit).map(Self::Fixed).ok_or_else(|| {
                at.field("limit").error("is not a number or a quantity of at least 0")
            }),
            (None, Some(nodes)) => {
                let at = at.field("nodes");
                let selector = Selector::compile(nodes.selector.as_ref(), &at.field("selector"))?;
                let measure = Measure::compile_for_stored(
                    &nodes.supply,
                    InputName::Node,
                    &at.field("supply"),
                )?;
                Ok(Self::Nodes(NodeSupply { selector, measure }))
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
        let request = &input.request;
        let matches = |matcher: &Matcher| matcher.fit(request, false) != VersionMatch::No;
        let is_counted = matches(&self.counted);
        let precheck = self.prechecks.iter().find(|it| !is_counted && matches(&it.matcher));
        let measure = |object: Json<'_>| match precheck {
            _ if object.is_null() || !self.counted.selects_labels_of(object) => {
                Ok(Ok(Amount::ZERO))
            }
            Some(precheck) => {
                let instancetypes = Some(input.host.objects() as _);
                precheck.demand.of(&Inputs { object, instancetypes, ..input.for_cel() }, context)
            }
            // As the leader counts it: from the object alone.
            None => self.demand.of(&Inputs { object, ..Inputs::default() }, context),
        };
        let finding = match (measure(request.object)?, measure(request.old_object)?) {
            (Ok(Amount::ZERO), _) => return Ok(None),
            // From a size that is not known, any change may be a shrink.
            (Err(error), _) | (_, Err(error)) if !is_counted => Finding::Warning(format!(
                "could not be prechecked, and what it starts is still checked: {error}"
            )),
            (Ok(new), old) => {
                let amount = new.saturating_sub(old.unwrap_or_default());
                let grows = amount != Amount::ZERO;
                return Ok(grows.then(|| Box::new(Growth::new(self, amount, is_counted)) as _));
            }
            (Err(error), Err(_)) => Finding::ExistingError(error.to_string()),
            (Err(error), Ok(_)) => Finding::Error(error.to_string()),
        };
        output.findings.push(finding);
        Ok(None)
    }
}
