//! The search for a signature that the rule trusts.

use std::{
    collections::VecDeque,
    sync::Arc,
    time::{Duration, SystemTime},
};

use bytes::Bytes;
use foldhash::HashMap;
use usher_signatures::{Evidence, Form, Rejection};

use super::{
    fault::Fault,
    manifest::{Annotations, Descriptor},
    search::Goal,
    session::Session,
    transport::MAX_BYTES,
    trust::Signers,
};

/// The predicate type of a bundle that is a signature.
const SIGNATURE: &str = "https://sigstore.dev/cosign/sign/v1";
const MAX_SHARED_BYTES: usize = 16 << 10;

pub(super) struct Signature<'a> {
    session: &'a Session<'a>,
    signers: &'a Arc<Signers>,
    digest: &'a str,
    /// The small blobs that have been fetched. In the legacy form, every signer has the same.
    blobs: HashMap<String, Bytes>,
    /// The most telling reason that a signature did not count.
    rejection: Option<Rejection>,
}

impl<'a> Signature<'a> {
    pub(super) fn new(
        session: &'a Session<'a>,
        signers: &'a Arc<Signers>,
        digest: &'a str,
    ) -> Self {
        Self { session, signers, digest, blobs: HashMap::default(), rejection: None }
    }

    fn reject(&mut self, rejection: Option<Rejection>) {
        self.rejection = self.rejection.take().max(rejection);
    }

    async fn blob(&mut self, digest: &str) -> Result<Option<Bytes>, Fault> {
        if let Some(known) = self.blobs.get(digest) {
            return Ok(Some(known.clone()));
        }
        let blob = self.session.blob(digest, MAX_BYTES).await?;
        let small = blob.clone().filter(|blob| blob.len() <= MAX_SHARED_BYTES);
        self.blobs.extend(small.map(|blob| (digest.to_owned(), blob)));
        Ok(blob)
    }
}

impl Goal for Signature<'_> {
    const TAG_SUFFIX: &'static str = ".sig";

    /// From both ends: an image is signed first, and attested for long after, or signed again.
    fn order<T>(items: Vec<T>) -> Vec<T> {
        let mut rest = VecDeque::from(items);
        let from_an_end = |turn| if turn % 2 == 0 { rest.pop_back() } else { rest.pop_front() };
        (0_usize..).map_while(from_an_end).collect()
    }

    fn may_be(&mut self, annotations: &Annotations) -> bool {
        let is_attestation = annotations.predicate_type().is_some_and(|kind| kind != SIGNATURE);
        self.reject(is_attestation.then_some(Rejection::Attestation));
        !is_attestation
    }

    fn reads(&self, form: Form) -> bool {
        form != Form::CosignLegacyAttestation && self.signers.reading(form).next().is_some()
    }

    async fn try_layer(
        &mut self,
        layer: &Descriptor,
        form: Form,
    ) -> Result<Option<Duration>, Fault> {
        if layer.is_larger_than(MAX_BYTES) {
            self.reject(Some(Rejection::Malformed("it is larger than 4 MiB")));
            return Ok(None);
        }
        let Some(content) = self.blob(&layer.digest).await? else { return Ok(None) };
        let bytes = content.len();
        let (signers, digest) = (self.signers.clone(), self.digest.to_owned());
        let evidence = layer.evidence(form, content);
        let verified =
            self.session.registries.compute(bytes, move || verify(&signers, &evidence, &digest));
        Ok(verified.await?.map_err(|rejection| self.reject(rejection)).ok())
    }

    fn cause(&self) -> String {
        let unsigned = || "it has no signature of a kind that the policy trusts".into();
        self.rejection.as_ref().map_or_else(unsigned, Rejection::to_string)
    }
}

/// For how long some signer's signature holds, or else the most telling rejection.
fn verify(
    signers: &Signers,
    evidence: &Evidence,
    digest: &str,
) -> Result<Duration, Option<Rejection>> {
    let now = SystemTime::now();
    let until = signers.first_to(evidence.form, |signer| signer.verify(evidence, digest, now))?;
    Ok(until.map_or(Duration::MAX, |until| until.duration_since(now).unwrap_or_default()))
}
