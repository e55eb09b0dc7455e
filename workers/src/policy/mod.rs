//! A compiled policy, of no particular format: what it matches, what it does, and how it is enforced.

mod about;
pub(crate) mod cluster;
pub(crate) mod conditions;
mod enforcement;
pub(crate) mod evaluator;
pub(crate) mod exception;
pub(crate) mod expression;
pub(crate) mod input;
pub(crate) mod keys;
pub(crate) mod lookups;
pub(crate) mod mutation;
mod needs;
pub(crate) mod params;
pub(crate) mod resources;
mod templates;
pub(crate) mod validations;
mod warning;

use std::{any::Any, fmt, sync::Arc, time::Duration};

use usher_proto::{matching::Rule, policy::Workloads, worker::PolicyVersion};

pub use self::{
    about::{About, Wording},
    enforcement::{Effect, Enforcement},
    evaluator::FalseValidation,
    exception::{Exception, NotLifted},
    needs::Needs,
    warning::{Lint, Warning},
};
use self::{conditions::Conditions, evaluator::Evaluator, expression::Source, params::Params};
use crate::{
    admission::Phase,
    kubernetes::resources::{Resources, split_api_version},
    ledger::Terms,
    matching::{Matcher, kinds::Point, split_resource},
    objects::{
        LookupError, ObjectQuery, Objects,
        index::{IndexError, IndexSpec},
    },
    runtime::TransientError,
};

/// One policy, as a format has compiled it. It does not change afterwards.
pub struct Policy {
    pub name: String,
    /// A hash of its source. Replicas with the same name and fingerprint evaluate it alike.
    pub(crate) fingerprint: String,
    pub about: About,
    pub wording: Wording,
    pub matcher: Matcher,
    /// The namespace whose own policy it is. Its author is not trusted with any other.
    pub tenant: Option<String>,
    /// Whether it is evaluated when a write is sent.
    pub(crate) is_for_admission: bool,
    /// Whether it is evaluated on what is stored.
    pub(crate) is_for_scan: bool,
    pub(crate) conditions: Conditions,
    /// Whether its evaluator tests its conditions, with more inputs than the engine gives them.
    pub(crate) tests_conditions_itself: bool,
    /// The exceptions that its evaluator tests, which a [`Finding::Excepted`] refers to.
    ///
    /// [`Finding::Excepted`]: crate::admission::Finding::Excepted
    pub(crate) own_exceptions: Vec<Arc<Exception>>,
    pub(crate) params: Option<Params>,
    pub enforcement: Enforcement,
    /// What it does to workloads, if its author has said.
    pub(crate) workloads: Option<Workloads>,
    /// Whether its evaluator is sent the workloads themselves, and reads their templates.
    pub(crate) reads_templates_itself: bool,
    /// How long a namespaced exception may lift it. `None` if none may.
    pub(crate) max_exception_duration: Option<Duration>,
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
    pub(crate) warnings: Vec<Warning>,
    /// Its CEL expressions about the object, each variable before its uses.
    pub(crate) sources: Vec<Source>,
}

impl Policy {
    /// A policy that denies, fails closed, and has no evaluator yet.
    pub(crate) fn new(name: &str, fingerprint: String, matcher: Matcher) -> Self {
        Self {
            name: name.to_owned(),
            fingerprint,
            about: About::default(),
            wording: Wording::Usher,
            matcher,
            tenant: None,
            is_for_admission: true,
            is_for_scan: true,
            conditions: Conditions::none(),
            tests_conditions_itself: false,
            own_exceptions: Vec::new(),
            params: None,
            enforcement: Enforcement::default(),
            workloads: None,
            reads_templates_itself: false,
            max_exception_duration: None,
            needs: Needs::default(),
            mutate: None,
            validate: None,
            mutation_rules: None,
            follows_subresources: false,
            replaces: None,
            warnings: Vec::new(),
            sources: Vec::new(),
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

    /// The source of each of its validations.
    pub fn validations(&self) -> Vec<&str> {
        if let Some(Evaluator::Pure(own)) = &self.validate { own.validations() } else { Vec::new() }
    }

    /// The names of those of its validations that have one.
    pub(crate) fn validation_names(&self) -> Vec<&str> {
        if let Some(Evaluator::Pure(own)) = &self.validate {
            own.validation_names()
        } else {
            Vec::new()
        }
    }

    /// The source of its match condition at this position.
    pub fn condition(&self, index: usize) -> Option<&str> {
        Some(&self.conditions.expressions().get(index)?.source)
    }

    /// Whether what it does depends on more of the request's Namespace than its name.
    pub fn reads_namespace(&self) -> bool {
        let has_selector = match &self.matcher.kinds {
            Some(kinds) => !kinds.criteria.namespace_labels.is_empty(),
            None => self.matcher.reads_namespace_labels(),
        };
        has_selector || self.needs.namespace
    }

    /// The parameter objects that it refers to.
    pub fn params(&self) -> Option<&ObjectQuery> {
        self.params.as_ref().map(|params| &params.query)
    }

    /// The API groups of the kinds that its expressions read. `served` says what a `*` stands for.
    pub fn groups<'a>(&'a self, served: &'a Resources) -> impl Iterator<Item = &'a str> {
        let rules = self.matcher.constraints.include.iter();
        let of_rules = rules.filter(|_| self.matcher.kinds.is_none()).flat_map(|rule| {
            let has_wildcard = rule.api_groups == ["*"];
            let is_named =
                |plural: &str| rule.resources.iter().any(|it| split_resource(it).0 == plural);
            let all =
                served.endpoints.iter().take_while(move |_| has_wildcard).map(|it| &it.resource);
            let matched = all.filter(move |it| is_named(&it.plural)).map(|it| &it.group);
            rule.api_groups.iter().chain(matched).map(String::as_str)
        });
        let kinds = self.needs.lookups.iter().map(|lookup| &lookup.kind);
        let kinds = kinds.chain(self.params().map(|query| &query.kind));
        of_rules.chain(kinds.map(|kind| split_api_version(&kind.api_version).0))
    }

    /// Whether admitting a request reserves something for it.
    pub fn reserves(&self) -> bool {
        matches!(self.validate, Some(Evaluator::Commit(_)))
    }

    /// What its reservations are tested against, in this group if it has groups.
    pub fn terms(&self, group: &str, objects: &Objects) -> Result<Terms, TransientError> {
        match &self.validate {
            Some(Evaluator::Commit(evaluator)) => evaluator.terms(group, objects),
            _ => Err(TransientError::unavailable("the policy reserves nothing")),
        }
    }

    /// Whether an object that is already stored can violate it.
    pub fn judges_stored(&self) -> bool {
        match &self.validate {
            _ if !self.is_for_scan => false,
            _ if self.matcher.kinds.as_ref().is_some_and(|it| !it.is_at(Point::Scan)) => false,
            Some(Evaluator::Commit(evaluator)) => evaluator.judges_stored(),
            other => other.is_some(),
        }
    }

    pub fn allows_namespaced_exceptions(&self) -> bool {
        self.max_exception_duration.is_some()
    }

    pub fn reads_image_metadata(&self) -> bool {
        self.needs.image_metadata.is_some()
    }

    /// Whether it makes access checks.
    pub fn uses_authorizer(&self) -> bool {
        self.needs.authorizer
    }

    /// The indexes of its `lookups`, of its inventory, or of what `resource.Get` and `List` read.
    pub fn lookups(&self) -> impl Iterator<Item = &Arc<IndexSpec>> {
        self.needs.named_indexes().chain(&self.needs.inventory)
    }

    /// The indexes of the keys that stored objects hold, for a `unique` policy.
    pub fn held_keys(&self) -> impl Iterator<Item = &Arc<IndexSpec>> {
        self.needs.held_keys.iter()
    }

    pub fn indexes(&self) -> impl Iterator<Item = &Arc<IndexSpec>> {
        self.lookups().chain(self.held_keys())
    }

    /// Whether some of its indexes are still being filled for the first time.
    pub fn is_loading(&self, objects: &Objects) -> bool {
        self.index_errors(objects).any(|error| matches!(error, IndexError::Loading(_)))
    }

    /// A warning that its `keys` fail on some stored object.
    pub fn unindexed_objects(&self, objects: &Objects) -> Option<String> {
        self.indexes().find_map(|spec| objects.index(spec).ok()?.keys_failure())
    }

    /// A resource that the cluster lacks holds no keys and no inventory. A lookup of such a kind is a
    /// mistake.
    fn index_errors(&self, objects: &Objects) -> impl Iterator<Item = IndexError> {
        let error_of = |spec: &Arc<IndexSpec>| objects.index(spec).and_then(|it| it.check()).err();
        let of_others = self.held_keys().chain(&self.needs.inventory).filter_map(error_of);
        let of_others = of_others.filter(|error| !matches!(error, IndexError::NoSuchKind(_)));
        self.needs.named_indexes().filter_map(error_of).chain(of_others)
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
        self.optional_queries().chain(&self.needs.required).chain(&self.needs.on_demand)
    }

    /// Why objects that it needs do not exist or cannot be read, and what to do about that.
    pub fn missing_objects(&self, objects: &Objects) -> Option<String> {
        let unreadable = |query| objects.watched(query).err().as_ref().map(LookupError::to_string);
        let absent = |query| objects.find_one(query).err().map(|why| format!("{why}; create it"));
        (self.queries().find_map(unreadable))
            .or_else(|| self.params.as_ref()?.problem(objects))
            .or_else(|| self.needs.required.iter().find_map(absent))
            .or_else(|| self.needs.images.as_ref()?.problem(objects))
            .or_else(|| {
                let mut errors = self.index_errors(objects);
                errors.find(|it| !matches!(it, IndexError::Loading(_))).map(|it| it.to_string())
            })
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
