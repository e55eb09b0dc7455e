//! A namespaced policy's author must not borrow Usher's rights, nor its memory.

use serde_json::Value;
use usher_cel::ResourceRead;
use usher_proto::matching::{Rule, RuleScope};

use crate::{
    kubernetes::{
        field::{FieldError, FieldPath},
        resources::{ResourceType, resource_name, split_api_version},
    },
    matching::{listed, split_resource},
    objects::Objects,
};

/// How many namespaced policies a namespace may have, of both kinds together.
pub const MAX_PER_NAMESPACE: usize = 32;
/// Every replica compiles each, up to three times.
const MAX_SPEC_BYTES: usize = 16 << 10;
const MAX_RULES: usize = 64;

/// The resources that a namespaced policy may match and read, each as `plural.group`.
#[derive(Clone, Copy)]
pub(super) struct Allowed<'a>(pub(super) &'a [String]);

pub(super) fn require_small(spec: &Value) -> Result<(), FieldError> {
    let is_small = spec.to_string().len() <= MAX_SPEC_BYTES;
    FieldPath::spec().require(is_small, "may be at most 16 KiB in a namespaced policy")
}

impl<'a> Allowed<'a> {
    /// One rule for each allowed resource that the rules name. `skips_others` says that any other is
    /// left out, and is no error.
    pub(super) fn narrow(
        self,
        rules: &[Rule],
        skips_others: bool,
    ) -> Result<Vec<Rule>, FieldError> {
        let at = FieldPath::spec().field("matchConstraints").field("resourceRules");
        let mut narrowed = Vec::new();
        for (index, rule) in rules.iter().enumerate() {
            for pattern in &rule.resources {
                let at = at.item(index).field("resources");
                at.require(
                    !pattern.contains('*'),
                    "may not have a wildcard in a namespaced policy",
                )?;
                let before = narrowed.len();
                let groups = self.groups_of(split_resource(pattern).0);
                narrowed.extend(groups.filter(|it| listed(&rule.api_groups, it)).map(|group| {
                    Rule {
                        api_groups: vec![group.to_owned()],
                        resources: vec![pattern.clone()],
                        ..rule.clone()
                    }
                }));
                at.require(skips_others || narrowed.len() > before, &refusal("match", pattern))?;
                at.require(
                    is_offered(pattern),
                    &format!("a namespaced policy may not match {pattern}"),
                )?;
            }
        }
        at.require(
            narrowed.len() <= MAX_RULES,
            "may name at most 64 resources in a namespaced policy",
        )?;
        narrowed.retain(|rule| rule.scope != Some(RuleScope::Cluster));
        Ok(narrowed)
    }

    pub(super) fn require_readable(self, read: &ResourceRead) -> Result<(), FieldError> {
        let ResourceRead { api_version, resource, is_kind } = read;
        let of_kind = || {
            let known = Objects::default().resource(api_version, resource);
            known.unwrap_or_else(|| ResourceType::guess(api_version, resource)).plural
        };
        let plural = if *is_kind { of_kind() } else { resource.clone() };
        let (group, _) = split_api_version(api_version);
        let is_allowed = self.groups_of(&plural).any(|allowed| allowed == group);
        FieldPath::spec().require(is_allowed, &refusal("read", &resource_name(group, &plural)))
    }

    fn groups_of(self, plural: &str) -> impl Iterator<Item = &'a str> {
        let all = self.0.iter().map(|name| name.split_once('.').unwrap_or((name, "")));
        all.filter(move |(allowed, _)| *allowed == plural).map(|(_, group)| group)
    }
}

/// Each subresource takes a webhook of its own, so only those that exist can be named. A token's
/// request is not the namespace's to change.
fn is_offered(pattern: &str) -> bool {
    const SUBRESOURCES: [&str; 10] = [
        "",
        "status",
        "scale",
        "ephemeralcontainers",
        "resize",
        "exec",
        "attach",
        "portforward",
        "proxy",
        "eviction",
    ];
    SUBRESOURCES.contains(&split_resource(pattern).1)
}

fn refusal(verb: &str, resource: &str) -> String {
    format!(
        "a namespaced policy may not {verb} {resource}; an admin can allow that with --kyverno-namespaced-resources"
    )
}
