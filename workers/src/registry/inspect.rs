//! Asks a registry what a tag means, or whether a digest has what its rule asks for.

use std::{sync::Arc, time::Duration};

use serde::Deserialize;
use tokio::time::Instant;

use super::{
    CacheEntry, ImageAnswer, ImageQuery,
    attestations::Attestation,
    fault::Fault,
    metadata,
    registries::Registries,
    search::{Found, Search},
    session::Session,
    signatures::Signature,
    trust::Signers,
};
use crate::kubernetes::image::{Version, is_tag};

/// The lifetimes of each kind of answer: when it is refreshed if it is in use, and when it is no
/// longer used.
const TAG: (Duration, Duration) = (Duration::from_secs(10), Duration::from_secs(15));
const VERIFIED: (Duration, Duration) = (Duration::from_mins(30), MAX_LIFETIME);
/// A refusal's lifetimes are brief, since an image is often pushed a moment before it is signed.
const REFUSED: (Duration, Duration) = (Duration::from_secs(10), Duration::from_secs(10));
/// The longest that any answer is used.
pub(crate) const MAX_LIFETIME: Duration = Duration::from_hours(6);

#[derive(Deserialize)]
struct TagPage {
    tags: Vec<String>,
}

pub(super) async fn answer(
    registries: &Registries,
    query: &ImageQuery,
    signers: &Arc<Signers>,
) -> Result<CacheEntry, Fault> {
    let session = Session::open(registries, query).await?;
    match &query.image.version {
        Version::Digest(digest) if !query.rules.reads_metadata => {
            verify(&session, query, signers, digest).await
        }
        version => {
            match read(&session, version).await {
                // As Kyverno does, for a registry on a developer's own machine.
                Err(_) if query.rules.reads_metadata && is_on_loopback(session.host) => {
                    read(&session.without_tls(), version).await
                }
                answered => answered,
            }
        }
    }
}

pub(super) fn refusal(cause: String) -> CacheEntry {
    entry(ImageAnswer::Refused(cause), REFUSED)
}

/// A repository's tags, less those under which signatures are kept.
pub(super) async fn tags(
    registries: &Registries,
    query: &ImageQuery,
) -> Result<Vec<String>, Fault> {
    let pages = Session::open(registries, query).await?.tag_pages().await?;
    let pages = pages.iter().filter_map(|page| serde_json::from_slice::<TagPage>(page).ok());
    let tags = pages.flat_map(|page| page.tags);
    Ok(tags.filter(|tag| is_tag(tag) && !tag.starts_with("sha256-")).collect())
}

fn is_on_loopback(host: &str) -> bool {
    matches!(host.split(':').next(), Some("localhost" | "127.0.0.1"))
}

/// A tag's digest, or a digest's metadata.
async fn read(session: &Session<'_>, version: &Version) -> Result<CacheEntry, Fault> {
    Ok(match version {
        Version::Tag(tag) => match session.resolve(tag).await? {
            Some(digest) => entry(ImageAnswer::Digest(digest), TAG),
            None => refusal("its registry has no such tag".into()),
        },
        Version::Digest(digest) => match metadata::read(session, digest).await? {
            Some(json) => entry(ImageAnswer::Metadata(json.to_string().into()), VERIFIED),
            None => refusal("its registry has no such image".into()),
        },
    })
}

async fn verify(
    session: &Session<'_>,
    query: &ImageQuery,
    signers: &Arc<Signers>,
    digest: &str,
) -> Result<CacheEntry, Fault> {
    if let Some(problem) = signers.problem.as_ref().filter(|_| signers.is_empty()) {
        return Err(problem.clone());
    }
    let started = Instant::now();
    let mut search = Search::new(session, digest);
    let mut valid_for = MAX_LIFETIME;
    // `None` stands for the signature.
    let mut sought = Vec::from_iter(query.rule.needs_signature.then_some(None));
    sought.extend(query.rule.attestations.iter().map(Some));
    for attestation in sought {
        let found = match attestation {
            None => search.find(Signature::new(session, signers, digest)).await?,
            Some(required) => {
                search.find(Attestation::new(session, signers, digest, required)).await?
            }
        };
        match (found, &signers.problem) {
            (Found::ValidFor(time), _) => valid_for = valid_for.min(time),
            (Found::Nothing { cause }, None) => return Ok(refusal(cause)),
            (Found::Nothing { cause }, Some(problem)) => return Err(problem.after(&cause)),
        }
    }
    Ok(CacheEntry {
        answer: ImageAnswer::Digest(digest.to_owned()),
        refresh_at: started + VERIFIED.0.min(valid_for),
        expires_at: started + valid_for,
    })
}

fn entry(answer: ImageAnswer, (refresh, expiry): (Duration, Duration)) -> CacheEntry {
    let now = Instant::now();
    CacheEntry { answer, refresh_at: now + refresh, expires_at: now + expiry }
}
