//! Which images a policy is about, whose signatures it trusts, and how it reaches their registries.

use usher_proto::{
    images::{Cosign, ImagesSpec, Keyless, Notation, Trust},
    worker::PolicyVersion,
};
use usher_signatures::{Signer, Subject};

use super::access::Access;
use crate::{
    kubernetes::{
        field::{FieldError, FieldPath},
        image::{self, Reference},
    },
    objects::ObjectQuery,
    runtime::fingerprint,
};

/// What one policy asks of images.
pub struct ImageRules {
    /// The policy, as other replicas know it.
    pub policy: PolicyVersion,
    patterns: Vec<String>,
    pub(super) signers: Vec<Signer>,
    pub(super) access: Access,
    /// Pods are pinned to the digest that was verified.
    pub(crate) pins: bool,
    /// Whether a digest's metadata is wanted, in place of its signatures.
    pub(super) reads_metadata: bool,
    /// A hash of the trust and the access. An answer holds only under the same.
    pub(super) scope: String,
}

impl ImageRules {
    pub(crate) fn compile(
        spec: &ImagesSpec,
        policy: PolicyVersion,
        pins: bool,
        own_namespace: &str,
        at: &FieldPath,
    ) -> Result<Self, FieldError> {
        at.field("patterns").require(!spec.patterns.is_empty(), "needs at least one pattern")?;
        at.field("trust").require(!spec.trust.is_empty(), "needs at least one entry")?;
        for (index, pattern) in spec.patterns.iter().enumerate() {
            at.field("patterns").item(index).require(
                could_match(pattern),
                "could match nothing; write the whole repository with no tag, like docker.io/library/nginx or registry.example.com/**",
            )?;
        }
        let signers = spec.trust.iter().enumerate();
        let signers = signers.map(|(index, trust)| signer(trust, &at.field("trust").item(index)));
        Ok(Self {
            policy,
            patterns: spec.patterns.clone(),
            signers: signers.collect::<Result<_, _>>()?,
            access: Access::compile(spec, own_namespace, at)?,
            pins,
            reads_metadata: false,
            scope: fingerprint(&(&spec.trust, &spec.registries, &spec.image_pull_secrets)),
        })
    }

    /// The rules for reading any image's metadata, with these pull Secrets.
    pub(crate) fn for_metadata(secrets: &[String], own_namespace: &str) -> Self {
        let query = |name: &String| ObjectQuery::one("v1", "Secret", own_namespace, name);
        let mut access = Access::default();
        access.secrets.extend(secrets.iter().map(query));
        Self {
            policy: PolicyVersion::default(),
            patterns: vec!["**".into()],
            signers: Vec::new(),
            access,
            pins: false,
            reads_metadata: true,
            scope: fingerprint(&("metadata", secrets)),
        }
    }

    /// Whether a pattern matches the image's repository.
    pub fn covers(&self, image: &Reference) -> bool {
        self.patterns.iter().any(|pattern| image::matches(pattern, &image.repository))
    }

    pub(crate) fn pull_secrets(&self) -> &[ObjectQuery] {
        &self.access.secrets
    }
}

impl std::fmt::Debug for ImageRules {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("ImageRules").field(&self.patterns).finish()
    }
}

/// Whether some normalised name matches a pattern. With `unmatched: Allow`, one that none matches
/// would switch the policy off.
fn could_match(pattern: &str) -> bool {
    let is_whole = |sample: String| {
        Reference::parse(&sample).is_some_and(|parsed| parsed.repository == sample)
    };
    let fillings =
        [("x.y/x/x", "x.y"), ("x/x", "x"), ("x/x", "1"), ("x", "x"), ("/x/x", "x"), ("1/x", "1")];
    fillings
        .into_iter()
        .any(|(across, within)| is_whole(pattern.replace("**", across).replace('*', within)))
}

fn signer(trust: &Trust, at: &FieldPath) -> Result<Signer, FieldError> {
    let signer = match (&trust.cosign, &trust.notation) {
        (Some(Cosign { key: Some(key), keyless: None }), None) => Signer::cosign_key(key),
        (Some(Cosign { key: None, keyless: Some(keyless) }), None) => {
            let Keyless { issuer, subject, subject_regex, trusted_root } = keyless;
            let subject = match (subject, subject_regex) {
                (Some(subject), None) => Subject::Exact(subject),
                (None, Some(regex)) => Subject::Regex(regex),
                _ => return Err(at.error("needs either subject or subjectRegex")),
            };
            Signer::cosign_keyless(issuer, subject, trusted_root)
        }
        (None, Some(Notation { certificates, identities })) => {
            Signer::notation(certificates, identities)
        }
        _ => return Err(at.error("needs exactly one of cosign.key, cosign.keyless and notation")),
    };
    signer.map_err(|cause| at.error(cause))
}
