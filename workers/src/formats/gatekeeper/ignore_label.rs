//! The policy that lets only listed namespaces take the ignore label. Without it, whoever may label
//! a namespace could switch every constraint off there.

use serde_json::json;

use crate::{
    evaluators::CompileOptions,
    formats::usher::read_policy,
    kubernetes::field::FieldError,
    matching::kinds::{Glob, IGNORE_LABEL},
    policy::Policy,
};

pub const IGNORE_LABEL_POLICY: &str = "gatekeeper-ignore-label";

/// It fails closed, as Gatekeeper's does, and matches only a write that adds the label.
pub fn ignore_label_policy(
    allowed: &[Glob],
    options: &CompileOptions,
) -> Result<Policy, FieldError> {
    let has_label =
        |object: &str| format!("{object}.?metadata.?labels[?{}].hasValue()", json!(IGNORE_LABEL));
    let mut conditions = vec![
        json!({"name": "is-labelled", "expression": has_label("object")}),
        json!({"name": "was-not", "expression": format!("oldObject == null || !{}", has_label("oldObject"))}),
    ];
    let listed = allowed.iter().map(|glob| glob.in_cel("request.?name.orValue('')"));
    let listed = listed.reduce(|any, one| format!("{any} || {one}"));
    conditions.extend(
        listed.map(|any| json!({"name": "is-unlisted", "expression": format!("!({any})")})),
    );
    let spec = json!({
        "matchConstraints": {
            "resourceRules": [{
                "apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"],
                "resources": ["namespaces", "namespaces/status", "namespaces/finalize"],
            }],
            "objectSelector": {"matchExpressions": [{"key": IGNORE_LABEL, "operator": "Exists"}]},
        },
        "matchConditions": conditions,
        "validations": [{
            "expression": "false",
            "reason": "Forbidden",
            "message": format!("only the namespaces of --gatekeeper-exempt-namespaces may have the label {IGNORE_LABEL}"),
        }],
    });
    read_policy(IGNORE_LABEL_POLICY, &spec, options)
}
