//! Gatekeeper's and Kyverno's objects in the cluster: each is read by itself, so that a broken one
//! harms no other, and then all of a tool's are assembled.

mod assembly;
mod object;
mod resources; // Where a tool's objects are.
mod stored;
mod watches;

use std::{convert::Infallible, sync::Arc};

use serde::{Deserialize, Serialize};
use tokio::{
    sync::watch,
    time::{Instant, sleep},
};
use usher_workers::evaluators::CompileOptions;

pub(crate) use self::{
    assembly::Assembly,
    object::{Object, Reader, Tool},
    resources::{find_policy, target_of},
    stored::{ACCEPTED_SPEC, Stored, keeps_kind},
    watches::Listings,
};
use super::changed;
use crate::api::Api;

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

/// One tool's objects, as a replica follows them.
pub(crate) struct Follower {
    pub(crate) reader: Reader,
    pub(crate) mode: Mode,
    pub(crate) listings: watch::Sender<Listings>,
    /// What the objects have come to. `None` until they have been read.
    pub(crate) assembly: watch::Sender<Option<Arc<Assembly>>>,
}

impl Follower {
    pub(crate) fn new(reader: Reader, mode: Mode) -> Self {
        let assembly = watch::Sender::new((mode == Mode::Off).then(Arc::default));
        Self { listings: watch::Sender::new(Listings::new(&reader)), reader, mode, assembly }
    }

    pub(super) async fn follow(&self, api: &Api, options: &CompileOptions) -> Infallible {
        if self.mode == Mode::Off {
            return std::future::pending().await;
        }
        tokio::select! {
            never = watches::follow(api, &self.listings) => never,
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
