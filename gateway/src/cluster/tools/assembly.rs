//! What one tool's objects in the cluster have come to.

use std::{collections::HashMap, sync::Arc};

use usher_workers::{
    engine::PolicySource,
    evaluators::CompileOptions,
    formats::{Assembled, Settings, Strictness},
    policy::{Policy, Warning},
};

use super::{Listings, Mode, Object, Stored};
use crate::api::text;

#[derive(Default)]
pub(crate) struct Assembly {
    /// The digest of the objects that it is made from.
    pub(crate) digest: String,
    pub(crate) policies: Vec<Arc<Policy>>,
    /// For each object that is broken as it is stored, whether an earlier version of it does.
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
        // Of a namespace that has too many policies, the oldest count.
        let mut all = Vec::from_iter(listings.all());
        all.sort_by_key(|stored| text(&stored.object, "/metadata/creationTimestamp"));
        let (sources, objects): (Vec<_>, Vec<_>) = all
            .into_iter()
            .filter_map(|it| Some((&it.source, it.accepted.as_ref()?.0.as_ref())))
            .unzip();
        let settings =
            Settings { options, is_shadow: mode == Mode::Shadow, strictness: Strictness::Lenient };
        let mut this = Self { digest: listings.digest(), ..Self::default() };
        for (source, assembled) in sources.into_iter().zip(Object::assemble(&objects, settings)) {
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
            ((!runs || stored.error.is_some()) && !stored.is_unsupported).then_some(runs)
        };
        Self { broken: listings.all().filter_map(state_of).collect(), ..this }
    }

    /// `None` if the object is newer than this assembly, or has never been read.
    pub(crate) fn outcome_of(&self, stored: &Stored) -> Option<&Outcome> {
        self.outcomes.get(&stored.source)
    }
}
