//! The flags of `usher serve`.

use std::{net::SocketAddr, path::PathBuf, time::Duration};

use clap::builder::FalseyValueParser;
use http::Uri;
use tracing::level_filters::LevelFilter;
use usher_proto::matching::Operation;
use usher_workers::matching::kinds::Glob;

use crate::{
    cli::{
        connection::{ClusterFlags, dns_label},
        flags::{
            ExemptionFlags, GatekeeperFlags, KyvernoFlags, bytes, duration, positive,
            positive_duration, word,
        },
    },
    cluster::members::Role,
    stack::Limits,
    telemetry::logs,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A file or folder of policies, reloaded on change; repeat the flag for more
    #[arg(long, env = "USHER_POLICIES", value_name = "PATH")]
    pub(super) policies: Vec<PathBuf>,
    /// Where reviews are served, over TLS
    #[arg(long, env = "USHER_LISTEN", value_name = "ADDRESS", default_value = "127.0.0.1:8443")]
    pub(super) listen: SocketAddr,
    /// Where /livez, /readyz and /metrics are served, over plain HTTP
    #[arg(
        long,
        env = "USHER_ADMIN_LISTEN",
        value_name = "ADDRESS",
        default_value = "127.0.0.1:9090"
    )]
    pub(super) admin_listen: SocketAddr,
    #[command(flatten)]
    pub(super) exemptions: ExemptionFlags,
    /// How long to keep accepting after SIGTERM, while the Service's endpoints catch up
    #[arg(long, env = "USHER_SHUTDOWN_DELAY", value_name = "TIME", default_value = "5s", value_parser = duration)]
    pub(super) shutdown_delay: Duration,
    /// Readable lines, or a JSON object a line
    #[arg(long, env = "USHER_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    pub(super) log_format: logs::Format,
    /// error, warn, info or debug
    #[arg(long, env = "USHER_LOG_LEVEL", value_name = "LEVEL", default_value = "info")]
    pub(super) log_level: LevelFilter,
    /// The most lines that the decision log writes in a second; 0 turns it off
    #[arg(long, env = "USHER_DECISION_LOG_RATE", value_name = "N", default_value = "100")]
    pub(super) decision_log_rate: usize,
    #[command(flatten)]
    pub(super) cluster: MembershipFlags,
    #[command(flatten)]
    pub(super) gatekeeper: GatekeeperFlags,
    #[command(flatten)]
    pub(super) constraints: ConstraintFlags,
    #[command(flatten)]
    pub(super) kyverno: KyvernoFlags,
    #[command(flatten)]
    pub(super) tls: TlsFlags,
    #[command(flatten)]
    pub(super) limits: LimitFlags,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Gatekeeper")]
pub(super) struct ConstraintFlags {
    /// The operations that constraints judge [default: CREATE,UPDATE; without --cluster, any]
    #[arg(long, env = "USHER_GATEKEEPER_OPERATIONS", value_name = "OPERATIONS", value_delimiter = ',', value_parser = word::<Operation>)]
    gatekeeper_operations: Vec<Operation>,
    /// The namespaces that may take the ignore label, beside Gatekeeper's; * at an end is any text
    #[arg(long, env = "USHER_GATEKEEPER_EXEMPT_NAMESPACES", value_name = "NAMES", value_delimiter = ',', value_parser = word::<Glob>)]
    pub(super) gatekeeper_exempt_namespaces: Vec<Glob>,
}

impl ConstraintFlags {
    /// The operations, each once and with no wildcard. Empty means whatever is sent.
    pub(super) fn operations(&self, has_cluster: bool) -> Vec<Operation> {
        use Operation::{Any, Connect, Create, Delete, Update};
        let given = match &self.gatekeeper_operations[..] {
            [] if has_cluster => &[Create, Update],
            given => given,
        };
        let is_given = |operation: &Operation| given.contains(operation) || given.contains(&Any);
        [Create, Update, Delete, Connect].into_iter().filter(is_given).collect()
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "TLS")]
pub(super) struct TlsFlags {
    /// Your own serving certificate (PEM), reloaded on change; without it Usher makes one
    #[arg(long, env = "USHER_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    pub(super) tls_cert: Option<PathBuf>,
    /// Its private key
    #[arg(long, env = "USHER_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    pub(super) tls_key: Option<PathBuf>,
    /// The CA that issued it, which is registered as the webhooks' caBundle
    #[arg(long, env = "USHER_TLS_CA", value_name = "FILE", requires = "tls_cert")]
    pub(super) tls_ca: Option<PathBuf>,
    /// Require callers to show a client certificate from this CA
    #[arg(long, env = "USHER_CLIENT_CA", value_name = "FILE")]
    pub(super) client_ca: Option<PathBuf>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Limits")]
pub(super) struct LimitFlags {
    /// The largest review
    #[arg(long, env = "USHER_MAX_REVIEW_BYTES", value_name = "SIZE", default_value = "16Mi", value_parser = bytes)]
    pub(super) max_review_bytes: usize,
    /// All the reviews held at one time
    #[arg(long, env = "USHER_MAX_BUFFERED_BYTES", value_name = "SIZE", default_value = "64Mi", value_parser = bytes)]
    pub(super) max_buffered_bytes: usize,
    /// How long a caller may take over its handshake or its headers, or pause in its body
    #[arg(long, env = "USHER_READ_TIMEOUT", value_name = "TIME", default_value = "3s", value_parser = positive_duration)]
    pub(super) read_timeout: Duration,
    /// Reviews evaluated at one time
    #[arg(long, env = "USHER_MAX_CONCURRENCY", value_name = "N", default_value = "1024", value_parser = positive)]
    pub(super) max_concurrency: usize,
    /// Reviews that may wait for their turn
    #[arg(long, env = "USHER_MAX_QUEUE", value_name = "N", default_value = "512", value_parser = positive)]
    pub(super) max_queue: usize,
    /// Open connections
    #[arg(long, env = "USHER_MAX_CONNECTIONS", value_name = "N", default_value = "4096", value_parser = positive)]
    pub(super) max_connections: usize,
    /// A connection is ended after about this long, so that new replicas get traffic
    #[arg(long, env = "USHER_MAX_CONNECTION_AGE", value_name = "TIME", default_value = "1m", value_parser = duration)]
    pub(super) max_connection_age: Duration,
}

impl LimitFlags {
    /// The limit on a gRPC message. Between replicas, a review travels with the names of its
    /// policies.
    pub(super) fn max_message_bytes(&self) -> usize {
        self.max_review_bytes + (1 << 20)
    }

    pub(super) fn for_stack(&self, decisions_per_second: usize) -> Limits {
        Limits {
            decisions_per_second,
            review_bytes: self.max_review_bytes,
            buffered_bytes: self.max_buffered_bytes,
            read_timeout: self.read_timeout,
            concurrency: self.max_concurrency,
            queue: self.max_queue,
        }
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
pub(super) struct MembershipFlags {
    /// Also read policies from the cluster, elect a leader and register the webhooks
    #[arg(long, env = "USHER_CLUSTER", value_parser = FalseyValueParser::new())]
    pub(super) cluster: bool,
    /// Where the installation's Leases and Secret live; it is exempt [default: the pod's]
    #[arg(long, env = "USHER_NAMESPACE", value_parser = dns_label)]
    pub(super) namespace: Option<String>,
    /// What the installation's objects are called [default: usher, or usher-dev-<user>-<hash>]
    #[arg(long, env = "USHER_NAME", value_parser = dns_label)]
    pub(super) name: Option<String>,
    /// Record an Event on a workload whose Pods are refused
    #[arg(long, env = "USHER_EVENTS", value_parser = FalseyValueParser::new())]
    pub(super) events: bool,
    /// Which half of the work this replica does
    #[arg(long, env = "USHER_ROLE", default_value = "all")]
    pub(super) role: Role,
    /// Where other replicas are served, over gRPC and mutual TLS
    #[arg(
        long,
        env = "USHER_PEER_LISTEN",
        value_name = "ADDRESS",
        default_value = "127.0.0.1:7443"
    )]
    pub(super) peer_listen: SocketAddr,
    /// Where they reach it, as host:port [default: that address, or the pod's IP]
    #[arg(long, env = "USHER_PEER_ADVERTISE", value_name = "ADDRESS", value_parser = host_and_port)]
    pub(super) peer_advertise: Option<String>,
    /// A developer's own instance: only its files and handlers, only its namespace, always fail-open
    #[arg(long, env = "USHER_DEV", value_parser = FalseyValueParser::new(), requires_if("true", "cluster"), requires_if("true", "url"))]
    pub(super) dev: bool,
    /// Register this base URL and not the Service, for a gateway outside the cluster
    #[arg(long, env = "USHER_URL", value_parser = https_url)]
    pub(super) url: Option<Uri>,
    /// A ClusterRole whose deletion removes the webhook configurations
    #[arg(long, env = "USHER_OWNER", value_name = "NAME")]
    pub(super) owner: Option<String>,
    /// How long the API server waits for an answer, at most 30s
    #[arg(long, env = "USHER_WEBHOOK_TIMEOUT", value_name = "TIME", default_value = "10s", value_parser = positive_duration)]
    pub(super) webhook_timeout: Duration,
    /// A leader or replica that is silent for this long is taken for dead
    #[arg(long, env = "USHER_LEASE_DURATION", value_name = "TIME", default_value = "15s", value_parser = duration)]
    pub(super) lease_duration: Duration,
    /// How long room is kept for an admitted write that has not been seen; a write can take 34s
    #[arg(long, env = "USHER_RESERVATION_EXPIRY", value_name = "TIME", default_value = "45s", value_parser = positive_duration)]
    pub(super) reservation_expiry: Duration,
    /// The pause between scans of the stored objects; 0 turns them off
    #[arg(long, env = "USHER_SCAN_INTERVAL", value_name = "TIME", default_value = "10m", value_parser = duration)]
    pub(super) scan_interval: Duration,
    /// The most objects that a scan evaluates in a second
    #[arg(long, env = "USHER_SCAN_RATE", value_name = "N", default_value = "500", value_parser = positive)]
    pub(super) scan_rate: usize,
    /// How long Usher's CA is valid; it is replaced after two thirds of that
    #[arg(long, env = "USHER_CA_LIFETIME", value_name = "TIME", default_value = "43800h", value_parser = positive_duration)]
    pub(super) ca_lifetime: Duration,
    /// How long its serving certificate is valid; it is renewed after two thirds of that
    #[arg(long, env = "USHER_CERTIFICATE_LIFETIME", value_name = "TIME", default_value = "2160h", value_parser = positive_duration)]
    pub(super) certificate_lifetime: Duration,
    /// How long API servers are given to take up a new CA
    #[arg(long, env = "USHER_CA_SETTLE_TIME", value_name = "TIME", default_value = "2m", value_parser = duration)]
    pub(super) ca_settle_time: Duration,
    #[command(flatten)]
    pub(super) connection: ClusterFlags,
}

fn https_url(text: &str) -> Result<Uri, String> {
    let url = text.parse::<Uri>().ok().filter(|url| {
        url.scheme_str() == Some("https") && url.query().is_none() && !text.contains('@')
    });
    url.ok_or_else(|| "must be like https://host:8443, with no user and no query".into())
}

fn host_and_port(text: &str) -> Result<String, String> {
    let has_port =
        text.parse::<http::uri::Authority>().is_ok_and(|authority| authority.port().is_some());
    if has_port { Ok(text.to_owned()) } else { Err("must be like 10.0.0.1:7443".into()) }
}
