//! What an installation's objects are called.

use serde_json::{Value, json};
use usher_workers::{Phase, fingerprint};

use super::{Target, api::text};

/// On every object that Usher makes; the values are its installation's name and namespace.
pub(crate) const NAME_LABEL: &str = "usher.dev/installation";
const NAMESPACE_LABEL: &str = "usher.dev/namespace";
/// Marks a developer's own instance, which other installations take no notice of.
pub(crate) const DEV_LABEL: &str = "usher.dev/dev";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub(crate) struct Installation {
    pub(crate) namespace: String,
    pub(crate) name: String,
    #[serde(skip)]
    pub(crate) dev: bool,
}

impl Installation {
    pub(crate) fn owner_of(object: &Value) -> Option<Self> {
        let label = |key: &str| object["metadata"]["labels"][key].as_str().map(String::from);
        Some(Self {
            namespace: label(NAMESPACE_LABEL)?,
            name: label(NAME_LABEL)?,
            dev: label(DEV_LABEL).is_some(),
        })
    }

    pub(crate) fn labels(&self) -> Value {
        let mut labels = json!({NAME_LABEL: self.name, NAMESPACE_LABEL: self.namespace});
        if self.dev {
            labels[DEV_LABEL] = "true".into();
        }
        labels
    }

    pub(crate) fn leases(&self) -> Target {
        leases().within(&self.namespace).labelled(&format!("{NAME_LABEL}={}", self.name))
    }

    pub(crate) fn lease(&self, name: &str) -> Value {
        json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": name, "labels": self.labels()}})
    }

    pub(crate) fn leader_lease(&self) -> String {
        format!("{}-leader", self.name)
    }

    /// While a Lease of this name exists, the webhooks are kept off.
    pub(crate) fn unregistered_mark(&self) -> String {
        format!("{}-unregistered", self.name)
    }

    /// The Lease that outlives a policy's ledger, to tell a first ledger from one that was deleted.
    pub(crate) fn ledger_mark(&self, policy: &str) -> String {
        format!("{}-ledger-{}", self.name, fingerprint(&policy))
    }

    pub(crate) fn secret(&self) -> String {
        format!("{}-certificates", self.name)
    }

    pub(crate) fn secrets(&self) -> Target {
        Target::new("v1", "secrets").within(&self.namespace).named(&self.secret())
    }

    pub(crate) fn service_host(&self) -> String {
        format!("{}.{}.svc", self.name, self.namespace)
    }

    /// Why this installation must leave a configuration of its name alone.
    pub(crate) fn foreign(&self, configuration: &Value) -> Option<String> {
        let name = text(configuration, "/metadata/name");
        match Self::owner_of(configuration) {
            Some(owner) if owner == *self => None,
            Some(owner) => Some(format!(
                "the webhook configuration {name} belongs to the installation {owner}; uninstall that one or choose another --name"
            )),
            None => Some(format!(
                "the webhook configuration {name} was not made by Usher; delete it or choose another --name"
            )),
        }
    }
}

impl std::fmt::Display for Installation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

pub(crate) fn leases() -> Target {
    Target::new("coordination.k8s.io/v1", "leases")
}

pub(crate) const PHASES: [Phase; 2] = [Phase::Validate, Phase::Mutate];

pub(crate) fn configurations(phase: Phase) -> Target {
    let plural = match phase {
        Phase::Validate => "validatingwebhookconfigurations",
        Phase::Mutate => "mutatingwebhookconfigurations",
    };
    Target::new("admissionregistration.k8s.io/v1", plural)
}
