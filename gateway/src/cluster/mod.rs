//! What every replica does with the cluster. None of it waits for a leader.

mod contact;
pub(crate) mod events;
pub(crate) mod exceptions;
pub(crate) mod informers;
pub(crate) mod installation;
mod loading;
pub(crate) mod members;
pub(crate) mod namespaces;
pub(crate) mod policies;
pub(crate) mod published;
pub(crate) mod rollout;
pub(crate) mod secret;
mod serving;
pub(crate) mod tools;

use std::{convert::Infallible, sync::Arc};

use anyhow::Result;
use parking_lot::Mutex;
use tokio::{sync::watch, time::Instant};
use usher_proto::crd;

pub(crate) use self::installation::Installation;
use self::{
    members::Membership,
    namespaces::Namespaces,
    policies::Policies,
    published::Published,
    secret::Certificates,
    tools::{Follower, Tool},
};
use crate::{
    api::{Api, reflector::View},
    store::PolicyStore,
    telemetry::Metrics,
    tls::Tls,
};

/// This replica's view of the cluster.
pub(crate) struct Replica {
    pub(crate) api: Api,
    pub(crate) installation: Installation,
    pub(crate) membership: Arc<Membership>,
    pub(crate) namespaces: Arc<Namespaces>,
    pub(crate) published: Arc<Published>,
    pub(crate) policies: watch::Sender<Policies>,
    pub(crate) exceptions: watch::Sender<View<exceptions::Stored>>,
    pub(crate) namespaced_exceptions: watch::Sender<View<exceptions::Stored>>,
    /// By [`Tool`].
    pub(crate) tools: [Follower; 2],
    /// The Secret as it last was when whole.
    pub(crate) certificates: watch::Sender<Option<Certificates>>,
    /// The serving certificate is the user's, and the Secret's is only for peers.
    pub(crate) own_certificate: bool,
    /// Since when its Lease and its essential watches have all been on time.
    pub(crate) in_touch_since: Mutex<Option<Instant>>,
    pub(crate) policy_store: Arc<PolicyStore>,
    pub(crate) tls: Arc<Tls>,
    pub(crate) peer_tls: Arc<Tls>,
    pub(crate) metrics: Arc<Metrics>,
}

impl Replica {
    pub(crate) async fn run(&self) -> Infallible {
        tokio::select! {
            never = self.namespaces.follow() => never,
            never = self.published.follow(&self.policy_store) => never,
            never = self.keep_serving_certificate() => never,
        }
    }

    /// Builds a new engine after each change. It is a task of its own, since a large set takes a
    /// while.
    pub(crate) async fn load_policies(&self) -> Infallible {
        loading::run(self).await
    }

    /// Watches and compiles the policies. It is a task of its own, since compiling may take
    /// seconds.
    pub(crate) async fn follow_policies(&self) -> Infallible {
        policies::follow(&self.api, &self.policy_store.compile_options, &self.policies).await
    }

    /// Watches and compiles the exceptions, in a task of its own for the same reason.
    pub(crate) async fn follow_exceptions(&self) -> Infallible {
        tokio::select! {
            never = exceptions::follow(&self.api, &crd::EXCEPTION, &self.exceptions) => never,
            never = exceptions::follow(&self.api, &crd::NAMESPACED_EXCEPTION, &self.namespaced_exceptions) => never,
        }
    }

    pub(crate) fn tool(&self, tool: Tool) -> &Follower {
        &self.tools[tool as usize]
    }

    /// Watches and compiles another tool's objects, if its mode asks for that.
    pub(crate) async fn follow_tool(&self, tool: Tool) -> Infallible {
        self.tool(tool).follow(&self.api, &self.policy_store.compile_options).await
    }

    pub(crate) async fn take_part(&self) -> Infallible {
        tokio::select! {
            never = secret::follow(self) => never,
            never = self.membership.announce(&self.api) => never,
            never = self.membership.follow(&self.api) => never,
        }
    }

    /// Runs in place of the policy and peer tasks in a developer's instance, which has neither.
    pub(crate) async fn stand_alone(&self) -> Infallible {
        self.policies.send_modify(|policies| policies.version = 1);
        self.exceptions.send_replace(Some(Default::default()));
        self.namespaced_exceptions.send_replace(Some(Default::default()));
        let mut own = self.membership.own.subscribe();
        loop {
            let record = own.borrow_and_update().clone();
            self.membership.members.send_modify(|members| {
                members.live = [(self.membership.id.clone(), record)].into()
            });
            changed(&mut own).await;
        }
    }

    fn adopt(&self, certificates: Certificates) -> Result<()> {
        if !self.own_certificate {
            self.tls.offer(certificates.leaf.clone(), certificates.trusted.clone())?;
        }
        self.peer_tls.change(|material| {
            material.client_authority = Some(certificates.trusted.clone());
            material.identity = certificates.leaf.clone().or(material.identity.take());
        })?;
        self.metrics.set_expiry("ca", &certificates.signer);
        self.membership.change(|record| record.certificates = certificates.fingerprint());
        self.certificates.send_replace(Some(certificates));
        Ok(())
    }
}

/// Waits for a change. Never returns if the sender has gone, so that a loop around it cannot spin.
pub(crate) async fn changed<T>(receiver: &mut watch::Receiver<T>) {
    if receiver.changed().await.is_err() {
        std::future::pending::<()>().await;
    }
}
