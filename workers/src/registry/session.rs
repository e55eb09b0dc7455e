//! The few reads of the OCI distribution API that verifying needs. oci-client hides `Retry-After`
//! and bounds no answer's size, and both matter on the path of every write.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use aws_lc_rs::digest::{SHA256, SHA384, SHA512, digest};
use bytes::Bytes;
use http::{Method, Response, header};
use tokio::sync::Semaphore;
use url::{Position, Url};

use super::{
    ImageQuery,
    access::Access,
    fault::Fault,
    logins::Logins,
    manifest::Manifest,
    registries::Registries,
    transport::{Call, MAX_BYTES},
};
use crate::{
    kubernetes::image::{is_digest, is_tag},
    runtime::{fingerprint, sha256_hex},
};

const MAX_PAGES: usize = 20;

/// A series of requests to one repository.
pub(super) struct Session<'a> {
    pub(super) registries: &'a Registries,
    pub(super) access: &'a Access,
    pub(super) turns: Arc<Semaphore>,
    /// The repository with its host.
    pub(super) repository: &'a str,
    pub(super) host: &'a str,
    pub(super) path: &'a str,
    pub(super) origin: Url,
    pub(super) logins: Logins,
    /// The position of the login to try first.
    pub(super) working_login: AtomicUsize,
    /// What is fetched is cached under this, so that no tenant's login serves another.
    pub(super) scope: String,
    /// The bytes that it has fetched.
    pub(super) downloaded: AtomicUsize,
}

/// A manifest that has been fetched.
#[derive(Clone)]
pub(super) struct Known {
    digest: String,
    manifest: Arc<Manifest>,
    pub(super) weight: usize,
}

/// A manifest that is attached to an image.
pub(super) struct Attached {
    pub(super) manifest: Arc<Manifest>,
    /// Whether the registry has just shown that it still has it.
    pub(super) is_confirmed: bool,
}

impl<'a> Session<'a> {
    /// A session with the repository that a query is put to.
    pub(super) async fn open(
        registries: &'a Registries,
        query: &'a ImageQuery,
    ) -> Result<Self, Fault> {
        let repository = query.repository();
        let (host, path) = repository.split_once('/').unwrap_or_default();
        let access = &query.rules.access;
        let scheme = if access.plain.contains(host) { "http" } else { "https" };
        let server = if host == "docker.io" { "registry-1.docker.io" } else { host };
        let origin = Url::parse(&format!("{scheme}://{server}")).map_err(|error| {
            Fault::Lasting(format!("its registry's name is no address: {error}"))
        })?;
        let mut session = Self {
            registries,
            access,
            turns: registries.turns_at(host),
            repository,
            host,
            path,
            origin,
            logins: Logins::default(),
            working_login: 0.into(),
            scope: fingerprint(&(repository, &query.pod_logins)),
            downloaded: 0.into(),
        };
        session.logins = Logins::gather(&session, query).await;
        let has_token = |login| session.token(&session.origin, login).is_some();
        let working = session.logins.all.iter().position(has_token);
        session.working_login.store(working.unwrap_or_default(), Relaxed);
        Ok(session)
    }

    pub(super) fn without_tls(mut self) -> Self {
        _ = self.origin.set_scheme("http");
        self
    }

    /// The digest of the manifest with this tag or digest, if there is one.
    pub(super) async fn resolve(&self, name: &str) -> Result<Option<String>, Fault> {
        // Some registries limit pulls, and do not count a HEAD as one.
        let path = self.path_of("manifests", name);
        let call = Call { method: Method::HEAD, ..Call::get(&path) };
        let Some(response) = self.request(&call).await? else { return Ok(None) };
        match digest_in(&response).filter(|_| response.status().is_success()) {
            Some(digest) => Ok(Some(digest)),
            None => Ok(self.manifest(name).await?.map(|it| format!("sha256:{}", sha256_hex(&it)))),
        }
    }

    pub(super) async fn manifest(&self, name: &str) -> Result<Option<Bytes>, Fault> {
        Ok(self.content("manifests", name, MAX_BYTES).await?.map(Response::into_body))
    }

    pub(super) async fn blob(
        &self,
        digest: &str,
        max_bytes: usize,
    ) -> Result<Option<Bytes>, Fault> {
        Ok(self.content("blobs", digest, max_bytes).await?.map(Response::into_body))
    }

    /// A manifest of evidence, or an index of those. It is fetched only if it has changed.
    pub(super) async fn attached(&self, name: &str) -> Result<Option<Attached>, Fault> {
        let key = format!("{}/{name}", self.scope);
        if let Some(Known { digest, manifest, .. }) = self.registries.manifests.get(&key) {
            if is_digest(name) {
                return Ok(Some(Attached { manifest, is_confirmed: false }));
            }
            match self.resolve(name).await? {
                Some(now) if now == digest => {
                    return Ok(Some(Attached { manifest, is_confirmed: true }));
                }
                Some(_) => {}
                None => return Ok(None),
            }
        }
        let Some(response) = self.content("manifests", name, MAX_BYTES).await? else {
            return Ok(None);
        };
        let json = response.body();
        let digest = digest_in(&response).unwrap_or_else(|| format!("sha256:{}", sha256_hex(json)));
        let manifest = Arc::new(Manifest::read(json));
        let weight = manifest.weight(json.len());
        self.registries.manifests.insert(key, Known { digest, manifest: manifest.clone(), weight });
        Ok(Some(Attached { manifest, is_confirmed: true }))
    }

    /// The pages of the repository's tags.
    pub(super) async fn tag_pages(&self) -> Result<Vec<Bytes>, Fault> {
        self.pages(self.path_of("tags", "list?n=1000"), false).await
    }

    /// The pages of a digest's referrers. There are none if the registry has no such API.
    pub(super) async fn referrer_pages(&self, digest: &str) -> Result<Vec<Bytes>, Fault> {
        self.pages(self.path_of("referrers", digest), true).await
    }

    fn path_of(&self, kind: &str, name: &str) -> String {
        format!("/v2/{}/{kind}/{name}", self.path)
    }

    /// What does not have the digest that it was asked for by is taken as absent.
    async fn content(
        &self,
        kind: &str,
        name: &str,
        max_bytes: usize,
    ) -> Result<Option<Response<Bytes>>, Fault> {
        let is_tagged = kind == "manifests" && is_tag(name);
        if !is_tagged && !is_digest(name) {
            return Ok(None);
        }
        let path = self.path_of(kind, name);
        let response = self.request(&Call { max_bytes, ..Call::get(&path) }).await?;
        Ok(response.filter(|it| is_tagged || has_digest(it.body(), name)))
    }

    async fn pages(&self, first: String, is_for_referrers: bool) -> Result<Vec<Bytes>, Fault> {
        let mut pages = Vec::new();
        let mut next = Some(first);
        while let Some(path) = next.take()
            && pages.len() < MAX_PAGES
            && pages.iter().map(Bytes::len).sum::<usize>() < MAX_BYTES
        {
            let call = Call { is_for_referrers, ..Call::get(&path) };
            let Some(response) = self.request(&call).await? else { break };
            let link = response.headers().get(header::LINK);
            let link = link.and_then(|link| link.to_str().ok()?.strip_prefix('<')?.split_once('>'));
            // Only its path and query count: a registry behind a proxy may name another host.
            let url = link.and_then(|(url, _)| self.origin.join(&path).ok()?.join(url).ok());
            next = url.map(|url| url[Position::BeforePath..].to_owned());
            pages.push(response.into_body());
        }
        Ok(pages)
    }
}

fn digest_in(response: &Response<Bytes>) -> Option<String> {
    let digest = response.headers().get("docker-content-digest")?.to_str().ok()?;
    is_digest(digest).then(|| digest.to_owned())
}

fn has_digest(content: &[u8], expected: &str) -> bool {
    let (algorithm, sum) = match expected.split_once(':') {
        Some(("sha256", sum)) => (&SHA256, sum),
        Some(("sha384", sum)) => (&SHA384, sum),
        Some(("sha512", sum)) => (&SHA512, sum),
        _ => return false,
    };
    hex::encode(digest(algorithm, content)) == sum
}
