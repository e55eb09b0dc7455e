//! What one process remembers of registries, beside its answers. All of it is bounded.

use std::{
    hash::Hash,
    sync::{Arc, OnceLock},
};

use moka::{policy::EvictionPolicy, sync::Cache};
use tokio::{sync::Semaphore, time::Instant};

use super::{
    UserLogins, attestations::Examined, cloud::CloudLogins, fault::Fault, search::Place,
    session::Known, token::Token,
};
use crate::runtime::{
    TransientError,
    client::Client,
    trust::{Trust, TrustError},
};

/// How many requests one worker makes to one registry at once.
const CONCURRENCY: usize = 8;
const MAX_HOSTS: u64 = 256;
const MAX_PAUSES: u64 = 4096;
const MAX_TOKEN_BYTES: u64 = 4 << 20;
const MAX_MANIFEST_BYTES: u64 = 32 << 20;
const MAX_STATEMENT_BYTES: u64 = 64 << 20;
/// What an entry takes in a cache, beside its value.
const BYTES_PER_ENTRY: usize = 256;
/// Evidence over this size takes turns, since checking it takes several times as much memory.
pub(super) const LARGE_BYTES: usize = 1 << 20;

pub(super) struct Registries {
    turns: Cache<String, Arc<Semaphore>>,
    /// By host: where evidence was last found, which is where a search begins.
    pub(super) places: Cache<String, Place>,
    /// Until when a server has asked to be left alone.
    pub(super) pauses: Cache<String, Instant>,
    pub(super) tokens: Cache<String, Token>,
    /// The manifests of evidence, and the indexes that list them.
    pub(super) manifests: Cache<String, Known>,
    pub(super) statements: Cache<String, Examined>,
    pub(super) large_downloads: Semaphore,
    pub(super) clouds: CloudLogins,
    pub(super) user_logins: Option<UserLogins>,
    /// The threads for small evidence, and for large.
    threads: [Arc<Semaphore>; 2],
    public: OnceLock<Result<Client, TrustError>>,
}

impl Registries {
    pub(super) fn new(user_logins: Option<UserLogins>) -> Self {
        Self {
            turns: of_entries(MAX_HOSTS),
            places: of_entries(MAX_HOSTS),
            pauses: of_entries(MAX_PAUSES),
            tokens: of_bytes(MAX_TOKEN_BYTES, |token: &Token| token.header.len()),
            manifests: of_bytes(MAX_MANIFEST_BYTES, |known: &Known| known.weight),
            statements: of_bytes(MAX_STATEMENT_BYTES, Examined::weight),
            large_downloads: Semaphore::new(2),
            clouds: CloudLogins::new(of_entries(MAX_HOSTS)),
            user_logins,
            threads: [2, 1].map(|count| Arc::new(Semaphore::new(count))),
            public: OnceLock::new(),
        }
    }

    /// The client for servers that the system's CAs vouch for.
    pub(super) fn public(&self) -> Result<&Client, Fault> {
        let client = self.public.get_or_init(|| Client::with_proxy("registry", Trust::System));
        client.as_ref().map_err(|error| Fault::Lasting(error.to_string()))
    }

    pub(super) fn turns_at(&self, host: &str) -> Arc<Semaphore> {
        self.turns.get_with_by_ref(host, || Arc::new(Semaphore::new(CONCURRENCY)))
    }

    /// Runs `work` on evidence of this size, off the threads that answer reviews.
    pub(super) async fn compute<T: Send + 'static>(
        &self,
        bytes: usize,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Fault> {
        let turn = self.threads[usize::from(bytes > LARGE_BYTES)].clone().acquire_owned().await;
        let working = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            work()
        });
        working.await.map_err(|_| TransientError::Panicked.into())
    }
}

fn of_entries<K, V>(capacity: u64) -> Cache<K, V>
where
    K: Eq + Hash + Send + Sync + 'static,
    V: Clone + Send + Sync + 'static,
{
    Cache::builder().max_capacity(capacity).eviction_policy(EvictionPolicy::lru()).build()
}

fn of_bytes<V: Clone + Send + Sync + 'static>(
    capacity: u64,
    weight: fn(&V) -> usize,
) -> Cache<String, V> {
    let weigh = move |_: &String, value: &V| {
        (BYTES_PER_ENTRY + weight(value)).try_into().unwrap_or(u32::MAX)
    };
    Cache::builder()
        .weigher(weigh)
        .max_capacity(capacity)
        .eviction_policy(EvictionPolicy::lru())
        .build()
}
