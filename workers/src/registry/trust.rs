//! Whose signatures a rule trusts. Keys and roots that are stored elsewhere can change at any time.

use std::sync::Arc;

use parking_lot::Mutex;
use usher_cel::json::Document;
use usher_proto::{
    images::{self as spec, Cosign, KeyRef, Keyless, Notation, VerifyTimestamp},
    remote::BundleKind,
};
use usher_signatures::{
    Form, NotationTrust, Rejection, Signer, SignerError, SigstoreRoot, Subject,
};

use super::{OwnObjects, TufRepository, fault::Fault};
use crate::{
    kubernetes::{
        config_data::stored_value,
        field::{FieldError, FieldPath},
        names,
    },
    objects::{LookupError, ObjectQuery, Objects},
    runtime::{TransientError, fingerprint},
};

/// A rule's `trust`.
pub(super) struct Trust {
    entries: Vec<Entry>,
    /// A hash of the entries as they are written.
    written: String,
    /// A hash of all else that an answer depends on.
    rule_scope: String,
    /// The signers, if they can never change.
    fixed: Option<Arc<Signers>>,
    /// The signers that were last made, and what from.
    last: Mutex<Option<(Vec<Source>, Arc<Signers>)>>,
}

/// The signers that a rule trusts at one time.
pub(super) struct Signers {
    all: Vec<Arc<Signer>>,
    /// Why some entry gives no signer.
    pub(super) problem: Option<Fault>,
    /// A hash of the stored keys and roots. Empty if there can be none.
    pub(super) stored: String,
    /// What is known of a statement holds only under the same.
    pub(super) trust_scope: String,
    /// An answer about an image holds only under the same.
    pub(super) scope: Arc<str>,
}

enum Entry {
    Fixed(Arc<Signer>),
    StoredKey { query: ObjectQuery, key: String },
    Refreshed { keyless: Keyless, repository: Arc<TufRepository>, initial: Option<Arc<Signer>> },
}

/// The object that an entry is read from, if it has one.
type Source = Result<Option<Arc<Document>>, LookupError>;

impl Trust {
    pub(super) fn compile(
        spec: &[spec::Trust],
        rule_scope: String,
        own: OwnObjects<'_>,
        at: &FieldPath,
    ) -> Result<Self, FieldError> {
        let entries =
            spec.iter().enumerate().map(|(index, it)| Entry::compile(it, own, &at.item(index)));
        Ok(Self::new(entries.collect::<Result<_, _>>()?, fingerprint(&spec), rule_scope))
    }

    pub(super) fn of_nobody(rule_scope: String) -> Self {
        Self::new(Vec::new(), String::new(), rule_scope)
    }

    fn new(entries: Vec<Entry>, written: String, rule_scope: String) -> Self {
        let mut trust = Self { entries, written, rule_scope, fixed: None, last: Mutex::default() };
        if trust.entries.iter().all(|entry| matches!(entry, Entry::Fixed(_))) {
            trust.fixed = Some(trust.signers(&Objects::default(), None));
        }
        trust
    }

    /// The signers now. `own_roots` has the roots that this process has refreshed by itself.
    pub(super) fn signers(
        &self,
        objects: &Objects,
        own_roots: Option<&Mutex<Option<Arc<Document>>>>,
    ) -> Arc<Signers> {
        if let Some(fixed) = &self.fixed {
            return fixed.clone();
        }
        let own_roots = own_roots.and_then(|roots| roots.lock().clone());
        let sources =
            Vec::from_iter(self.entries.iter().map(|entry| entry.source(objects, &own_roots)));
        let mut last = self.last.lock();
        match &*last {
            Some((known, signers)) if known.iter().zip(&sources).all(is_same) => signers.clone(),
            _ => {
                let signers = Arc::new(self.make_signers(&sources));
                *last = Some((sources, signers.clone()));
                signers
            }
        }
    }

    pub(super) fn stored_keys(&self) -> impl Iterator<Item = &ObjectQuery> {
        self.entries.iter().filter_map(|entry| match entry {
            Entry::StoredKey { query, .. } => Some(query),
            _ => None,
        })
    }

    pub(super) fn tuf_repositories(&self) -> impl Iterator<Item = &Arc<TufRepository>> {
        self.entries.iter().filter_map(|entry| match entry {
            Entry::Refreshed { repository, .. } => Some(repository),
            _ => None,
        })
    }

    fn make_signers(&self, sources: &[Source]) -> Signers {
        let (mut all, mut problem, mut texts) = (Vec::new(), None, Vec::new());
        for (entry, source) in self.entries.iter().zip(sources) {
            let text = source.as_ref().ok().and_then(|object| entry.text_in(object.as_ref()?));
            let signer =
                source.clone().map_err(Fault::from).and_then(|_| entry.signer(text.as_deref()));
            texts.push(text.filter(|_| signer.is_ok()));
            all.extend(signer.map_err(|fault| fault.keep_in(&mut problem)));
        }
        let can_change = self.entries.iter().any(|entry| !matches!(entry, Entry::Fixed(_)));
        let stored = if can_change { fingerprint(&(texts, all.len())) } else { String::new() };
        let trust_scope = fingerprint(&(&self.written, &stored));
        let scope = fingerprint(&(&trust_scope, &self.rule_scope)).into();
        Signers { all, problem, stored, trust_scope, scope }
    }
}

fn is_same(sources: (&Source, &Source)) -> bool {
    match sources {
        (Ok(Some(a)), Ok(Some(b))) => Arc::ptr_eq(a, b),
        (Ok(None), Ok(None)) => true,
        (Err(a), Err(b)) => a == b,
        _ => false,
    }
}

impl Signers {
    pub(super) fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub(super) fn reading(&self, form: Form) -> impl Iterator<Item = &Arc<Signer>> {
        self.all.iter().filter(move |signer| signer.reads(form))
    }

    /// What `accept` gives for the first signer that it accepts, or else the most telling rejection.
    pub(super) fn first_to<T>(
        &self,
        form: Form,
        accept: impl Fn(&Signer) -> Result<T, Rejection>,
    ) -> Result<T, Option<Rejection>> {
        let mut closest = None;
        for signer in self.reading(form) {
            match accept(signer) {
                Ok(accepted) => return Ok(accepted),
                Err(rejection) => closest = closest.max(Some(rejection)),
            }
        }
        Err(closest)
    }
}

impl Entry {
    fn compile(
        trust: &spec::Trust,
        own: OwnObjects<'_>,
        at: &FieldPath,
    ) -> Result<Self, FieldError> {
        let signer = match (&trust.cosign, &trust.notation) {
            (Some(Cosign { key: Some(key), key_ref: None, keyless: None }), None) => {
                Signer::cosign_key(key)
            }
            (Some(Cosign { key: None, key_ref: Some(stored), keyless: None }), None) => {
                return Self::stored_key(
                    stored,
                    own.namespace,
                    &at.field("cosign").field("keyRef"),
                );
            }
            (Some(Cosign { key: None, key_ref: None, keyless: Some(keyless) }), None) => {
                return Self::keyless(keyless, own, at);
            }
            (None, Some(notation)) => notation_signer(notation),
            _ => {
                return Err(at.error(
                    "needs exactly one of cosign.key, cosign.keyRef, cosign.keyless and notation",
                ));
            }
        };
        Ok(Self::Fixed(signer.map_err(|cause| at.error(cause))?.into()))
    }

    fn stored_key(
        KeyRef { kind, name, key }: &KeyRef,
        namespace: &str,
        at: &FieldPath,
    ) -> Result<Self, FieldError> {
        at.field("name").require(names::is_subdomain(name), "is not an object's name")?;
        let kind = if *kind == BundleKind::Secret { "Secret" } else { "ConfigMap" };
        Ok(Self::StoredKey {
            query: ObjectQuery::one("v1", kind, namespace, name),
            key: key.clone().unwrap_or_else(|| "cosign.pub".into()),
        })
    }

    fn keyless(keyless: &Keyless, own: OwnObjects<'_>, at: &FieldPath) -> Result<Self, FieldError> {
        let has_one_subject = keyless.subject.is_some() != keyless.subject_regex.is_some();
        at.require(has_one_subject, "needs either subject or subjectRegex")?;
        let signer = keyless_signer(keyless, keyless.trusted_root.as_deref());
        let signer = Arc::new(signer.map_err(|cause| at.error(cause))?);
        let Some(tuf) = &keyless.tuf else { return Ok(Self::Fixed(signer)) };
        let at = at.field("cosign").field("keyless").field("tuf");
        let repository = Arc::new(TufRepository::compile(tuf, own, &at)?);
        // Whoever names a mirror of their own has not chosen to trust the public root.
        let initial = (keyless.trusted_root.is_some() || repository.is_public()).then_some(signer);
        Ok(Self::Refreshed { keyless: keyless.clone(), repository, initial })
    }

    fn source(&self, objects: &Objects, own_roots: &Option<Arc<Document>>) -> Source {
        match self {
            Self::Fixed(_) => Ok(None),
            Self::StoredKey { query, .. } => objects.find_one(query).map(Some),
            Self::Refreshed { repository, .. } => match &repository.shared_in {
                Some(query) => Ok(objects.watched(query)?.and_then(|mut found| found.pop())),
                None => Ok(own_roots.clone()),
            },
        }
    }

    /// Its key or its root, in the object that it is read from.
    fn text_in(&self, object: &Document) -> Option<String> {
        match self {
            Self::Fixed(_) => None,
            Self::StoredKey { key, .. } => {
                String::from_utf8(stored_value(object.root(), key)?).ok()
            }
            Self::Refreshed { repository, .. } => {
                let stored = object.root().at(&["data", &repository.id]).as_str()?;
                Some(super::RefreshedRoot::read(stored)?.trusted_root)
            }
        }
    }

    fn signer(&self, text: Option<&str>) -> Result<Arc<Signer>, Fault> {
        match (self, text) {
            (Self::Fixed(signer), _) | (Self::Refreshed { initial: Some(signer), .. }, None) => {
                Ok(signer.clone())
            }
            (Self::StoredKey { query, key }, None) => {
                Err(Fault::Lasting(format!("the {query} has no key {key:?}")))
            }
            (Self::StoredKey { query, key }, Some(pem)) => (Signer::cosign_key(pem).map(Arc::new))
                .map_err(|cause| {
                    Fault::Lasting(format!("{key:?} of the {query} cannot be used: {cause}"))
                }),
            (Self::Refreshed { repository, .. }, None) => {
                let cause =
                    format!("no trusted root has been fetched from {} yet", repository.mirror);
                Err(TransientError::Pending { cause, seconds: 1 }.into())
            }
            (Self::Refreshed { keyless, .. }, root) => keyless_signer(keyless, root)
                .map(Arc::new)
                .map_err(|cause| Fault::Lasting(cause.to_string())),
        }
    }
}

/// The signer under a root's JSON, or else under Sigstore's public root.
fn keyless_signer(keyless: &Keyless, root: Option<&str>) -> Result<Signer, SignerError> {
    let subject = match &keyless.subject_regex {
        Some(regex) => Subject::Regex(regex),
        None => Subject::Exact(keyless.subject.as_deref().unwrap_or_default()),
    };
    let root = root.map_or_else(SigstoreRoot::public, SigstoreRoot::from_json)?;
    Signer::cosign_keyless(&keyless.issuer, subject, &root)
}

fn notation_signer(notation: &Notation) -> Result<Signer, SignerError> {
    Signer::notation(&NotationTrust {
        certificates: notation.certificates.as_deref(),
        signing_authorities: notation.signing_authorities.as_deref(),
        timestamp_authorities: notation.timestamp_authorities.as_deref(),
        requires_timestamp: notation.verify_timestamp == Some(VerifyTimestamp::Always),
        identities: &notation.identities,
    })
}
