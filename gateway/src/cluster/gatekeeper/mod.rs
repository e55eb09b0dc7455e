//! Gatekeeper's objects in the cluster: each is read by itself, so that a broken one harms no other,
//! and then all are assembled.

mod assembly;
mod stored;
mod watches;

use std::{convert::Infallible, sync::Arc};

use serde::{Deserialize, Serialize};
use tokio::{
    sync::watch,
    time::{Instant, sleep},
};
use usher_workers::{
    evaluators::CompileOptions,
    formats::gatekeeper::{CONSTRAINTS_GROUP, Kind},
};

pub(crate) use self::{
    assembly::Assembly,
    stored::{ACCEPTED_SPEC, Stored, keeps_kind},
    watches::Listings,
};
use super::changed;
use crate::api::{Api, Target};

/// How many times as long as assembling took, the next change waits. Statuses change in bursts.
const REST_PER_PASS: u32 = 4;

/// What Usher does with another tool's objects in the cluster.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Mode {
    /// They are not read
    #[default]
    Off,
    /// They run as Audit: nothing is refused or changed, and nothing of theirs is written
    Shadow,
    /// They are enforced, and Usher writes their status
    Enforce,
}

pub(crate) struct Gatekeeper {
    pub(crate) mode: Mode,
    /// Where the Config is.
    pub(crate) namespace: String,
    pub(crate) listings: watch::Sender<Listings>,
    /// What the objects have come to. `None` until they have been read.
    pub(crate) assembly: watch::Sender<Option<Arc<Assembly>>>,
}

impl Gatekeeper {
    pub(crate) fn new(mode: Mode, namespace: String) -> Self {
        let assembly = watch::Sender::new((mode == Mode::Off).then(Arc::default));
        Self { mode, namespace, listings: watch::Sender::default(), assembly }
    }

    pub(super) async fn follow(&self, api: &Api, options: &CompileOptions) -> Infallible {
        if self.mode == Mode::Off {
            return std::future::pending().await;
        }
        tokio::select! {
            never = watches::follow(api, &self.namespace, &self.listings) => never,
            never = self.keep_assembled(options) => never,
        }
    }

    async fn keep_assembled(&self, options: &CompileOptions) -> Infallible {
        let mut listings = self.listings.subscribe();
        loop {
            let began = Instant::now();
            let current = listings.borrow_and_update().clone();
            let earlier = self.assembly.borrow().clone();
            // A replica that is to enforce must not serve without some of the objects. Once something
            // is in force, a new template's constraints need not be waited for.
            let may_start =
                if self.mode == Mode::Shadow { current.are_answered() } else { current.are_read() };
            if (earlier.is_some() || may_start)
                && earlier.as_ref().is_none_or(|it| it.digest != current.digest())
            {
                let assemble = || Assembly::new(&current, self.mode, options, earlier.as_deref());
                self.assembly.send_replace(Some(tokio::task::block_in_place(assemble).into()));
            }
            sleep(REST_PER_PASS * began.elapsed()).await;
            changed(&mut listings).await;
        }
    }
}

pub(crate) fn target_of(kind: &Kind) -> Target {
    Target::new(&kind.api_version(), kind.plural)
}

/// Where the constraints of the template with this name are.
pub(crate) fn constraints_of(template: &str) -> Target {
    Target::new(&format!("{CONSTRAINTS_GROUP}/v1beta1"), template)
}

/// The path of the constraint or the mutator that a policy's `Kind/name` stands for.
pub(crate) fn path_of_policy(policy: &str) -> Option<String> {
    let (kind, name) = policy.split_once('/')?;
    let mutator = Kind::ALL.into_iter().find(|it| it.is_mutator() && it.name == kind);
    Some(mutator.map_or_else(|| constraints_of(&kind.to_lowercase()), target_of).path_of(name))
}
