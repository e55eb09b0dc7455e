//! The leader's controllers. Leadership gates these background writes, and never admission.

mod access;
mod certificates;
pub(crate) mod election;
mod exceptions;
mod ledgers;
mod library;
pub(crate) mod prefetch;
mod readiness;
pub(crate) mod registration;
mod scan;
mod term;
mod tools;
pub(crate) mod trusted_roots;

use std::{convert::Infallible, sync::Arc, time::Duration};

use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;
use usher_workers::registry::Verifier;

use self::registration::{Endpoint, Progress};
pub(crate) use self::{certificates::Lifetimes, term::Term};
use crate::{
    cluster::{Replica, changed, rollout::Rollout, tools::Tool},
    host::{access::AccessReviews, ledgers::Ledgers},
};

/// Duties wake on events. This is for what only time changes, and for trying again.
const TICK: Duration = Duration::from_millis(500);
const ROLLOUT_PAUSE: Duration = Duration::from_secs(30);

/// What the controllers work with, in any term.
pub(crate) struct Settings {
    pub(crate) ledgers: Arc<Ledgers>,
    pub(crate) access_reviews: Arc<AccessReviews>,
    pub(crate) verifier: Arc<Verifier>,
    pub(crate) endpoint: Endpoint,
    /// The ClusterRole whose deletion takes the webhook configurations with it.
    pub(crate) owner: Option<String>,
    pub(crate) webhook_timeout: Duration,
    pub(crate) lifetimes: Lifetimes,
    pub(crate) scan_interval: Duration,
    pub(crate) scan_rate: usize,
}

struct Leader {
    replica: Arc<Replica>,
    settings: Arc<Settings>,
    term: Term,
    registration: watch::Sender<Progress>,
    ledger_states: watch::Sender<ledgers::States>,
    access: watch::Sender<access::AccessState>,
    scans: watch::Sender<scan::Counts>,
    /// The rest of the scan that `scans` has counted. It is set first.
    audits: watch::Sender<scan::Audits>,
    /// By [`Tool`].
    tools: [ToolState; 2],
}

/// What the leader knows of another tool and its objects.
#[derive(Default)]
struct ToolState {
    readiness: watch::Sender<readiness::ByObject>,
    /// Whether the tool's own webhook is registered. `None` until that is known.
    is_running: watch::Sender<Option<bool>>,
}

pub(crate) async fn lead(replica: Arc<Replica>, settings: Arc<Settings>, term: Term) -> Infallible {
    let leader = Arc::new(Leader::new(replica, settings, term));
    // On tasks of their own, since scanning and linting keep a thread busy.
    let (scanning, surveying) = (leader.clone(), leader.clone());
    let scanning = AbortOnDropHandle::new(tokio::spawn(async move { scan::run(&scanning).await }));
    let surveying =
        AbortOnDropHandle::new(tokio::spawn(async move { readiness::run(&surveying).await }));
    tokio::select! {
        Err(crash) = scanning => std::panic::resume_unwind(Box::new(crash)),
        Err(crash) = surveying => std::panic::resume_unwind(Box::new(crash)),
        never = certificates::run(&leader) => never,
        never = registration::run(&leader) => never,
        never = ledgers::run(&leader) => never,
        never = exceptions::run(&leader) => never,
        never = tools::run(&leader, Tool::Gatekeeper) => never,
        never = tools::run(&leader, Tool::Kyverno) => never,
        never = library::run(&leader) => never,
        never = trusted_roots::run(&leader) => never,
        never = access::run(&leader) => never,
        never = prefetch::run(&leader.replica.policy_store, &leader.settings.verifier, Some(&leader.replica)) => never,
        never = leader.sweep_leases() => never,
        never = leader.watch_rollout() => never,
    }
}

/// A developer's instance has no rivals, and no other controller.
pub(crate) async fn register_alone(replica: Arc<Replica>, settings: Arc<Settings>) -> Infallible {
    replica.membership.change(|record| record.report = Some(Default::default()));
    let term = Term::unopposed(replica.api.clone());
    registration::run(&Leader::new(replica, settings, term)).await
}

impl Leader {
    fn new(replica: Arc<Replica>, settings: Arc<Settings>, term: Term) -> Self {
        Self {
            replica,
            settings,
            term,
            registration: watch::Sender::default(),
            ledger_states: watch::Sender::default(),
            access: watch::Sender::default(),
            scans: watch::Sender::default(),
            audits: watch::Sender::default(),
            tools: Default::default(),
        }
    }

    fn tool(&self, tool: Tool) -> &ToolState {
        &self.tools[tool as usize]
    }

    /// Sets or clears a controller's problem. `usher status` shows it, and it is logged when it
    /// changes.
    fn report(&self, controller: &str, problem: Option<String>) {
        self.replica.membership.change(|record| {
            let Some(report) = &mut record.report else { return };
            match problem {
                Some(problem) if report.problems.get(controller) == Some(&problem) => {}
                Some(problem) => {
                    tracing::warn!(duty = controller, problem, "needs attention");
                    report.problems.insert(controller.to_owned(), problem);
                }
                None => _ = report.problems.remove(controller),
            }
        });
    }

    /// An upgrade that is stuck leaves the old replicas serving, so nothing else would show it.
    async fn watch_rollout(&self) -> Infallible {
        let Replica { api, installation, metrics, .. } = &*self.replica;
        loop {
            match Rollout::read(api, installation).await {
                Ok(rollout) => metrics
                    .rollout_problems
                    .with_label_values(&[""; 0])
                    .set(rollout.problems().len() as f64),
                Err(_) => metrics.rollout_problems.reset(),
            }
            tokio::time::sleep(ROLLOUT_PAUSE).await;
        }
    }

    async fn sweep_leases(&self) -> Infallible {
        let mut members = self.replica.membership.members.subscribe();
        loop {
            let abandoned = members.borrow_and_update().abandoned.clone();
            for lease in abandoned {
                _ = self.term.delete(&self.replica.installation.leases(), &lease).await;
            }
            changed(&mut members).await;
        }
    }
}
