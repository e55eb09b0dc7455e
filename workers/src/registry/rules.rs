//! Which images a policy is about, and what it asks of each.

use std::sync::Arc;

use usher_proto::{
    images::{Attestation, ImageRule, ImagesSpec, SignatureNeed, Unmatched},
    worker::PolicyVersion,
};

use super::{
    ImageQuery, TufRepository,
    access::Access,
    attestations::{PredicateCheck, Requirement},
    trust::Trust,
};
use crate::{
    kubernetes::{
        field::{FieldError, FieldPath},
        image::{self, Reference},
    },
    objects::{ObjectQuery, Objects},
    runtime::fingerprint,
};

const MAX_ATTESTATIONS: usize = 16;
/// The predicate types that `cosign attest --type` has names for.
const COSIGN_TYPES: [(&str, &str); 10] = [
    ("slsaprovenance", "https://slsa.dev/provenance/v0.2"),
    ("slsaprovenance02", "https://slsa.dev/provenance/v0.2"),
    ("slsaprovenance1", "https://slsa.dev/provenance/v1"),
    ("link", "https://in-toto.io/Link/v1"),
    ("spdx", "https://spdx.dev/Document"),
    ("spdxjson", "https://spdx.dev/Document"),
    ("cyclonedx", "https://cyclonedx.org/bom"),
    ("vuln", "https://cosign.sigstore.dev/attestation/vuln/v1"),
    ("openvex", "https://openvex.dev/ns"),
    ("custom", "https://cosign.sigstore.dev/attestation/v1"),
];

/// What one policy asks of images.
pub struct ImageRules {
    /// The policy, as other replicas know it.
    pub policy: PolicyVersion,
    pub(crate) rules: Vec<Arc<Rule>>,
    pub(crate) unmatched: Unmatched,
    pub(super) access: Access,
    /// Pods are pinned to the digest that was verified.
    pub(crate) pins: bool,
    pub(crate) uses_pod_secrets: bool,
    /// Whether a digest's metadata is wanted, in place of its signatures.
    pub(super) reads_metadata: bool,
}

/// What is asked of the images that match some patterns.
pub(crate) struct Rule {
    pub(crate) patterns: Vec<String>,
    /// Where it is in its policy.
    pub(crate) at: FieldPath,
    pub(super) trust: Trust,
    pub(super) needs_signature: bool,
    pub(super) attestations: Vec<Requirement>,
    pub(super) signature_repository: Option<String>,
}

/// Where the objects are that a policy names, or that Usher keeps for it.
#[derive(Clone, Copy)]
pub(crate) struct OwnObjects<'a> {
    pub(crate) namespace: &'a str,
    /// The ConfigMap in which the leader shares trusted roots. `None` without an installation.
    pub(crate) trusted_roots: Option<&'a str>,
}

/// Compiles the validations of the attestation at a path.
type CompileCheck = fn(&Attestation, &FieldPath) -> Result<Arc<dyn PredicateCheck>, FieldError>;

/// What each rule of one policy is compiled with.
struct Compiler<'a> {
    spec: &'a ImagesSpec,
    own: OwnObjects<'a>,
    compile_check: CompileCheck,
}

impl ImageRules {
    pub(crate) fn compile(
        spec: &ImagesSpec,
        policy: PolicyVersion,
        pins: bool,
        own: OwnObjects<'_>,
        compile_check: CompileCheck,
    ) -> Result<Self, FieldError> {
        let at = FieldPath::spec().field("images");
        let compiler = Compiler { spec, own, compile_check };
        let rules = if spec.rules.is_empty() {
            let (patterns, trust) = (spec.patterns.clone(), spec.trust.clone());
            vec![
                compiler
                    .rule(&ImageRule { patterns, trust, ..ImageRule::default() }, at.clone())?,
            ]
        } else {
            let is_alone = spec.patterns.is_empty() && spec.trust.is_empty();
            at.require(is_alone, "takes either rules, or patterns and trust")?;
            let rules = spec.rules.iter().enumerate();
            let rules =
                rules.map(|(index, rule)| compiler.rule(rule, at.field("rules").item(index)));
            rules.collect::<Result<_, _>>()?
        };
        Ok(Self {
            policy,
            rules,
            unmatched: spec.unmatched,
            access: Access::compile(spec, own.namespace, &at)?,
            pins,
            uses_pod_secrets: spec.pod_pull_secrets == Some(true),
            reads_metadata: false,
        })
    }

    /// The rules for reading any image's metadata, with these pull Secrets.
    pub(crate) fn for_metadata(secrets: &[String], own_namespace: &str) -> Self {
        let query = |name: &String| ObjectQuery::one("v1", "Secret", own_namespace, name);
        let rule = Rule {
            patterns: vec!["**".into()],
            at: FieldPath::default(),
            trust: Trust::of_nobody(fingerprint(&("metadata", secrets))),
            needs_signature: false,
            attestations: Vec::new(),
            signature_repository: None,
        };
        Self {
            policy: PolicyVersion::default(),
            rules: vec![rule.into()],
            unmatched: Unmatched::Allow,
            access: Access { secrets: secrets.iter().map(query).collect(), ..Access::default() },
            pins: false,
            uses_pod_secrets: false,
            reads_metadata: true,
        }
    }

    /// The first rule with a pattern that matches the image.
    pub(crate) fn rule_for(&self, image: &Reference) -> Option<&Arc<Rule>> {
        let usual_name = image.usual_repository();
        self.rules.iter().find(|rule| {
            rule.matches(&image.repository)
                || usual_name.as_ref().is_some_and(|it| rule.matches(it))
        })
    }

    /// The question about an image. `None` if the policy asks nothing of its registry.
    pub fn query(self: &Arc<Self>, objects: &Objects, image: Reference) -> Option<ImageQuery> {
        let rule =
            self.rule_for(&image).filter(|rule| rule.needs_evidence() || self.reads_metadata)?;
        Some(self.query_under(rule, objects, image))
    }

    /// The question about an image whose rule is known.
    pub(crate) fn query_under(
        self: &Arc<Self>,
        rule: &Arc<Rule>,
        objects: &Objects,
        image: Reference,
    ) -> ImageQuery {
        ImageQuery {
            rules: self.clone(),
            rule: rule.clone(),
            objects: objects.clone(),
            image,
            pod_logins: Vec::new(),
        }
    }

    /// Whether the image is looked up in its registry.
    pub fn covers(&self, image: &Reference) -> bool {
        self.rule_for(image).is_some_and(|rule| rule.needs_evidence())
    }

    /// The objects in Usher's namespace that the policy names.
    pub(crate) fn named_objects(&self) -> impl Iterator<Item = &ObjectQuery> {
        self.access
            .secrets
            .iter()
            .chain(self.rules.iter().flat_map(|rule| rule.trust.stored_keys()))
    }

    /// The repositories from which its trusted roots are refreshed.
    pub fn tuf_repositories(&self) -> impl Iterator<Item = &Arc<TufRepository>> {
        self.rules.iter().flat_map(|rule| rule.trust.tuf_repositories())
    }

    /// Why some of its `trust` cannot be used.
    pub(crate) fn problem(&self, objects: &Objects) -> Option<String> {
        let problem =
            self.rules.iter().find_map(|rule| rule.trust.signers(objects, None).problem.clone());
        problem.map(|problem| problem.to_string())
    }
}

impl std::fmt::Debug for ImageRules {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("ImageRules").field(&self.policy.name).finish()
    }
}

impl Rule {
    pub(crate) fn matches(&self, repository: &str) -> bool {
        self.patterns.iter().any(|pattern| image::matches(pattern, repository))
    }

    pub(crate) fn needs_evidence(&self) -> bool {
        self.needs_signature || !self.attestations.is_empty()
    }
}

impl Compiler<'_> {
    fn rule(&self, rule: &ImageRule, at: FieldPath) -> Result<Arc<Rule>, FieldError> {
        at.field("patterns").require(!rule.patterns.is_empty(), "needs at least one pattern")?;
        for (index, pattern) in rule.patterns.iter().enumerate() {
            at.field("patterns").item(index).require(
                could_match(pattern),
                "could match nothing; write the whole repository with no tag, like docker.io/library/nginx or registry.example.com/**",
            )?;
        }
        let needs_signature = rule.signature != Some(SignatureNeed::NotRequired);
        require_fitting_trust(rule, needs_signature, &at)?;
        let is_repository = rule.signature_repository.as_deref().is_none_or(is_whole_repository);
        at.field("signatureRepository").require(
            is_repository,
            "must be a whole repository with no tag, like registry.example.com/signatures",
        )?;
        let ImagesSpec { registries, image_pull_secrets, .. } = self.spec;
        let asked = (needs_signature, &rule.attestations, &rule.signature_repository);
        let scope = fingerprint(&(asked, registries, image_pull_secrets));
        Ok(Arc::new(Rule {
            patterns: rule.patterns.clone(),
            trust: Trust::compile(&rule.trust, scope, self.own, &at.field("trust"))?,
            needs_signature,
            attestations: self.attestations(&rule.attestations, &at.field("attestations"))?,
            signature_repository: rule.signature_repository.clone(),
            at,
        }))
    }

    fn attestations(
        &self,
        all: &[Attestation],
        at: &FieldPath,
    ) -> Result<Vec<Requirement>, FieldError> {
        at.require(all.len() <= MAX_ATTESTATIONS, "may hold at most 16 attestations")?;
        let compile = |(index, attestation): (usize, &Attestation)| {
            let Attestation { predicate_type, validations } = attestation;
            let at = at.item(index);
            require_uri(predicate_type, &at.field("predicateType"))?;
            let check = (!validations.is_empty()).then(|| (self.compile_check)(attestation, &at));
            Ok(Requirement { predicate_type: predicate_type.clone(), check: check.transpose()? })
        };
        all.iter().enumerate().map(compile).collect()
    }
}

fn require_fitting_trust(
    rule: &ImageRule,
    needs_signature: bool,
    at: &FieldPath,
) -> Result<(), FieldError> {
    if !needs_signature && rule.attestations.is_empty() {
        let unused = "has no effect with signature: NotRequired and no attestations";
        at.field("signatureRepository").require(rule.signature_repository.is_none(), unused)?;
        return at.field("trust").require(rule.trust.is_empty(), unused);
    }
    at.field("trust").require(!rule.trust.is_empty(), "needs at least one entry")?;
    let can_attest =
        rule.attestations.is_empty() || rule.trust.iter().any(|it| it.cosign.is_some());
    at.field("trust")
        .require(can_attest, "needs a cosign entry, since Notation makes no attestations")
}

fn require_uri(predicate_type: &str, at: &FieldPath) -> Result<(), FieldError> {
    match COSIGN_TYPES.iter().find(|(name, _)| *name == predicate_type) {
        Some((_, uri)) => Err(at.error(format!("is cosign's name for {uri}; write that"))),
        None => at.require(
            predicate_type.contains(':') && !predicate_type.contains(char::is_whitespace),
            "must be a URI, like https://slsa.dev/provenance/v1",
        ),
    }
}

fn is_whole_repository(name: &str) -> bool {
    Reference::parse(name).is_some_and(|parsed| parsed.repository == name)
}

/// Whether some normalised name matches a pattern. With `unmatched: Allow`, one that none matches
/// would switch the policy off.
fn could_match(pattern: &str) -> bool {
    let fillings =
        [("x.y/x/x", "x.y"), ("x/x", "x"), ("x/x", "1"), ("x", "x"), ("/x/x", "x"), ("1/x", "1")];
    let mut samples =
        fillings.iter().map(|(across, within)| pattern.replace("**", across).replace('*', within));
    samples.any(|sample| is_whole_repository(&sample))
}
