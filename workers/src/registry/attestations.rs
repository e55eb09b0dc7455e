//! The search for an attestation that the rule trusts, and whose predicate passes.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use usher_signatures::{Evidence, Form, Rejection, Statement, claimed_predicate_type};

use super::{
    fault::Fault,
    manifest::{Annotations, Descriptor},
    registries::LARGE_BYTES,
    search::Goal,
    session::Session,
    transport::MAX_BYTES,
    trust::Signers,
};
use crate::runtime::fingerprint;

/// The largest layer. Its statement is in base64, so that may have three quarters as much.
const MAX_LAYER_BYTES: usize = 32 << 20;

/// What a predicate must meet.
pub(crate) trait PredicateCheck: Send + Sync {
    /// For how long from `now` the predicate of an in-toto statement passes, or why it does not.
    fn passes_for(&self, statement: &[u8], now: SystemTime) -> Result<Duration, String>;
}

/// One of a rule's `attestations`.
pub(super) struct Requirement {
    pub(super) predicate_type: String,
    /// `None` if it only has to exist.
    pub(super) check: Option<Arc<dyn PredicateCheck>>,
}

/// What a layer has turned out to hold. That never changes, so it is cached.
#[derive(Clone)]
pub(super) enum Examined {
    Verified(Arc<Statement>),
    Rejected { claimed_type: Option<String>, rejection: Option<Rejection> },
}

/// Why there is no such attestation. A greater variant came closer.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Miss {
    Absent,
    Rejected(Rejection),
    TooLarge { bytes: i64 },
    Failed(String),
}

pub(super) struct Attestation<'a> {
    session: &'a Session<'a>,
    signers: &'a Arc<Signers>,
    digest: &'a str,
    required: &'a Requirement,
    miss: Miss,
}

impl Examined {
    pub(super) fn weight(&self) -> usize {
        match self {
            Self::Verified(statement) => statement.json.capacity() + statement.predicate_type.len(),
            Self::Rejected { claimed_type, .. } => claimed_type.as_ref().map_or(0, String::len),
        }
    }

    fn of(evidence: &Evidence, signers: &Signers, digest: &str) -> Self {
        match signers.first_to(evidence.form, |signer| signer.attested(evidence, digest)) {
            Ok(statement) => Self::Verified(statement.into()),
            Err(rejection) => {
                Self::Rejected { claimed_type: claimed_predicate_type(evidence), rejection }
            }
        }
    }
}

impl<'a> Attestation<'a> {
    pub(super) fn new(
        session: &'a Session<'a>,
        signers: &'a Arc<Signers>,
        digest: &'a str,
        required: &'a Requirement,
    ) -> Self {
        Self { session, signers, digest, required, miss: Miss::Absent }
    }

    /// Keeps the closest miss. Of those that fail a validation, that is the newest.
    fn missed(&mut self, miss: Miss) -> Option<Duration> {
        if miss > self.miss && !matches!(self.miss, Miss::Failed(_)) {
            self.miss = miss;
        }
        None
    }

    /// `None` if the registry lacks the layer.
    async fn examine(&self, layer: &Descriptor, form: Form) -> Result<Option<Examined>, Fault> {
        let Session { registries, scope, .. } = self.session;
        let key = fingerprint(&(scope, &self.signers.trust_scope, self.digest, &layer.annotations));
        let key = format!("{key}/{:.200}", layer.digest);
        if let Some(examined) = registries.statements.get(&key) {
            return Ok(Some(examined));
        }
        let (_turn, max_bytes) = match layer.is_larger_than(LARGE_BYTES) {
            true => (registries.large_downloads.acquire().await.ok(), MAX_LAYER_BYTES),
            false => (None, MAX_BYTES),
        };
        let Some(content) = self.session.blob(&layer.digest, max_bytes).await? else {
            return Ok(None);
        };
        let bytes = content.len();
        let (signers, digest) = (self.signers.clone(), self.digest.to_owned());
        let evidence = layer.evidence(form, content);
        let examined =
            registries.compute(bytes, move || Examined::of(&evidence, &signers, &digest)).await?;
        registries.statements.insert(key, examined.clone());
        Ok(Some(examined))
    }

    async fn check(&mut self, statement: Arc<Statement>) -> Result<Option<Duration>, Fault> {
        let Some(check) = self.required.check.clone() else { return Ok(Some(Duration::MAX)) };
        let bytes = statement.json.len();
        let work = move || check.passes_for(&statement.json, SystemTime::now());
        let checked = self.session.registries.compute(bytes, work).await?;
        Ok(checked.map_or_else(|why| self.missed(Miss::Failed(why)), Some))
    }
}

impl Goal for Attestation<'_> {
    const TAG_SUFFIX: &'static str = ".att";

    fn order<T>(mut items: Vec<T>) -> Vec<T> {
        items.reverse();
        items
    }

    fn may_be(&mut self, annotations: &Annotations) -> bool {
        // Some versions of cosign put its `--type` there, which need not be a URI.
        let named = annotations.predicate_type().filter(|kind| kind.contains(':'));
        named.is_none_or(|kind| kind == self.required.predicate_type)
    }

    fn reads(&self, form: Form) -> bool {
        matches!(form, Form::CosignBundle | Form::CosignLegacyAttestation)
    }

    async fn try_layer(
        &mut self,
        layer: &Descriptor,
        form: Form,
    ) -> Result<Option<Duration>, Fault> {
        if layer.is_larger_than(MAX_LAYER_BYTES) {
            return Ok(self.missed(Miss::TooLarge { bytes: layer.size }));
        }
        let wanted = &self.required.predicate_type;
        match self.examine(layer, form).await? {
            Some(Examined::Verified(statement)) if statement.predicate_type == *wanted => {
                self.check(statement).await
            }
            Some(Examined::Rejected { claimed_type: Some(kind), rejection: Some(rejection) })
                if kind == *wanted =>
            {
                Ok(self.missed(Miss::Rejected(rejection)))
            }
            _ => Ok(None),
        }
    }

    fn cause(&self) -> String {
        let kind = &self.required.predicate_type;
        match &self.miss {
            Miss::Absent => format!("it has no attestation of type {kind}"),
            Miss::Rejected(rejection) => {
                format!("its attestation of type {kind} does not count: {rejection}")
            }
            Miss::TooLarge { bytes } => format!(
                "its attestation of type {kind} has {bytes} bytes, which is larger than the limit of {} MiB",
                MAX_LAYER_BYTES >> 20
            ),
            Miss::Failed(why) => format!("its attestation of type {kind} does not pass: {why}"),
        }
    }
}
