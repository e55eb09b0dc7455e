//! Fetches Sigstore's trusted root from a repository of The Update Framework.

use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::Request;
use serde::{Deserialize, Serialize};
use sigstore_tuf::{Error, Repository, TrustedMetadataSet, Updater, transport::FetchFuture};
use tokio::time::timeout;
use url::Url;
use usher_proto::images::Tuf;
use usher_signatures::SigstoreRoot;

use super::OwnObjects;
use crate::{
    kubernetes::field::{FieldError, FieldPath},
    objects::ObjectQuery,
    runtime::{
        client::Client,
        fingerprint,
        trust::{Trust, decode_bundle},
    },
};

const PUBLIC_MIRROR: &str = "https://tuf-repo-cdn.sigstore.dev/";
const TARGET: &str = "trusted_root.json";
const DEFAULT_INTERVAL: Duration = Duration::from_hours(6);
const MAX_REFRESH_TIME: Duration = Duration::from_secs(60);
const MAX_METADATA_BYTES: u64 = 2 << 20;
/// Several must fit in one ConfigMap.
const MAX_ROOT_BYTES: u64 = 128 << 10;

/// A mirror, and the root metadata that it is believed by.
pub struct TufRepository {
    /// What its root is stored under. Policies that name the same repository share that.
    pub id: String,
    pub mirror: Url,
    pub interval: Duration,
    /// The ConfigMap in which the leader shares its root. `None` if each process fetches its own.
    pub(crate) shared_in: Option<ObjectQuery>,
    first_root: String,
    private_ca: Option<Vec<u8>>,
}

/// What a refresh has found, as it is stored.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RefreshedRoot {
    pub(super) trusted_root: String,
    /// The repository's latest `root.json`, from which the next refresh starts.
    tuf_root: String,
    /// The versions of that and of the timestamp, which never go back.
    versions: (u64, u64),
}

/// The files of one mirror.
struct Files {
    client: Client,
    mirror: Url,
}

impl TufRepository {
    pub(super) fn compile(
        spec: &Tuf,
        own: OwnObjects<'_>,
        at: &FieldPath,
    ) -> Result<Self, FieldError> {
        let given = spec.mirror.as_deref().unwrap_or(PUBLIC_MIRROR).trim_end_matches('/');
        // What it serves is signed, so it needs no TLS.
        let mirror = Url::parse(&format!("{given}/"))
            .ok()
            .filter(|it| ["https", "http"].contains(&it.scheme()));
        let mirror = mirror
            .ok_or_else(|| at.field("mirror").error("must be like https://tuf.example.com"))?;
        TrustedMetadataSet::from_root(spec.root.as_bytes()).map_err(|cause| {
            at.field("root").error(format!("is not a repository's root.json: {cause}"))
        })?;
        let interval = spec.interval.map_or(DEFAULT_INTERVAL, |interval| interval.0);
        let is_in_range = (Duration::from_secs(1)..=Duration::from_hours(24)).contains(&interval);
        at.field("interval").require(is_in_range, "must be from 1s to 24h")?;
        let private_ca = spec.ca_bundle.as_deref().map(decode_bundle).transpose();
        Ok(Self {
            id: fingerprint(&(mirror.as_str(), &spec.root)),
            mirror,
            interval,
            shared_in: own
                .trusted_roots
                .map(|name| ObjectQuery::one("v1", "ConfigMap", own.namespace, name)),
            first_root: spec.root.clone(),
            private_ca: private_ca.map_err(|cause| at.field("caBundle").error(cause))?,
        })
    }

    pub(super) fn is_public(&self) -> bool {
        self.mirror.as_str() == PUBLIC_MIRROR
    }

    /// The repository's trusted root, if it is no older than the `last`, or else why not.
    pub async fn refresh(&self, last: Option<&RefreshedRoot>) -> Result<RefreshedRoot, String> {
        let fetched = timeout(MAX_REFRESH_TIME, self.fetch(last)).await;
        let fetched = fetched
            .map_err(|_| "it does not answer".to_owned())?
            .map_err(|error| error.to_string())?;
        if last.is_some_and(|last| fetched.versions < last.versions) {
            return Err("it has gone back to an earlier version".into());
        }
        SigstoreRoot::from_json(&fetched.trusted_root).map_err(|error| error.to_string())?;
        Ok(fetched)
    }

    async fn fetch(&self, last: Option<&RefreshedRoot>) -> Result<RefreshedRoot, Error> {
        let trust = self.private_ca.as_deref().map_or(Trust::System, Trust::Only);
        let client = Client::with_proxy("tuf", trust)
            .map_err(|error| Error::transport(error.to_string()))?;
        let root = last.map_or(&self.first_root, |last| &last.tuf_root);
        let mut config = sigstore_tuf::UpdaterConfig::default();
        (config.root_max_length, config.target_max_length) = (MAX_ROOT_BYTES, MAX_ROOT_BYTES);
        config.max_root_rotations = 256;
        let files = Files { client, mirror: self.mirror.clone() };
        let mut updater = Updater::new(files, root.as_bytes())?.with_config(config);
        let now = SystemTime::now()
            .try_into()
            .map_err(|_| Error::transport("the clock is out of range"))?;
        updater.refresh(now).await?;
        let target = updater.get_target(TARGET, now).await?;
        let trusted = updater.trusted();
        Ok(RefreshedRoot {
            trusted_root: String::from_utf8_lossy(&target).into_owned(),
            tuf_root: String::from_utf8_lossy(trusted.root_bytes()).into_owned(),
            versions: (trusted.root().version, trusted.timestamp().map_or(0, |it| it.version)),
        })
    }
}

impl RefreshedRoot {
    pub fn read(stored: &str) -> Option<Self> {
        serde_json::from_str(stored).ok()
    }
}

impl Files {
    async fn get(&self, path: String, max_bytes: u64) -> Result<Option<Vec<u8>>, Error> {
        let request = Request::get(format!("{}{path}", self.mirror)).body(Bytes::new());
        let request = request.map_err(|error| Error::transport(error.to_string()))?;
        let fetched = self.client.fetch(request, max_bytes.min(MAX_METADATA_BYTES) as usize).await;
        let response = fetched.map_err(|error| Error::transport(error.to_string()))?;
        match response.status().as_u16() {
            200 => Ok(Some(response.into_body().into())),
            // A bucket that cannot be listed says 403 of a file that it lacks.
            403 | 404 => Ok(None),
            status => Err(Error::transport(format!("it answered HTTP {status} for {path}"))),
        }
    }
}

impl Repository for Files {
    fn fetch_metadata<'a>(&'a self, name: &'a str, max_length: u64) -> FetchFuture<'a> {
        Box::pin(self.get(name.to_owned(), max_length))
    }

    fn fetch_target<'a>(&'a self, path: &'a str, max_length: u64) -> FetchFuture<'a> {
        Box::pin(self.get(format!("targets/{path}"), max_length))
    }
}
