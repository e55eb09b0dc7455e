//! A compiled policy, of no particular format: what it matches, what it does, and how it is enforced.

pub(crate) mod conditions;
mod enforcement;
pub(crate) mod evaluator;
mod exception;
pub(crate) mod expression;
pub(crate) mod input;
mod needs;
pub(crate) mod params;

use std::{any::Any, fmt};

use usher_proto::{matching::Rule, worker::PolicyVersion};

use self::{conditions::Conditions, evaluator::Evaluator, params::Params};
pub use self::{
    enforcement::{Effect, Enforcement},
    exception::Exception,
    needs::Needs,
};
use crate::{
    admission::Phase,
    matching::Matcher,
    objects::{LookupError, ObjectQuery, Objects},
};

/// One policy, as a format has compiled it. It does not change afterwards.
pub struct Policy {
    pub name: String,
    /// A hash of its source. Replicas with the same name and fingerprint evaluate it alike.
    pub(crate) fingerprint: String,
    pub matcher: Matcher,
    pub(crate) conditions: Conditions,
    pub(crate) params: Option<Params>,
    pub enforcement: Enforcement,
    pub(crate) needs: Needs,
    pub(crate) mutate: Option<Evaluator>,
    pub(crate) validate: Option<Evaluator>,
    /// The requests that its mutator can change, if those are fewer than it matches.
    pub(crate) mutation_rules: Option<Vec<Rule>>,
    /// Whether it follows a Pod into subresources that its author has not named. Its exceptions
    /// then do too.
    pub(crate) follows_subresources: bool,
    /// The name of the built-in policy that it takes the place of.
    pub(crate) replaces: Option<String>,
    /// What is valid in it, yet often not what its author meant.
    pub warnings: Vec<String>,
}

impl Policy {
    /// A policy that denies, fails closed, and has no evaluator yet.
    pub(crate) fn new(name: &str, fingerprint: String, matcher: Matcher) -> Self {
        Self {
            name: name.to_owned(),
            fingerprint,
            matcher,
            conditions: Conditions::none(),
            params: None,
            enforcement: Enforcement::default(),
            needs: Needs::default(),
            mutate: None,
            validate: None,
            mutation_rules: None,
            follows_subresources: false,
            replaces: None,
            warnings: Vec::new(),
        }
    }

    pub fn version(&self) -> PolicyVersion {
        PolicyVersion { name: self.name.clone(), fingerprint: self.fingerprint.clone() }
    }

    pub(crate) fn evaluator(&self, phase: Phase) -> Option<&Evaluator> {
        match phase {
            Phase::Validate => self.validate.as_ref(),
            Phase::Mutate => self.mutate.as_ref(),
        }
    }

    pub(crate) fn set_evaluator(&mut self, phase: Phase, evaluator: Evaluator) {
        match phase {
            Phase::Validate => self.validate = Some(evaluator),
            Phase::Mutate => self.mutate = Some(evaluator),
        }
    }

    /// The policy's evaluator of the type `T`, for the controller that works for such evaluators.
    pub fn evaluator_of_type<T: Any>(&self) -> Option<&T> {
        self.evaluators().find_map(|evaluator| (evaluator.describe() as &dyn Any).downcast_ref())
    }

    pub fn runs_in(&self, phase: Phase) -> bool {
        self.evaluator(phase).is_some()
    }

    /// Whether admitting a request reserves something for it.
    pub fn reserves(&self) -> bool {
        matches!(self.validate, Some(Evaluator::Commit(_)))
    }

    /// How many of its endpoints are being passed over, if it has endpoints.
    pub fn open_circuits(&self) -> Option<usize> {
        self.evaluators().find_map(|evaluator| evaluator.describe().open_circuits())
    }

    /// The objects to watch for it in a cluster.
    pub fn watches(&self) -> Vec<ObjectQuery> {
        // Without a namespace, a watch for one of Usher's own Secrets would find any tenant's.
        let required = self.needs.required.iter().filter(|query| !query.namespace.is_empty());
        self.optional_queries().chain(required).cloned().collect()
    }

    /// All the objects that it looks up.
    pub(crate) fn queries(&self) -> impl Iterator<Item = &ObjectQuery> {
        self.optional_queries().chain(&self.needs.required)
    }

    /// Why objects that it needs do not exist or cannot be read, and what to do about that.
    pub fn missing_objects(&self, objects: &Objects) -> Option<String> {
        let unreadable = |query| objects.watched(query).err().as_ref().map(LookupError::to_string);
        let absent = |query| objects.find_one(query).err().map(|why| format!("{why}; create it"));
        (self.queries().find_map(unreadable))
            .or_else(|| self.params.as_ref()?.problem(objects))
            .or_else(|| self.needs.required.iter().find_map(absent))
    }

    fn optional_queries(&self) -> impl Iterator<Item = &ObjectQuery> {
        self.params.iter().map(|params| &params.query).chain(&self.needs.optional)
    }

    fn evaluators(&self) -> impl Iterator<Item = &Evaluator> {
        self.validate.iter().chain(&self.mutate)
    }
}

impl fmt::Debug for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Policy").field(&self.name).finish()
    }
}
