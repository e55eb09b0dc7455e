//! The few reads of the OCI distribution API that verifying needs. oci-client hides `Retry-After`
//! and bounds no answer's size, and both matter on the path of every write.

use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use http::{Method, header};
use moka::{policy::EvictionPolicy, sync::Cache};
use parking_lot::Mutex;
use tokio::{sync::Semaphore, time::Instant};
use url::{Position, Url};

use super::{ImageQuery, access::Access};
use crate::{
    kubernetes::image::{is_digest, is_tag},
    runtime::{
        TransientError,
        client::Client,
        fingerprint, sha256_hex,
        trust::{Trust, TrustError},
    },
};

/// How many requests one worker makes to one registry at once.
const CONCURRENCY: usize = 8;
const MAX_PAGES: usize = 20;
const MAX_REGISTRIES: u64 = 256;
const MAX_TOKEN_BYTES: u64 = 4 << 20;

pub(super) struct Registries {
    limits: Cache<String, Arc<Limits>>,
    /// The `Authorization` headers in use. One that has run out gets a 401, and is replaced.
    pub(super) tokens: Cache<String, String>,
    public: OnceLock<Result<Client, TrustError>>,
}

pub(super) struct Limits {
    pub(super) turns: Semaphore,
    pub(super) paused_until: Mutex<Instant>,
}

/// A series of requests to one repository.
pub(super) struct Session<'a> {
    pub(super) registries: &'a Registries,
    pub(super) access: &'a Access,
    pub(super) limits: Arc<Limits>,
    pub(super) origin: Url,
    pub(super) path: &'a str,
    pub(super) credentials: Option<String>,
    pub(super) token_key: String,
}

impl Registries {
    pub(super) fn new() -> Self {
        let tokens = Cache::builder()
            .weigher(|_, token: &String| token.len().try_into().unwrap_or(u32::MAX))
            .max_capacity(MAX_TOKEN_BYTES)
            .eviction_policy(EvictionPolicy::lru())
            .build();
        let limits = Cache::builder()
            .max_capacity(MAX_REGISTRIES)
            .eviction_policy(EvictionPolicy::lru())
            .build();
        Self { limits, tokens, public: OnceLock::new() }
    }

    pub(super) fn public(&self) -> Result<&Client, TransientError> {
        self.public
            .get_or_init(|| Client::new("registry", Trust::System, None))
            .as_ref()
            .map_err(TransientError::unavailable)
    }

    /// A session with an image's repository. Fails for an image that the rules do not cover.
    pub(super) fn open<'a>(
        &'a self,
        ImageQuery { rules, objects, image }: &'a ImageQuery,
    ) -> Result<Session<'a>, TransientError> {
        if !rules.covers(image) {
            return Err(TransientError::unavailable("the policy is not for this image"));
        }
        let (host, path) = image.repository.split_once('/').unwrap_or_default();
        let access = &rules.access;
        let credentials =
            access.credentials(&image.repository, objects).map_err(TransientError::unavailable)?;
        let limits = self.limits.get_with_by_ref(host, || {
            Arc::new(Limits {
                turns: Semaphore::new(CONCURRENCY),
                paused_until: Instant::now().into(),
            })
        });
        let scheme = if access.plain.contains(host) { "http" } else { "https" };
        let host = if host == "docker.io" { "registry-1.docker.io" } else { host };
        let origin =
            Url::parse(&format!("{scheme}://{host}")).map_err(TransientError::unavailable)?;
        let token_key = fingerprint(&(origin.as_str(), path, &credentials));
        Ok(Session { registries: self, access, limits, origin, path, credentials, token_key })
    }
}

impl Session<'_> {
    pub(super) fn without_tls(mut self) -> Self {
        _ = self.origin.set_scheme("http");
        self
    }

    pub(super) async fn resolve(&self, tag: &str) -> Result<Option<String>, TransientError> {
        // Some registries limit pulls, and do not count a HEAD as one.
        let Some(response) =
            self.request(Method::HEAD, &format!("/v2/{}/manifests/{tag}", self.path)).await?
        else {
            return Ok(None);
        };
        match response
            .headers()
            .get("docker-content-digest")
            .and_then(|digest| digest.to_str().ok())
            .filter(|digest| is_digest(digest))
        {
            Some(digest) => Ok(Some(digest.to_owned())),
            None => Ok(self
                .manifest(tag)
                .await?
                .map(|manifest| format!("sha256:{}", sha256_hex(&manifest)))),
        }
    }

    pub(super) async fn manifest(&self, name: &str) -> Result<Option<Bytes>, TransientError> {
        self.content("manifests", name).await
    }

    pub(super) async fn blob(&self, digest: &str) -> Result<Option<Bytes>, TransientError> {
        self.content("blobs", digest).await
    }

    /// What does not have the digest that it was asked for by is taken as absent.
    async fn content(&self, kind: &str, name: &str) -> Result<Option<Bytes>, TransientError> {
        if !is_digest(name) && !is_tag(name) {
            return Ok(None);
        }
        let content = self
            .request(Method::GET, &format!("/v2/{}/{kind}/{name}", self.path))
            .await?
            .map(http::Response::into_body);
        Ok(content.filter(|content| {
            is_tag(name) || name.strip_prefix("sha256:") == Some(&sha256_hex(content))
        }))
    }

    /// The pages of a listing. There are none if the registry does not have it.
    pub(super) async fn pages(&self, listing: &str) -> Result<Vec<Bytes>, TransientError> {
        let mut pages = Vec::new();
        let mut next = Some(format!("/v2/{}/{listing}", self.path));
        while let Some(path) = next.take().filter(|_| {
            pages.len() < MAX_PAGES && pages.iter().map(Bytes::len).sum::<usize>() < 4 << 20
        }) {
            let Some(response) = self.request(Method::GET, &path).await? else { break };
            let link = response
                .headers()
                .get(header::LINK)
                .and_then(|link| link.to_str().ok()?.strip_prefix('<')?.split_once('>'));
            // Only its path and query count: a registry behind a proxy may name another host.
            let url = link.and_then(|(url, _)| self.origin.join(&path).ok()?.join(url).ok());
            next = url.map(|url| url[Position::BeforePath..].to_owned());
            pages.push(response.into_body());
        }
        Ok(pages)
    }
}
