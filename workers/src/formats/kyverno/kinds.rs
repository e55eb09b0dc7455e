//! Kyverno's kinds: those that Usher runs, and the way forward for the others.

use crate::kubernetes::{
    field::{FieldError, FieldPath, closest, suggest},
    resources::split_api_version,
};

pub const GROUP: &str = "policies.kyverno.io";
const OLDER_GROUP: &str = "kyverno.io";
const VERSIONS: &[&str] = &["v1beta1", "v1", "v1alpha1"];

const OLDER: &str = "Usher runs only the CEL policies of policies.kyverno.io; convert it as Kyverno's \
    guide \"Migrating to CEL Policies\" says, or leave it to Kyverno";
const IN_BACKGROUND: &str = "it is no admission policy, and Usher neither creates nor deletes objects; \
    leave it to Kyverno's background and cleanup controllers";
const ON_IMAGES: &str = "Usher does not run it; write an AdmissionPolicy with images";

#[derive(Debug, PartialEq, Eq)]
pub struct Kind {
    pub name: &'static str,
    pub group: &'static str,
    /// The stored version first.
    pub versions: &'static [&'static str],
    pub plural: &'static str,
    pub(super) role: Role,
}

/// What Usher makes of a kind's objects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Validating,
    Mutating,
    Exception,
    /// They are refused, with this way forward.
    Unsupported(&'static str),
}

const fn cel(name: &'static str, plural: &'static str, role: Role) -> Kind {
    Kind { name, group: GROUP, versions: VERSIONS, plural, role }
}

const fn older(
    name: &'static str,
    plural: &'static str,
    versions: &'static [&'static str],
    way_forward: &'static str,
) -> Kind {
    Kind { name, group: OLDER_GROUP, versions, plural, role: Role::Unsupported(way_forward) }
}

impl Kind {
    pub const ALL: &[Self] = &[
        cel("ValidatingPolicy", "validatingpolicies", Role::Validating),
        cel("MutatingPolicy", "mutatingpolicies", Role::Mutating),
        cel("NamespacedValidatingPolicy", "namespacedvalidatingpolicies", Role::Validating),
        cel("NamespacedMutatingPolicy", "namespacedmutatingpolicies", Role::Mutating),
        cel("PolicyException", "policyexceptions", Role::Exception),
        cel("GeneratingPolicy", "generatingpolicies", Role::Unsupported(IN_BACKGROUND)),
        cel(
            "NamespacedGeneratingPolicy",
            "namespacedgeneratingpolicies",
            Role::Unsupported(IN_BACKGROUND),
        ),
        cel("DeletingPolicy", "deletingpolicies", Role::Unsupported(IN_BACKGROUND)),
        cel(
            "NamespacedDeletingPolicy",
            "namespaceddeletingpolicies",
            Role::Unsupported(IN_BACKGROUND),
        ),
        cel("ImageValidatingPolicy", "imagevalidatingpolicies", Role::Unsupported(ON_IMAGES)),
        cel(
            "NamespacedImageValidatingPolicy",
            "namespacedimagevalidatingpolicies",
            Role::Unsupported(ON_IMAGES),
        ),
        older("ClusterPolicy", "clusterpolicies", &["v1", "v2beta1"], OLDER),
        older("Policy", "policies", &["v1", "v2beta1"], OLDER),
        older("PolicyException", "policyexceptions", &["v2", "v2beta1"], OLDER),
        older("ClusterCleanupPolicy", "clustercleanuppolicies", &["v2", "v2beta1"], IN_BACKGROUND),
        older("CleanupPolicy", "cleanuppolicies", &["v2", "v2beta1"], IN_BACKGROUND),
    ];

    /// The kinds that Usher runs.
    pub fn supported() -> impl Iterator<Item = &'static Self> {
        Self::ALL.iter().filter(|kind| kind.is_supported())
    }

    pub fn is_supported(&self) -> bool {
        !matches!(self.role, Role::Unsupported(_))
    }

    /// Whether Usher runs its objects as policies.
    pub fn is_policy(&self) -> bool {
        matches!(self.role, Role::Validating | Role::Mutating)
    }

    pub fn is_namespaced(&self) -> bool {
        is_namespaced(self.name)
    }

    /// The kind of an object that Usher runs.
    pub fn of(api_version: &str, name: &str) -> Result<&'static Self, FieldError> {
        let at = |field| FieldPath::default().field(field);
        let (group, version) = split_api_version(api_version);
        let is_older = group == OLDER_GROUP;
        let known = Self::ALL.iter().find(|it| it.name == name && it.group == group);
        match known.or_else(|| Self::ALL.iter().find(|it| it.name == name)) {
            Some(Self { role: Role::Unsupported(way_forward), .. }) => {
                Err(at("kind").unsupported(format!("{name} is not supported: {way_forward}")))
            }
            Some(kind) if kind.group == group && kind.versions.contains(&version) => Ok(kind),
            Some(_) => {
                Err(at("apiVersion").error(format!("must be {GROUP}/v1, not {api_version:?}")))
            }
            None if is_older => {
                Err(at("kind").unsupported(format!("{name} is not supported: {OLDER}")))
            }
            None => {
                let hint = suggest(name, &Vec::from_iter(Self::supported().map(|it| it.name)));
                Err(at("kind").error(format!("{name:?} is unknown; {hint}")))
            }
        }
    }
}

pub(in crate::formats) fn is_namespaced(kind: &str) -> bool {
    kind.starts_with("Namespaced") || ["Policy", "PolicyException", "CleanupPolicy"].contains(&kind)
}

/// Whether an object of this type is Kyverno's, or is meant to be.
pub fn is_kyvernos(api_version: &str, kind: &str) -> bool {
    let (group, _) = split_api_version(api_version);
    let is_policy = Kind::supported().any(|it| it.is_policy() && it.name == kind);
    [GROUP, OLDER_GROUP].contains(&group)
        || is_for_tests(api_version)
        || (is_policy && (group.is_empty() || closest(group, &[GROUP]).is_some()))
}

/// Whether an object of this apiVersion is a test, or a part of one.
pub fn is_for_tests(api_version: &str) -> bool {
    ["cli.kyverno.io", "chainsaw.kyverno.io"].contains(&split_api_version(api_version).0)
}
