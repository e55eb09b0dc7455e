//! Asks a registry what a tag means, and looks there for a digest's signatures.

use std::{
    collections::BTreeMap,
    time::{Duration, SystemTime},
};

use serde::Deserialize;
use tokio::time::Instant;
use usher_signatures::{Evidence, Form, Rejection, Signer};

use super::{
    CacheEntry, ImageAnswer, ImageQuery, metadata,
    session::{Registries, Session},
};
use crate::{
    kubernetes::image::{Version, is_tag},
    runtime::TransientError,
};

/// The lifetimes of each kind of answer: when it is refreshed if it is in use, and when it is no
/// longer used.
const TAG: (Duration, Duration) = (Duration::from_secs(10), Duration::from_secs(15));
const VERIFIED: (Duration, Duration) = (Duration::from_mins(30), Duration::from_hours(6));
/// A refusal's lifetimes are brief, since an image is often pushed a moment before it is signed.
const REFUSED: (Duration, Duration) = (Duration::from_secs(10), Duration::from_secs(10));
/// The most referrers that are read for one image. Whoever can push to a repository can attach any
/// number of things to an image.
const MAX_REFERRERS: usize = 100;
const MAX_SIGNATURES: usize = 32;

const BUNDLE: &str = "application/vnd.dev.sigstore.bundle";
const LEGACY: &str = "application/vnd.dev.cosign.simplesigning.v1+json";
const NOTATION: &str = "application/vnd.cncf.notary.signature";
/// cosign's annotation on a bundle, and what it says of a signature.
const PREDICATE: (&str, &str) =
    ("dev.sigstore.bundle.predicateType", "https://sigstore.dev/cosign/sign/v1");
/// What a fallback index may say of a signature, in place of its type.
const UNTYPED: [&str; 3] =
    ["", "application/vnd.oci.empty.v1+json", "application/vnd.oci.image.config.v1+json"];

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Manifest {
    artifact_type: String,
    config: Descriptor,
    layers: Option<Vec<Descriptor>>,
    manifests: Option<Vec<Descriptor>>,
    tags: Option<Vec<String>>,
    annotations: Annotations,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Descriptor {
    media_type: String,
    artifact_type: String,
    digest: String,
    annotations: Annotations,
}

type Annotations = Option<BTreeMap<String, String>>;

/// Whether the annotations call it an attestation. That is only a hint of where not to look:
/// nothing is believed on their word.
fn is_attestation(annotations: &Annotations) -> bool {
    annotations.iter().filter_map(|all| all.get(PREDICATE.0)).any(|kind| kind != PREDICATE.1)
}

/// What cannot be read holds no signature.
fn read(json: impl AsRef<[u8]>) -> Manifest {
    serde_json::from_slice(json.as_ref()).unwrap_or_default()
}

pub(super) async fn answer(
    registries: &Registries,
    query: &ImageQuery,
) -> Result<CacheEntry, TransientError> {
    let session = registries.open(query)?;
    match answer_in(session, query).await {
        // As Kyverno does, for a registry on a developer's own machine.
        Err(_) if query.rules.reads_metadata && is_on_loopback(&query.image.repository) => {
            answer_in(registries.open(query)?.without_tls(), query).await
        }
        answered => answered,
    }
}

fn is_on_loopback(repository: &str) -> bool {
    let host = repository.split([':', '/']).next().unwrap_or_default();
    ["localhost", "127.0.0.1"].contains(&host)
}

async fn answer_in(session: Session<'_>, query: &ImageQuery) -> Result<CacheEntry, TransientError> {
    match &query.image.version {
        Version::Tag(tag) => Ok(match session.resolve(tag).await? {
            Some(digest) => entry(ImageAnswer::Digest(digest), TAG),
            None => entry(ImageAnswer::Refused("its registry has no such tag".into()), REFUSED),
        }),
        Version::Digest(digest) if query.rules.reads_metadata => {
            Ok(match metadata::read(&session, digest).await? {
                Some(json) => entry(ImageAnswer::Metadata(json.to_string().into()), VERIFIED),
                None => {
                    entry(ImageAnswer::Refused("its registry has no such image".into()), REFUSED)
                }
            })
        }
        Version::Digest(digest) => {
            let search = Search {
                session,
                signers: &query.rules.signers,
                digest,
                left: MAX_SIGNATURES,
                saw_attestation: false,
                cause: None,
                error: None,
            };
            search.run().await
        }
    }
}

fn entry(answer: ImageAnswer, (refresh, expiry): (Duration, Duration)) -> CacheEntry {
    let now = Instant::now();
    CacheEntry { answer, refresh_at: now + refresh, expires_at: now + expiry }
}

/// A repository's tags, less those under which signatures are kept.
pub(super) async fn tags(
    registries: &Registries,
    query: &ImageQuery,
) -> Result<Vec<String>, TransientError> {
    let pages = registries.open(query)?.pages("tags/list?n=1000").await?;
    let tags = pages.into_iter().flat_map(|page| read(page).tags).flatten();
    Ok(tags.filter(|tag| is_tag(tag) && !tag.starts_with("sha256-")).collect())
}

struct Search<'a> {
    session: Session<'a>,
    signers: &'a [Signer],
    digest: &'a str,
    left: usize,
    /// One is read, so that a refusal can name it.
    saw_attestation: bool,
    /// The most telling reason that a signature did not count.
    cause: Option<Rejection>,
    /// Why something could not be fetched. It might have been the good signature.
    error: Option<TransientError>,
}

impl Search<'_> {
    /// Whether the image is verified, and for how long.
    async fn run(mut self) -> Result<CacheEntry, TransientError> {
        let tag = self.digest.replace(':', "-");
        let (attestations, referrers): (Vec<_>, Vec<_>) = self
            .referrers(&tag)
            .await?
            .into_iter()
            .partition(|found| is_attestation(&found.annotations));
        let newest = referrers.iter().rev().take(MAX_REFERRERS).map(|found| found.digest.clone());
        let rest = attestations.into_iter().take(1).map(|found| found.digest);
        let mut cut_short = referrers.len() > MAX_REFERRERS;
        for names in [newest.collect(), vec![format!("{tag}.sig")], rest.collect()] {
            self.left = MAX_SIGNATURES;
            for name in names {
                let tried = self.try_manifest(&name).await;
                if let Some(valid_for) = self.go_on_past(tried)? {
                    let lifetimes = (VERIFIED.0.min(valid_for), VERIFIED.1.min(valid_for));
                    return Ok(entry(ImageAnswer::Digest(self.digest.to_owned()), lifetimes));
                }
                if self.left == 0 {
                    cut_short = true;
                    break;
                }
            }
        }
        let more = if cut_short { "; it has more signatures than are looked at" } else { "" };
        let cause = self.cause.map_or_else(
            || "it has no signature of a kind that the policy trusts".into(),
            |cause| cause.to_string(),
        );
        self.error.map_or(Ok(entry(ImageAnswer::Refused(cause + more), REFUSED)), Err)
    }

    /// The image's referrers that may be signatures.
    async fn referrers(&mut self, fallback_tag: &str) -> Result<Vec<Descriptor>, TransientError> {
        let listed = self.session.pages(&format!("referrers/{}", self.digest)).await;
        let mut indexes = self.go_on_past(listed)?;
        if indexes.is_empty() {
            let fallback = self.session.manifest(fallback_tag).await;
            indexes.extend(self.go_on_past(fallback)?);
        }
        let referrers = indexes.into_iter().flat_map(|index| read(index).manifests).flatten();
        let may_be =
            |kind: &str| kind.starts_with(BUNDLE) || kind == NOTATION || UNTYPED.contains(&kind);
        Ok(referrers.filter(|referrer| may_be(&referrer.artifact_type)).collect())
    }

    /// A good signature may be elsewhere. Only a registry that asks for a pause ends the search.
    fn go_on_past<T: Default>(
        &mut self,
        fetched: Result<T, TransientError>,
    ) -> Result<T, TransientError> {
        match fetched {
            Err(error) if !matches!(error, TransientError::Pending { .. }) => {
                self.error.get_or_insert(error);
                Ok(T::default())
            }
            fetched => fetched,
        }
    }

    async fn try_manifest(&mut self, name: &str) -> Result<Option<Duration>, TransientError> {
        let manifest = self.session.manifest(name).await?.map(read).unwrap_or_default();
        if is_attestation(&manifest.annotations)
            && std::mem::replace(&mut self.saw_attestation, true)
        {
            return Ok(None);
        }
        for layer in manifest.layers.unwrap_or_default().into_iter().rev() {
            let form = match layer.media_type.as_str() {
                LEGACY => Form::CosignLegacy,
                kind if kind.starts_with(BUNDLE) => Form::CosignBundle,
                _ if manifest.artifact_type == NOTATION
                    || manifest.config.media_type == NOTATION =>
                {
                    Form::Notation
                }
                _ => continue,
            };
            if self.left == 0 || !self.signers.iter().any(|signer| signer.reads(form)) {
                continue;
            }
            self.left -= 1;
            let Some(content) = self.session.blob(&layer.digest).await? else { continue };
            let evidence = Evidence {
                form,
                media_type: layer.media_type,
                content: content.into(),
                annotations: layer.annotations.unwrap_or_default(),
            };
            if let Some(valid_for) = self.verify(&evidence) {
                return Ok(Some(valid_for));
            }
        }
        Ok(None)
    }

    fn verify(&mut self, evidence: &Evidence) -> Option<Duration> {
        let now = SystemTime::now();
        for signer in self.signers.iter().filter(|signer| signer.reads(evidence.form)) {
            match signer.verify(evidence, self.digest, now) {
                Ok(until) => {
                    return Some(until.map_or(Duration::MAX, |until| {
                        until.duration_since(now).unwrap_or_default()
                    }));
                }
                Err(rejection) => self.cause = self.cause.take().max(Some(rejection)),
            }
        }
        None
    }
}
