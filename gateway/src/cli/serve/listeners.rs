//! The three ports, and what is behind each.

use std::{
    net::{IpAddr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result};
use futures_util::future::OptionFuture;
use tokio::net::TcpListener;
use tower::service_fn;
use usher_workers::{
    engine::{Admission, Decision},
    runtime::TransientError,
};

use super::{Args, Parts, certificates, clustered::Joined};
use crate::{
    cluster::members::Role,
    controllers::{prefetch, trusted_roots},
    peers,
    server::{self, Server, admin::Admin},
    stack::{self, BlockingLimit},
    tls::Tls,
};

/// Peers balance each request, so their connections need not be renewed for that.
const PEER_CONNECTION_AGE: Duration = Duration::from_hours(1000 * 24);

/// Binds at once. The future serves until the lifecycle has closed.
pub(super) fn open(
    args: &Args,
    parts: &Parts,
    joined: Option<&Joined>,
) -> Result<impl Future<Output = Result<()>> + use<>> {
    let Parts { policy_store, verifier, tls, lifecycle, metrics } = parts;
    let role = args.cluster.role;
    let serves_peers = joined.is_some() && role != Role::Gateway && !args.cluster.dev;
    let reviews =
        (role != Role::Worker).then(|| server::bind(args.listen, "--listen")).transpose()?;
    let peers = serves_peers
        .then(|| server::bind(args.cluster.peer_listen, "--peer-listen"))
        .transpose()?;
    let admin = server::bind(args.admin_listen, "--admin-listen")?;
    let [listen, peer] = [&reviews, &peers]
        .map(|listener| listener.as_ref().and_then(|listener| listener.local_addr().ok()));
    let admin_address = admin.local_addr()?;
    if joined.is_none() || args.cluster.dev {
        let policy_store = policy_store.clone();
        let verifier = verifier.clone();
        let metrics = metrics.clone();
        tokio::spawn(async move {
            let refreshing = trusted_roots::run_alone(&policy_store, &verifier, &metrics);
            tokio::join!(prefetch::run(&policy_store, &verifier, None), refreshing)
        });
    }
    Admin {
        policy_store: policy_store.clone(),
        tls: tls.clone(),
        lifecycle: lifecycle.clone(),
        metrics: metrics.clone(),
        verifier: verifier.clone(),
        views: joined.map(|joined| joined.replica.api.views.clone()).unwrap_or_default(),
    }
    .start(admin)?;
    let limits = args.limits.for_stack(args.decision_log_rate);
    let blocking = BlockingLimit::new();
    let admit = match joined.filter(|_| role == Role::Gateway) {
        Some(joined) => stack::guard(limits, metrics, peers::Delegate::new(joined.router.clone())),
        None => stack::guard(limits, metrics, service_fn(admit_here)),
    };
    let max_connections = server::descriptors::room_for(args.limits.max_connections);
    let server = |tls: &Arc<Tls>, max_age| Server {
        tls: tls.clone(),
        lifecycle: lifecycle.clone(),
        read_timeout: limits.read_timeout,
        max_age,
        max_connections,
        is_full: Default::default(),
    };
    let peers = peers.zip(joined).map(|(listener, Joined { replica, settings, .. })| {
        let address = advertised(args, &listener)?;
        replica.membership.change(|record| record.peer = address);
        let service = server::worker::Service {
            replica: replica.clone(),
            ledgers: settings.ledgers.clone(),
            verifier: verifier.clone(),
            parser: blocking.clone(),
            admit: admit.clone(),
        };
        anyhow::Ok(
            server(&replica.peer_tls, PEER_CONNECTION_AGE)
                .run(listener, service.into_responder(args.limits.max_message_bytes())),
        )
    });
    let peers = OptionFuture::from(peers.transpose()?);
    let config = stack::Config {
        limits,
        policies: policy_store.clone(),
        cluster: joined.map(|joined| joined.replica.clone()),
        events: joined.and_then(|joined| joined.events.clone()),
        blocking,
        metrics: metrics.clone(),
    };
    let stack = stack::build(config, admit);
    let reviews = OptionFuture::from(
        reviews.map(|listener| server(tls, args.limits.max_connection_age).run(listener, stack)),
    );

    let shown = |address: Option<SocketAddr>| address.map(tracing::field::display);
    tracing::info!(listen = shown(listen), admin = %admin_address, peer = shown(peer), "serving");
    listen.inspect(|listen| certificates::show_how_to_try(args, *listen, admin_address));
    Ok(async move { <[_; 2]>::from(tokio::join!(reviews, peers)).into_iter().flatten().collect() })
}

async fn admit_here(admission: Arc<Admission>) -> Result<Decision, TransientError> {
    Ok(admission.admit().await)
}

fn advertised(args: &Args, listener: &TcpListener) -> Result<String> {
    let mut address = listener.local_addr()?;
    if let Some(given) = &args.cluster.peer_advertise {
        return Ok(given.clone());
    } else if address.ip().is_unspecified() {
        let pod = std::env::var("POD_IP").ok().and_then(|ip| ip.parse::<IpAddr>().ok());
        address.set_ip(
            pod.context("--peer-listen is every address, so set --peer-advertise or POD_IP")?,
        );
    }
    Ok(address.to_string())
}
