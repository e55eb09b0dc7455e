//! The Config and the SyncSet.

use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_json::Value;

use super::reading::Reading;
use crate::{
    evaluators::gatekeeper::SyncedKind,
    kubernetes::{
        field::{FieldError, FieldPath},
        names,
        resources::join_api_version,
    },
    matching::kinds::Glob,
};

/// What a Config or a SyncSet adds.
#[derive(Default)]
pub(super) struct SyncSpec {
    pub(super) kinds: Vec<SyncedKind>,
    pub(super) exclusions: Vec<Exclusion>,
}

/// Namespaces that some of Gatekeeper's processes leave alone.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Exclusion {
    pub(super) excluded_namespaces: Vec<Glob>,
    pub(super) processes: Vec<Process>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Process {
    Webhook,
    MutationWebhook,
    Audit,
    Sync,
    #[serde(rename = "*")]
    All,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct GvkSpec {
    #[serde(default)]
    group: String,
    version: String,
    kind: String,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Config {
    sync: ConfigSync,
    r#match: Vec<Exclusion>,
    // These two only turn on Gatekeeper's own logs.
    #[serde(rename = "validation")]
    _validation: IgnoredAny,
    #[serde(rename = "readiness")]
    _readiness: IgnoredAny,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct ConfigSync {
    sync_only: Vec<GvkSpec>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct SyncSet {
    gvks: Vec<GvkSpec>,
}

impl SyncSpec {
    pub(super) fn read_config(object: &Value, reading: &mut Reading) -> Result<Self, FieldError> {
        let at = FieldPath::default().field("metadata").field("name");
        at.require(object["metadata"]["name"] == "config", "must be \"config\"")?;
        let config: Config = read_optional_spec(object, reading)?;
        let kinds =
            compile(config.sync.sync_only, &FieldPath::spec().field("sync").field("syncOnly"))?;
        Ok(Self { kinds, exclusions: config.r#match })
    }

    pub(super) fn read_set(object: &Value, reading: &mut Reading) -> Result<Self, FieldError> {
        let set: SyncSet = read_optional_spec(object, reading)?;
        Ok(Self {
            kinds: compile(set.gvks, &FieldPath::spec().field("gvks"))?,
            exclusions: Vec::new(),
        })
    }
}

fn read_optional_spec<T: Default + serde::de::DeserializeOwned>(
    object: &Value,
    reading: &mut Reading,
) -> Result<T, FieldError> {
    if object["spec"].is_null() {
        Ok(T::default())
    } else {
        reading.map(&object["spec"], &FieldPath::spec())
    }
}

fn compile(all: Vec<GvkSpec>, at: &FieldPath) -> Result<Vec<SyncedKind>, FieldError> {
    all.into_iter().enumerate().map(|(index, gvk)| gvk.compile(&at.item(index))).collect()
}

impl GvkSpec {
    pub(super) fn compile(self, at: &FieldPath) -> Result<SyncedKind, FieldError> {
        let Self { group, version, kind } = self;
        let is_group = group.is_empty() || names::is_subdomain(&group);
        at.field("group").require(is_group, "is not an API group, such as apps or \"\"")?;
        at.field("version")
            .require(names::is_namespace(&version), "is not a version, such as v1")?;
        at.field("kind").require(names::is_identifier(&kind), "is not a kind, such as Ingress")?;
        Ok(SyncedKind { api_version: join_api_version(&group, &version), kind })
    }
}
