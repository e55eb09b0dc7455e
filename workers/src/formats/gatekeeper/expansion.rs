//! The ExpansionTemplate.

use serde::Deserialize;
use serde_json::Value;

use super::{
    constraint::read_action, mutator::check_apply_to, object::text, reading::Reading, sync::GvkSpec,
};
use crate::{
    evaluators::gatekeeper::Expansion,
    kubernetes::field::{FieldError, FieldPath},
    matching::kinds::ApplyTo,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Spec {
    apply_to: Vec<ApplyTo>,
    template_source: String,
    #[serde(rename = "generatedGVK")]
    generated_gvk: GvkSpec,
    #[serde(default)]
    enforcement_action: String,
}

pub(super) fn read(object: &Value, reading: &mut Reading) -> Result<Expansion, FieldError> {
    let at = |field: &str| FieldPath::spec().field(field);
    let spec: Spec = reading.map(&object["spec"], &FieldPath::spec())?;
    check_apply_to(&spec.apply_to)?;
    let source = Vec::from_iter(spec.template_source.split('.').map(String::from));
    at("templateSource")
        .require(!source.contains(&String::new()), "is not a path such as spec.template")?;
    let generated = spec.generated_gvk.compile(&at("generatedGVK"))?;
    Ok(Expansion {
        name: text(&object["metadata"]["name"]).to_owned(),
        apply_to: spec.apply_to,
        source,
        api_version: generated.api_version,
        kind: generated.kind,
        action: read_action(&spec.enforcement_action, &at("enforcementAction"))?,
    })
}
