//! The ConstraintTemplate.

use std::sync::Arc;

use serde::{Deserialize, de::IgnoredAny};
use serde_json::Value;
use usher_proto::matching::Operation;

use super::{object::text, reading::Reading, schema};
use crate::{
    evaluators::gatekeeper::{CelEngine, CelSource, Engine, RegoEngine, RegoSource},
    kubernetes::{
        field::{FieldError, FieldPath},
        names,
    },
    policy::Lint,
};

const TARGET: &str = "admission.k8s.gatekeeper.sh";
const REGO: &str = "Rego";
const CEL: &str = "K8sNativeValidation";

pub(super) struct Template {
    /// The kind of its constraints.
    pub(super) kind: String,
    pub(super) short_names: Vec<String>,
    /// The schema of the parameters, as a definition can hold it.
    pub(super) schema: Value,
    /// The operations that it is for. Empty means all.
    pub(super) operations: Vec<Operation>,
    pub(super) engine: Arc<Engine>,
    /// Where the engine's source is.
    pub(super) source_at: FieldPath,
    /// Whether Gatekeeper would make a ValidatingAdmissionPolicy of it.
    pub(super) generates_vap: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Spec {
    crd: Crd,
    targets: Vec<Target>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Crd {
    spec: CrdSpec,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CrdSpec {
    names: Names,
    #[serde(default)]
    validation: Validation,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Names {
    kind: String,
    #[serde(default)]
    short_names: Vec<String>,
    // Early templates have these three, which Gatekeeper has never read.
    #[serde(rename = "listKind")]
    _list_kind: Option<IgnoredAny>,
    #[serde(rename = "plural")]
    _plural: Option<IgnoredAny>,
    #[serde(rename = "singular")]
    _singular: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Validation {
    #[serde(rename = "openAPIV3Schema")]
    schema: Value,
    legacy_schema: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Target {
    target: String,
    #[serde(default)]
    rego: String,
    #[serde(default)]
    libs: Vec<String>,
    #[serde(default)]
    code: Vec<Code>,
    #[serde(default)]
    operations: Vec<Operation>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Code {
    engine: String,
    source: Value,
}

/// The one engine that runs.
struct Chosen {
    engine: Engine,
    at: FieldPath,
    generates_vap: bool,
}

impl Template {
    pub(super) fn read(object: &Value, reading: &mut Reading) -> Result<Self, FieldError> {
        let Spec { crd, mut targets } = reading.map(&object["spec"], &FieldPath::spec())?;
        let CrdSpec { names, validation } = crd.spec;
        let at = FieldPath::spec().field("crd").field("spec");
        let plural = names.kind.to_lowercase();
        let is_kind = names::is_identifier(&names.kind) && names::is_namespace(&plural);
        at.field("names")
            .field("kind")
            .require(is_kind, "is not a kind such as K8sRequiredLabels")?;
        FieldPath::default().field("metadata").field("name").require(
            object["metadata"]["name"] == plural,
            &format!("must be {plural:?}, the lower case of the kind"),
        )?;
        let is_legacy =
            validation.legacy_schema.unwrap_or(!text(&object["apiVersion"]).ends_with("/v1"));
        let schema_at = at.field("validation").field("openAPIV3Schema");
        let schema = schema::read(&validation.schema, is_legacy, &schema_at, reading)?;

        let at = FieldPath::spec().field("targets");
        let target = targets.pop().filter(|_| targets.is_empty());
        let target = target.ok_or_else(|| at.error("needs exactly one element"))?;
        let at = at.item(0);
        at.field("target").require(target.target == TARGET, &format!("must be {TARGET}"))?;
        let operations = target.operations.clone();
        let Chosen { engine, at, generates_vap } = target.choose(&at, reading)?;
        Ok(Self {
            kind: names.kind,
            short_names: names.short_names,
            schema,
            operations,
            engine: engine.into(),
            source_at: at,
            generates_vap,
        })
    }
}

impl Target {
    /// Compiles the CEL if there is any, and else the Rego.
    fn choose(self, at: &FieldPath, reading: &mut Reading) -> Result<Chosen, FieldError> {
        let code_at = |index: usize| at.field("code").item(index);
        for (index, Code { engine, .. }) in self.code.iter().enumerate() {
            let at = code_at(index).field("engine");
            if ![REGO, CEL].contains(&engine.as_str()) {
                let mistake = at.error(format!("{engine:?} is neither {REGO} nor {CEL}"));
                reading.tolerate(Lint::UnknownField, mistake)?;
            }
            at.require(self.code[..index].iter().all(|it| it.engine != *engine), "is given twice")?;
        }
        let source_of = |engine: &str| {
            let index = self.code.iter().position(|code| code.engine == engine)?;
            Some((&self.code[index].source, code_at(index).field("source")))
        };
        if let Some((source, at)) = source_of(CEL) {
            let source: CelSource = reading.map(source, &at)?;
            if source.match_conditions.is_some() {
                let message = "is ignored, as by Gatekeeper; did you mean \"matchCondition\"?";
                reading.warn(&at.field("matchConditions"), Lint::UnknownField, message);
            }
            if source.validations.is_empty() {
                reading.warn(&at, Lint::NeverApplies, "has no validations");
            }
            let generates_vap = source.generate_vap != Some(false);
            return Ok(Chosen {
                engine: Engine::Cel(CelEngine::compile(source, &at)?),
                at,
                generates_vap,
            });
        }
        let (source, at) = match source_of(REGO) {
            _ if !self.rego.is_empty() => (
                RegoSource { rego: self.rego, libs: self.libs, ..RegoSource::default() },
                at.clone(),
            ),
            Some((source, at)) => (reading.map(source, &at)?, at),
            None => return Err(at.error("needs rego or code")),
        };
        let engine = Engine::Rego(RegoEngine::compile(&source, &at)?);
        Ok(Chosen { engine, at: at.field("rego"), generates_vap: false })
    }
}
