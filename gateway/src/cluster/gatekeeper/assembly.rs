//! What the cluster's Gatekeeper objects have come to.

use std::{collections::HashMap, sync::Arc};

use usher_workers::{
    engine::PolicySource,
    evaluators::CompileOptions,
    formats::gatekeeper::{Assembled, Settings, Strictness, assemble},
    policy::{Policy, Warning},
};

use super::{Listings, Mode, Stored};

#[derive(Default)]
pub(crate) struct Assembly {
    /// The digest of the objects that it is made from.
    pub(crate) digest: String,
    pub(crate) policies: Vec<Arc<Policy>>,
    /// For each object that does not run as it is stored, whether an earlier version of it does.
    pub(crate) broken: Vec<bool>,
    /// The outcome of each object that has been read, by its `source`.
    outcomes: HashMap<String, Outcome>,
}

/// What one object has come to, beside the others.
#[derive(Default)]
pub(crate) struct Outcome {
    pub(crate) policies: Vec<Arc<Policy>>,
    pub(crate) warnings: Vec<Warning>,
    /// Why it does not run, though it has been read.
    pub(crate) error: Option<String>,
}

impl Assembly {
    /// Those of the `earlier` policies that have not changed are kept.
    pub(crate) fn new(
        listings: &Listings,
        mode: Mode,
        options: &CompileOptions,
        earlier: Option<&Self>,
    ) -> Self {
        let (sources, objects): (Vec<_>, Vec<_>) = listings
            .all()
            .filter_map(|it| Some((&it.source, it.accepted.as_ref()?.0.as_ref())))
            .unzip();
        let settings =
            Settings { options, is_shadow: mode == Mode::Shadow, strictness: Strictness::Lenient };
        let mut this = Self { digest: listings.digest(), ..Self::default() };
        for (source, assembled) in sources.into_iter().zip(assemble(&objects, settings)) {
            let Assembled { policies, warnings, error, .. } = assembled;
            let mut own = PolicySource::from(Vec::from_iter(policies.into_iter().map(Arc::new)));
            own.keep_unchanged(
                earlier.and_then(|it| it.outcomes.get(source)).map_or(&[], |it| &it.policies),
            );
            this.policies.extend_from_slice(&own.policies);
            let outcome =
                Outcome { policies: own.policies, warnings, error: error.map(|it| it.to_string()) };
            this.outcomes.insert(source.clone(), outcome);
        }
        let state_of = |stored: &Arc<Stored>| {
            let runs = this.outcome_of(stored).is_some_and(|outcome| outcome.error.is_none());
            (!runs || stored.error.is_some()).then_some(runs)
        };
        Self { broken: listings.all().filter_map(state_of).collect(), ..this }
    }

    /// `None` if the object is newer than this assembly, or has never been read.
    pub(crate) fn outcome_of(&self, stored: &Stored) -> Option<&Outcome> {
        self.outcomes.get(&stored.source)
    }
}
