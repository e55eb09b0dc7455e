//! The `images` body: images must be signed, and Pods are pinned to what was verified.

mod admit;

use std::time::Duration;

use serde_json::json;
use usher_proto::{
    images::{Cosign, ImagesSpec, Keyless, Notation, Trust, Unmatched},
    matching::{Operation, Rule},
    policy::PolicySpec,
};
use usher_signatures::{Signer, Subject};

pub(crate) use self::admit::{Check, pin, validate};
pub use self::admit::{WARM_ANNOTATION, WARM_PREFIX};
use crate::{
    kubernetes::{
        field::{FieldError, FieldPath},
        image::{self, Reference},
    },
    matching::{listed, split_resource},
    objects::ObjectQuery,
    registry::access::Access,
    runtime::fingerprint,
};

const PREFETCH_INTERVAL: Duration = Duration::from_mins(10);

pub struct Images {
    patterns: Vec<String>,
    unmatched: Unmatched,
    pub(crate) signers: Vec<Signer>,
    pub(crate) pins: bool,
    pub(crate) access: Access,
    /// Of the trust and the access: results hold only under the same.
    pub(crate) scope: String,
    pub prefetch: Vec<Reference>,
    pub prefetch_interval: Duration,
}

impl Images {
    pub(crate) fn compile(
        spec: &ImagesSpec,
        denies: bool,
        own_namespace: &str,
    ) -> Result<Self, FieldError> {
        let at = FieldPath::spec().field("images");
        at.field("patterns").require(!spec.patterns.is_empty(), "needs at least one pattern")?;
        let patterns = spec.patterns.iter().enumerate().map(|(index, pattern)| {
            let cause = "could match nothing; write the whole repository with no tag, like docker.io/library/nginx or registry.example.com/**";
            at.field("patterns").item(index).require(could_match(pattern), cause).map(|()| pattern.clone())
        });
        at.field("trust").require(!spec.trust.is_empty(), "needs at least one entry")?;
        let signers = spec.trust.iter().enumerate().map(|(index, trust)| {
            signer(trust).map_err(|cause| at.field("trust").item(index).error(cause))
        });
        let mut images = Self {
            patterns: patterns.collect::<Result<_, _>>()?,
            unmatched: spec.unmatched,
            signers: signers.collect::<Result<_, _>>()?,
            pins: denies && spec.pin_digest != Some(false),
            access: Access::compile(spec, own_namespace, &at)?,
            scope: fingerprint(&(&spec.trust, &spec.registries, &spec.image_pull_secrets)),
            prefetch: Vec::new(),
            prefetch_interval: spec
                .prefetch
                .as_ref()
                .and_then(|prefetch| prefetch.interval)
                .map_or(PREFETCH_INTERVAL, |interval| interval.0),
        };
        let at = at.field("prefetch");
        let day = Duration::from_hours(24);
        at.field("interval").require(
            (Duration::from_secs(1)..=day).contains(&images.prefetch_interval),
            "must be from 1s to 24h",
        )?;
        for (index, name) in
            spec.prefetch.iter().flat_map(|prefetch| &prefetch.repositories).enumerate()
        {
            let repository = Reference::parse(name).filter(|repository| images.covers(repository));
            images.prefetch.push(repository.ok_or_else(|| {
                at.field("repositories")
                    .item(index)
                    .error("is not a repository that the patterns match")
            })?);
        }
        Ok(images)
    }

    pub fn covers(&self, image: &Reference) -> bool {
        self.patterns.iter().any(|pattern| image::matches(pattern, &image.repository))
    }

    pub(crate) fn queries(&self) -> &[ObjectQuery] {
        &self.access.secrets
    }
}

/// With `unmatched: Allow`, a pattern that no normalised name can match would switch the policy off.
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

fn signer(trust: &Trust) -> Result<Signer, String> {
    match (&trust.cosign, &trust.notation) {
        (Some(Cosign { key: Some(key), keyless: None }), None) => Signer::cosign_key(key),
        (
            Some(Cosign {
                key: None,
                keyless: Some(Keyless { issuer, subject, subject_regex, trusted_root }),
            }),
            None,
        ) => match (subject, subject_regex) {
            (Some(subject), None) => {
                Signer::cosign_keyless(issuer, Subject::Exact(subject), trusted_root)
            }
            (None, Some(regex)) => {
                Signer::cosign_keyless(issuer, Subject::Regex(regex), trusted_root)
            }
            _ => Err("needs either subject or subjectRegex".into()),
        },
        (None, Some(Notation { certificates, identities })) => {
            Signer::notation(certificates, identities)
        }
        _ => Err("needs exactly one of cosign.key, cosign.keyless and notation".into()),
    }
}

fn rule(group: &str, resources: &[&str]) -> Rule {
    let rule = json!({"apiGroups": [group], "apiVersions": ["v1"], "operations": [Operation::Create, Operation::Update], "resources": resources});
    serde_json::from_value(rule).unwrap_or_default()
}

pub(crate) fn pod_rule() -> Rule {
    rule("", &["pods", "pods/ephemeralcontainers"])
}

/// Without rules, Pods and workloads. With rules for Pods, every way that a Pod gets an image.
pub(crate) fn complete_rules(spec: &mut PolicySpec) {
    if spec.images.is_none() {
        return;
    }
    let constraints = &mut spec.match_constraints.get_or_insert_default().resource_rules;
    if constraints.is_empty() {
        let apps = rule("apps", &["deployments", "replicasets", "statefulsets", "daemonsets"]);
        constraints.extend([
            pod_rule(),
            rule("", &["replicationcontrollers"]),
            apps,
            rule("batch", &["jobs", "cronjobs"]),
        ]);
    }
    for rules in [&mut spec.match_constraints, &mut spec.match_resources]
        .into_iter()
        .flatten()
        .map(|matched| &mut matched.resource_rules)
    {
        let for_pods = |rule: &&Rule| {
            listed(&rule.api_groups, "")
                && rule.resources.iter().any(|name| ["pods", "*"].contains(&split_resource(name).0))
        };
        let completed: Vec<Rule> = rules
            .iter()
            .filter(for_pods)
            .map(|rule| Rule { resource_names: rule.resource_names.clone(), ..pod_rule() })
            .collect();
        rules.extend(completed);
    }
}
