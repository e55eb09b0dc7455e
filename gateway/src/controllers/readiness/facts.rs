//! Whether a policy is enforced as it is written and, if not, why and what to do.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::SystemTime,
};

use usher_workers::{
    engine::{Engine, PolicySet},
    objects::{
        ObjectQuery, Objects,
        index::{IndexSpec, Source},
    },
    policy::Policy,
};

use crate::{
    cluster::{
        members::{MemberInfo, Members, StaleView},
        policies::Stored,
    },
    controllers::{
        access::AccessState,
        ledgers::{LedgerState, States},
        registration::Progress,
    },
};

pub(super) struct Facts<'a> {
    set: &'a PolicySet,
    objects: &'a Objects,
    serving: Vec<(&'a String, &'a MemberInfo)>,
    progress: &'a Progress,
    ledgers: &'a States,
    access: &'a AccessState,
    now: SystemTime,
    positions: HashMap<*const Policy, usize>,
    confirmed: HashSet<*const Policy>,
}

/// A condition's reason and message.
pub(in crate::controllers) type Unready = (&'static str, String);

pub(in crate::controllers) const PENDING: &str = "Pending";

/// The compiled version of an object, if that is its stored one.
pub(super) fn in_force<'a, T>(
    compiled: &'a Option<T>,
    error: &Option<String>,
) -> Result<&'a T, Unready> {
    match (compiled, error.as_deref()) {
        (Some(compiled), None) => Ok(compiled),
        (Some(_), Some(error)) => {
            Err(("Outdated", format!("{error}; the last version that compiled is still enforced")))
        }
        (None, error) => Err(not_enforced(error.unwrap_or_default())),
    }
}

pub(super) fn not_enforced(error: &str) -> Unready {
    ("NotEnforced", format!("{error}; the policy is not enforced"))
}

impl<'a> Facts<'a> {
    pub(super) fn new(
        engine: &'a Engine,
        members: &'a Members,
        progress: &'a Progress,
        ledgers: &'a States,
        access: &'a AccessState,
        now: SystemTime,
    ) -> Self {
        let set = engine.set().as_ref();
        let objects = engine.host().objects();
        let serving = members.live.iter().filter(|(_, record)| record.is_serving()).collect();
        let positions = set.policies().iter().map(Arc::as_ptr).zip(0..).collect();
        let confirmed =
            progress.confirmed.iter().flat_map(|set| set.0.policies()).map(Arc::as_ptr).collect();
        Self { set, objects, serving, progress, ledgers, access, now, positions, confirmed }
    }

    pub(super) fn of_stored(&self, stored: &Stored) -> Result<(), Unready> {
        let (policy, _) = in_force(&stored.enforced, &stored.error)?;
        self.of_compiled(policy)?;
        if let Some(replica) = self.replica_that(&|record| record.uncompiled.contains(&policy.name))
        {
            return Err((PENDING, format!("the replica {replica} cannot compile it; see its log")));
        }
        // A change to another policy, or a new leader, is no reason to doubt it.
        if stored.status.is_ready_at(stored.generation) {
            return Ok(());
        }
        self.is_loaded_unless(&|record| record.policies < stored.since)?;
        self.is_serving(policy)
    }

    /// Fails if some replica `lacks` the version of a policy.
    pub(super) fn is_loaded_unless(
        &self,
        lacks: &dyn Fn(&MemberInfo) -> bool,
    ) -> Result<(), Unready> {
        let Some(replica) = self.replica_that(lacks) else { return Ok(()) };
        Err((PENDING, format!("the replica {replica} has not loaded it yet")))
    }

    fn replica_that(&self, lacks: &dyn Fn(&MemberInfo) -> bool) -> Option<&String> {
        self.serving.iter().find(|(_, record)| lacks(record)).map(|(name, _)| *name)
    }

    /// Fails while a policy that every replica has loaded is still on its way to being enforced.
    pub(super) fn is_serving(&self, policy: &Arc<Policy>) -> Result<(), Unready> {
        if let Some(replica) = self.replica_that(&|record| record.loading.contains(&policy.name)) {
            return Err((
                PENDING,
                format!("the replica {replica} is still reading the objects that it needs"),
            ));
        }
        if policy.uses_authorizer() && self.access.is_none() {
            return Err((PENDING, "no access check has been answered yet".into()));
        }
        if policy.reserves() && self.ledger(policy).is_none() {
            return Err((PENDING, "its ledger is being built".into()));
        }
        if !self.confirmed.contains(&Arc::as_ptr(policy)) {
            return Err((PENDING, "its webhook is being registered".into()));
        }
        Ok(())
    }

    /// What can be wrong with a policy from any source.
    pub(super) fn of_compiled(&self, policy: &Arc<Policy>) -> Result<(), Unready> {
        let unless =
            |reason, message: Option<String>| message.map_or(Ok(()), |it| Err((reason, it)));
        // One that we have yet to load ourselves has none of its objects.
        let Some(position) = self.positions.get(&Arc::as_ptr(policy)).copied() else {
            return Ok(());
        };
        unless("Suspended", self.suspension(position))?;
        unless(
            "MissingObjects",
            policy.missing_objects(self.objects).or_else(|| self.stale_objects(policy)),
        )?;
        let refusal = self.access.clone().and_then(Result::err);
        unless("NoAuthorizer", refusal.filter(|_| policy.uses_authorizer()))?;
        unless("NotRegistered", self.set.unregistrable(position).map(String::from))?;
        unless("NotRegistered", self.progress.unregistered.get(&policy.name).cloned())?;
        unless("NotRegistered", self.progress.blocker.clone())?;
        match self.ledger(policy) {
            Some(LedgerState::Closed(cause)) => Err(("LedgerClosed", cause.clone())),
            Some(LedgerState::Open) | None => Ok(()),
        }
    }

    fn suspension(&self, position: usize) -> Option<String> {
        let exception = self.set.suspension(position, self.now)?;
        let name = &exception.name;
        let until = jiff::Timestamp::try_from(exception.expires_at).ok()?;
        Some(format!(
            "the exception {name} suspends it until {until:.0}; `kubectl delete admissionexception {name}` ends that"
        ))
    }

    fn stale_objects(&self, policy: &Policy) -> Option<String> {
        let is_read = |view: &&StaleView| {
            let covers = |query: &ObjectQuery| {
                query.kind.kind == view.kind
                    && [&query.namespace, ""].contains(&view.namespace.as_str())
            };
            let fills = |spec: &Arc<IndexSpec>| match &spec.source {
                Source::Kind(query) => covers(query),
                Source::Resource(resource) => {
                    view.kind.is_empty() && resource.name() == view.resource
                }
            };
            policy.watches().iter().any(covers) || policy.indexes().any(fills)
        };
        self.serving.iter().find_map(|(replica, record)| {
            let StaleView { kind, resource, cause, .. } = record.stale.iter().find(is_read)?;
            let kind = if kind.is_empty() { resource } else { kind };
            Some(format!("the replica {replica} has only old {kind} objects: {cause}"))
        })
    }

    fn ledger(&self, policy: &Policy) -> Option<&LedgerState> {
        let (version, state) = self.ledgers.get(&policy.name)?;
        (*version == policy.version()).then_some(state)
    }
}
