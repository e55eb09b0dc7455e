//! What an installation's objects are called.

use serde_json::{Value, json};
use usher_workers::{admission::Phase, runtime::fingerprint};

use crate::api::{Api, ApiResult, Target, text};

/// The labels on every object that Usher makes. Their values are the installation's name and
/// namespace.
pub(crate) const NAME_LABEL: &str = "usher.dev/installation";
const NAMESPACE_LABEL: &str = "usher.dev/namespace";
/// The label on a group's mark, whose value is the installation's name. It is not `NAME_LABEL`,
/// since every replica watches the Leases that have that.
const GROUP_MARK_LABEL: &str = "usher.dev/group-mark-of";
/// Marks a developer's own instance, which other installations take no notice of.
pub(crate) const DEV_LABEL: &str = "usher.dev/dev";

/// Configurations for each phase. The chart's ClusterRole names every one.
pub(crate) const MAX_PARTS: usize = 32;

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

    /// The name of the Lease that keeps the webhooks off while it exists.
    pub(crate) fn unregistered_mark(&self) -> String {
        format!("{}-unregistered", self.name)
    }

    /// The name of the Lease that outlives a ledger, to tell a first ledger from one that was deleted.
    pub(crate) fn ledger_mark(&self, ledger_id: &str) -> String {
        format!("{}-ledger-{}", self.name, fingerprint(&ledger_id))
    }

    /// The marks of groups' ledgers.
    pub(crate) fn group_marks(&self) -> Target {
        leases().within(&self.namespace).labelled(&format!("{GROUP_MARK_LABEL}={}", self.name))
    }

    pub(crate) fn group_mark(&self, ledger_id: &str) -> Value {
        let mut lease = self.lease(&self.ledger_mark(ledger_id));
        lease["metadata"]["labels"] = json!({GROUP_MARK_LABEL: self.name});
        lease
    }

    /// The name of the ConfigMap in which the chart lists the policies to install.
    pub(crate) fn library(&self) -> String {
        format!("{}-library", self.name)
    }

    /// The name of the ConfigMap in which the leader shares the trusted roots that it has refreshed.
    pub(crate) fn trusted_roots(&self) -> String {
        format!("{}-trusted-roots", self.name)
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

    /// The name of one of its webhook configurations. The API server calls them in name order, and
    /// no installation's name has a dot.
    pub(crate) fn configuration(&self, part: usize) -> String {
        if part == 0 { self.name.clone() } else { format!("{}.part-{part:02}", self.name) }
    }

    /// Which of its configurations has this one's name.
    pub(crate) fn part_of(&self, configuration: &Value) -> Option<usize> {
        let name = text(configuration, "/metadata/name");
        (0..MAX_PARTS).find(|part| self.configuration(*part) == name)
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

impl Api {
    /// The stored configurations that have one of the installation's names, whoever owns them.
    pub(crate) async fn configurations_of(
        &self,
        installation: &Installation,
        phase: Phase,
    ) -> ApiResult<Vec<Value>> {
        let target = configurations(phase);
        let further = target.clone().labelled(&format!("{NAME_LABEL}={}", installation.name));
        let mut found = Vec::new();
        match self.list(&further).await {
            Ok(all) => found.extend(
                all.into_iter().filter(|it| installation.part_of(it).is_some_and(|part| part > 0)),
            ),
            // The caller's role may name the objects, and then allows no list.
            Err(error) if error.code == 403 => {
                for part in 1..MAX_PARTS {
                    match self.get(&target.path_of(&installation.configuration(part))).await {
                        Err(error) if error.code == 403 => break,
                        stored => found.extend(stored?),
                    }
                }
            }
            Err(error) => return Err(error),
        }
        found.extend(self.get(&target.path_of(&installation.name)).await?);
        Ok(found)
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
