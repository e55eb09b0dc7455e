//! Which worker gets a piece of work, and who is next if that one fails.

use std::{
    cmp::Reverse,
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use arc_swap::ArcSwap;
use futures_util::future::join_all;
use tokio::time::Instant;
use tonic::{Code, Request, Response, Status};
use usher_proto::worker::Contact;
use usher_workers::runtime::{TransientError, hedge::first_success};

use super::{
    peer::{Client, Dialler, Peer},
    ring::score,
};
use crate::{
    cluster::{
        changed,
        members::{MemberInfo, Membership, Role},
    },
    telemetry::Metrics,
};

const MAX_ATTEMPTS: usize = 4;
/// The time kept back from a worker, so that its "not now" arrives before the caller's deadline.
const RETURN_TRIP: Duration = Duration::from_millis(25);

pub(crate) struct Router {
    membership: Arc<Membership>,
    metrics: Arc<Metrics>,
    role: Role,
    dialler: Arc<Dialler>,
    peers: ArcSwap<Vec<Arc<Peer>>>,
    /// The last worker was stopped on purpose, as in an upgrade to one Deployment.
    no_workers_left: AtomicBool,
}

pub(crate) struct Route<'a> {
    /// The key whose owner gets the call. Without one, the least busy worker does.
    pub(crate) key: Option<&'a str>,
    pub(crate) deadline: Instant,
    /// Whether it may go to a second worker when the first may have begun it.
    pub(crate) repeatable: bool,
    /// Whether it may also go to a second worker when the first is alive, and only slow.
    pub(crate) hedged: bool,
}

enum Miss {
    LacksPolicy,
    Full,
    NotSent,
    Lost,
    /// The work itself ended so, and would elsewhere too.
    Final(TransientError),
}

impl Router {
    pub(crate) fn new(
        membership: Arc<Membership>,
        role: Role,
        dialler: Dialler,
        metrics: Arc<Metrics>,
    ) -> Self {
        Self {
            membership,
            metrics,
            role,
            dialler: Arc::new(dialler),
            peers: ArcSwap::default(),
            no_workers_left: AtomicBool::new(false),
        }
    }

    pub(crate) async fn follow_members(&self) -> Infallible {
        let mut members = self.membership.members.subscribe();
        loop {
            let known = self.peers.load_full();
            let live = members.borrow_and_update().live.clone();
            if live.values().any(MemberInfo::takes_work) {
                self.no_workers_left.store(false, Relaxed);
            } else if live.values().any(|record| record.draining && !record.peer.is_empty()) {
                self.no_workers_left.store(true, Relaxed);
            }
            let workers = live
                .into_iter()
                .filter(|(id, record)| *id != self.membership.id && record.takes_work());
            let peers = workers.map(|(id, record)| {
                let known =
                    known.iter().find(|peer| peer.id == id && peer.address == record.peer).cloned();
                known.unwrap_or_else(|| Arc::new(Peer::new(id, record.peer, self.dialler.clone())))
            });
            self.peers.store(Arc::new(peers.collect()));
            drop(known);
            self.metrics
                .workers
                .set((self.peers.load().len() + usize::from(self.role != Role::Gateway)) as i64);
            changed(&mut members).await;
        }
    }

    /// How recently each worker that answers has heard from the API server.
    pub(crate) async fn contacts(&self) -> Vec<Contact> {
        let peers = self.peers.load_full();
        let answers = join_all(peers.iter().map(|peer| peer.ping())).await;
        answers.into_iter().filter_map(|answer| answer?.contact).collect()
    }

    /// The workers in the order in which to try them. `None` stands for this process.
    fn rank(&self, key: Option<&str>) -> Vec<Option<Arc<Peer>>> {
        let mut workers: Vec<_> = self
            .peers
            .load()
            .iter()
            .cloned()
            .map(Some)
            .chain((self.role != Role::Gateway).then_some(None))
            .collect();
        fastrand::shuffle(&mut workers);
        workers.sort_by_cached_key(|worker| match (worker, key) {
            (Some(peer), Some(key)) => {
                (peer.is_unhealthy.load(Relaxed), 0, Reverse(score(&peer.id, key)))
            }
            (Some(peer), None) => {
                (peer.is_unhealthy.load(Relaxed), peer.in_flight.load(Relaxed), Reverse(0))
            }
            (None, key) => {
                (false, 0, Reverse(key.map_or(u64::MAX, |key| score(&self.membership.id, key))))
            }
        });
        workers
    }

    /// Does the work `here` or `there`. While the workers have another version of a policy than
    /// this process, it is done here whatever the role: an edit must leave no gap.
    pub(crate) async fn run<M: Clone, T, H, R>(
        &self,
        route: Route<'_>,
        message: M,
        here: impl Fn() -> H,
        there: impl Fn(Client, Request<M>) -> R,
    ) -> Result<T, TransientError>
    where
        H: Future<Output = Result<T, TransientError>>,
        R: Future<Output = Result<Response<T>, Status>>,
    {
        let ranked = self.rank(route.key);
        let metrics = &self.metrics;
        let here = &here;
        let there = &there;
        let message = &message;
        let hedge_after = (route.hedged && route.repeatable)
            .then(|| route.deadline.saturating_duration_since(Instant::now()) / 3);
        let mut attempts = 0;
        let mut lacking = false;
        let mut full = false;
        let outcome = first_success(hedge_after, |miss: Option<&Miss>| {
            lacking |= matches!(miss, Some(Miss::LacksPolicy));
            full |= matches!(miss, Some(Miss::Full));
            let go_on = match miss {
                Some(Miss::Final(_)) => false,
                Some(Miss::Lost) => route.repeatable,
                // A second round, since a worker's only fault may have been a connection that had closed.
                Some(Miss::NotSent) => true,
                Some(Miss::LacksPolicy | Miss::Full) | None => attempts < ranked.len(),
            };
            let worker = ranked
                .iter()
                .cycle()
                .nth(attempts)
                .filter(|_| go_on && attempts < MAX_ATTEMPTS)?
                .clone();
            metrics.failovers.inc_by(u64::from(attempts > 0));
            attempts += 1;
            Some(async move {
                metrics
                    .hops
                    .with_label_values(&[if worker.is_some() { "peer" } else { "local" }])
                    .inc();
                match worker {
                    Some(peer) => ask(&peer, route.deadline, message.clone(), there).await,
                    None => here().await.map_err(Miss::Final),
                }
            })
        });
        match outcome.await {
            Ok(done) => Ok(done),
            Err(Some(Miss::Final(error))) => Err(error),
            Err(Some(Miss::Lost)) if !route.repeatable => {
                Err(TransientError::Unavailable("the worker was lost".into()))
            }
            Err(_) if lacking || self.no_workers_left.load(Relaxed) => here().await,
            Err(_) if full => Err(TransientError::Overloaded),
            Err(_) => Err(TransientError::Unavailable("no worker can be reached".into())),
        }
    }
}

async fn ask<M, T, R>(
    peer: &Arc<Peer>,
    deadline: Instant,
    message: M,
    there: impl Fn(Client, Request<M>) -> R,
) -> Result<T, Miss>
where
    R: Future<Output = Result<Response<T>, Status>>,
{
    let _busy = Busy::new(peer);
    let client = peer.client().await.map_err(|cause| {
        peer.mark_unhealthy(&cause.to_string());
        Miss::NotSent
    })?;
    let mut request = Request::new(message);
    request.set_timeout(
        deadline.saturating_duration_since(Instant::now()).saturating_sub(RETURN_TRIP),
    );
    there(client, request).await.map(Response::into_inner).map_err(|status| match status.code() {
        Code::FailedPrecondition | Code::Unimplemented => Miss::LacksPolicy,
        Code::ResourceExhausted => Miss::Full,
        Code::DeadlineExceeded => Miss::Final(TransientError::OutOfTime),
        Code::Aborted | Code::InvalidArgument | Code::OutOfRange => {
            Miss::Final(TransientError::Unavailable(status.message().to_owned()))
        }
        _ => {
            peer.mark_unhealthy(status.message());
            Miss::Lost
        }
    })
}

struct Busy<'a>(&'a Peer);

impl<'a> Busy<'a> {
    fn new(peer: &'a Peer) -> Self {
        peer.in_flight.fetch_add(1, Relaxed);
        Self(peer)
    }
}

impl Drop for Busy<'_> {
    fn drop(&mut self) {
        self.0.in_flight.fetch_sub(1, Relaxed);
    }
}
