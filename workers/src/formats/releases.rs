//! What a replica of an earlier release cannot compile. It would not enforce such a policy, and the
//! API server would still send it a share of the reviews.

use serde_json::Value;

use crate::kubernetes::field::{FieldError, FieldPath};

/// The policy format of this release. A replica that records none has format 1.
pub const POLICY_FORMAT: u32 = 2;

/// The fields that format 2 has added to a spec.
const NEW_FIELDS: [&[&str]; 13] = [
    &["lookups"],
    &["unique"],
    &["capacity", "groupBy"],
    &["capacity", "limits"],
    &["description"],
    &["severity"],
    &["helpURL"],
    &["workloads"],
    &["namespacedExceptions"],
    &["validationNames"],
    &["includePods"],
    &["images", "rules"],
    &["images", "podPullSecrets"],
];
/// The names that format 2 has added to CEL.
const NEW_NAMES: [&str; 3] = ["authorizer", "image()", "isImage()"];
/// The fields that hold CEL in format 1.
const EXPRESSION_FIELDS: [&str; 5] =
    ["expression", "messageExpression", "valueExpression", "demand", "supply"];

/// Fails if `replica`, which has format 1, could not compile this policy's or exception's spec.
pub fn require_first_format(spec: &Value, replica: &str) -> Result<(), FieldError> {
    let is_given = |path: &&[&str]| !path.iter().fold(spec, |value, field| &value[field]).is_null();
    let field = NEW_FIELDS.into_iter().find(is_given).map(|path| {
        (path.iter().fold(FieldPath::spec(), |at, field| at.field(field)), "this field")
    });
    let field = field.or_else(|| {
        let named = spec["validations"].as_array()?.iter().position(|it| !it["name"].is_null())?;
        Some((FieldPath::spec().field("validations").item(named).field("name"), "this field"))
    });
    let field = field.or_else(|| {
        let mut names = spec["policyNames"].as_array()?.iter();
        let position = names.position(|name| name.as_str().is_some_and(|it| it.contains('/')))?;
        Some((FieldPath::spec().field("policyNames").item(position), "such a name"))
    });
    let field = field.or_else(|| new_in_images(&spec["images"]));
    match field.or_else(|| new_name(spec, FieldPath::spec())) {
        Some((at, what)) => Err(at.error(format!(
            "the replica {replica} is of an earlier release, which does not know {what}; apply this once the upgrade has finished"
        ))),
        None => Ok(()),
    }
}

/// The first new field in an item of `trust` or `registries`, or the first absent one that format 1 requires.
fn new_in_images(images: &Value) -> Option<(FieldPath, &'static str)> {
    const PATHS: [(&str, &str); 6] = [
        ("registries", "/cloud"),
        ("trust", "/cosign/keyRef"),
        ("trust", "/cosign/keyless/tuf"),
        ("trust", "/notation/signingAuthorities"),
        ("trust", "/notation/timestampAuthorities"),
        ("trust", "/notation/verifyTimestamp"),
    ];
    let find = |list: &str, pointer: &str, is_new: &dyn Fn(&Value) -> bool| {
        let position = images[list]
            .as_array()?
            .iter()
            .position(|it| it.pointer(pointer).is_some_and(is_new))?;
        let item = FieldPath::spec().field("images").field(list).item(position);
        Some(pointer.split('/').skip(1).fold(item, |at, field| at.field(field)))
    };
    let lacks_whole_root = |keyless: &Value| {
        let root = keyless["trustedRoot"]
            .as_str()
            .and_then(|json| serde_json::from_str::<Value>(json).ok());
        keyless.is_object() && root.is_none_or(|root| root["ctlogs"][0].is_null())
    };
    let field = PATHS.iter().find_map(|(list, pointer)| find(list, pointer, &|it| !it.is_null()));
    field.map(|at| (at, "this field")).or_else(|| {
        let at = find("trust", "/cosign/keyless", &lacks_whole_root)?;
        Some((at, "the built-in trustedRoot, or one without ctlogs"))
    })
}

/// The first expression under `value` that uses a new name, and that name.
fn new_name(value: &Value, at: FieldPath) -> Option<(FieldPath, &'static str)> {
    match value {
        Value::Array(items) => {
            items.iter().enumerate().find_map(|(position, item)| new_name(item, at.item(position)))
        }
        Value::Object(fields) => fields.iter().find_map(|(field, value)| match value.as_str() {
            Some(source) if EXPRESSION_FIELDS.contains(&field.as_str()) => {
                let used = usher_cel::names_used(source).ok()?;
                let name = NEW_NAMES.into_iter().find(|new| used.iter().any(|name| name == new))?;
                Some((at.field(field), name))
            }
            _ => new_name(value, at.field(field)),
        }),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::require_first_format;

    #[test]
    fn what_is_new_in_images_waits_for_the_upgrade() {
        let keyless =
            |fields| json!({"trust": [{"cosign": {"key": ""}}, {"cosign": {"keyless": fields}}]});
        let root = r#"{"ctlogs": [{}]}"#;
        for (images, field) in [
            (json!({"rules": []}), "rules"),
            (json!({"podPullSecrets": true}), "podPullSecrets"),
            (json!({"registries": [{"cloud": "AWS"}]}), "registries[0].cloud"),
            (
                json!({"trust": [{"notation": {"signingAuthorities": ""}}]}),
                "trust[0].notation.signingAuthorities",
            ),
            (keyless(json!({"trustedRoot": root, "tuf": {}})), "trust[1].cosign.keyless.tuf"),
            (keyless(json!({})), "trust[1].cosign.keyless"),
            (keyless(json!({"trustedRoot": "{}"})), "trust[1].cosign.keyless"),
        ] {
            let error = require_first_format(&json!({"images": images}), "old").unwrap_err();
            assert_eq!(error.path.to_string(), format!("spec.images.{field}"));
        }
        require_first_format(&json!({"images": keyless(json!({"trustedRoot": root}))}), "old")
            .unwrap();
    }
}
