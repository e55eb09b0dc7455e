//! What is valid in a policy or an exception, yet often not what its author meant.

use std::fmt;

use crate::kubernetes::field::FieldPath;

/// A kind of warning. Users silence it by its name, so the names never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lint {
    UnknownField,
    WrongType,
    NeverApplies,
    TypeName,
    NoSuchResource,
    NoSuchPolicy,
    NoSuchValidation,
    NotAllowed,
    PodsNotIncluded,
    IgnoredNamespace,
    EphemeralContainers,
    ClusterCritical,
    Unbound,
    Expired,
    NotSynced,
    Conflict,
    ImagePattern,
    NoImages,
    UnknownWarning,
}

/// One warning about a policy or an exception.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Warning {
    pub lint: Lint,
    /// The field that it is about. Empty if it is about the whole.
    pub(crate) at: FieldPath,
    message: String,
}

impl Lint {
    pub const ALL: [Self; 19] = [
        Self::UnknownField,
        Self::WrongType,
        Self::NeverApplies,
        Self::TypeName,
        Self::NoSuchResource,
        Self::NoSuchPolicy,
        Self::NoSuchValidation,
        Self::NotAllowed,
        Self::PodsNotIncluded,
        Self::IgnoredNamespace,
        Self::EphemeralContainers,
        Self::ClusterCritical,
        Self::Unbound,
        Self::Expired,
        Self::NotSynced,
        Self::Conflict,
        Self::ImagePattern,
        Self::NoImages,
        Self::UnknownWarning,
    ];

    /// Whether it is about a risk that the author may well have chosen.
    pub fn is_advice(self) -> bool {
        matches!(self, Self::EphemeralContainers | Self::ClusterCritical)
    }

    /// Whether a NamespacedAdmissionException with this warning is refused.
    pub fn refuses_namespaced_exception(self) -> bool {
        matches!(
            self,
            Self::NoSuchPolicy | Self::NoSuchValidation | Self::NoSuchResource | Self::NotAllowed
        )
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::UnknownField => "unknown-field",
            Self::WrongType => "wrong-type",
            Self::NeverApplies => "never-applies",
            Self::TypeName => "type-name",
            Self::NoSuchResource => "no-such-resource",
            Self::NoSuchPolicy => "no-such-policy",
            Self::NoSuchValidation => "no-such-validation",
            Self::NotAllowed => "not-allowed",
            Self::PodsNotIncluded => "pods-not-included",
            Self::IgnoredNamespace => "ignored-namespace",
            Self::EphemeralContainers => "ephemeral-containers",
            Self::ClusterCritical => "cluster-critical",
            Self::Unbound => "unbound",
            Self::Expired => "expired",
            Self::NotSynced => "not-synced",
            Self::Conflict => "conflict",
            Self::ImagePattern => "image-pattern",
            Self::NoImages => "no-images",
            Self::UnknownWarning => "unknown-warning",
        }
    }
}

impl Warning {
    /// A warning about the whole. Its message goes on from the subject's name.
    pub(crate) fn new(lint: Lint, message: impl fmt::Display) -> Self {
        Self::at(&FieldPath::default(), lint, message)
    }

    pub(crate) fn at(at: &FieldPath, lint: Lint, message: impl fmt::Display) -> Self {
        Self { lint, at: at.clone(), message: message.to_string() }
    }

    /// The warning as a sentence about the policy or exception of this name.
    pub fn about(&self, name: &str) -> String {
        let colon = if self.at.steps().is_empty() { "" } else { ":" };
        format!("{name}{colon} {self}")
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.at.steps().is_empty() {
            write!(f, "{}: ", self.at)?;
        }
        write!(f, "{} [{}]", self.message, self.lint.name())
    }
}
