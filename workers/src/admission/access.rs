//! Access checks: as the API server is asked them, and as a test answers them.

use serde::Deserialize;
use serde_json::{Value, json};
use usher_cel::{AccessCheck, AccessDecision, json::Json};

/// What a SubjectAccessReview adds to its `evaluationError` for a selector that does not parse.
/// Kubernetes' own `authorizer` ignores such a selector in silence.
const SELECTOR_REMARKS: [&str; 2] = [
    "spec.resourceAttributes.fieldSelector ignored due to parse error",
    "spec.resourceAttributes.labelSelector ignored due to parse error",
];

/// A test's answer to every check that has these fields.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct GivenAnswer {
    /// As `namespace/name`. Without it, the answer is for the request's user.
    service_account: Option<String>,
    verb: Option<String>,
    path: Option<String>,
    group: Option<String>,
    resource: Option<String>,
    subresource: Option<String>,
    namespace: Option<String>,
    name: Option<String>,
    field_selector: Option<String>,
    label_selector: Option<String>,
    allowed: bool,
    #[serde(default)]
    reason: String,
    #[serde(default)]
    error: String,
}

impl GivenAnswer {
    pub(crate) fn decision_on(&self, check: &AccessCheck<'_>) -> Option<AccessDecision<'_>> {
        let given = [
            &self.verb,
            &self.path,
            &self.group,
            &self.resource,
            &self.subresource,
            &self.namespace,
            &self.name,
            &self.field_selector,
            &self.label_selector,
        ];
        let mut pairs = given.into_iter().zip(fields_of(check));
        let fits = self.service_account == service_account_of(check)
            && pairs.all(|(given, (_, asked))| given.as_ref().is_none_or(|given| given == asked));
        fits.then(|| AccessDecision {
            allowed: self.allowed,
            reason: &self.reason,
            error: &self.error,
        })
    }
}

/// A check as a test would write it in its answer.
pub(crate) fn describe(check: &AccessCheck<'_>) -> String {
    let account = service_account_of(check).unwrap_or_default();
    let fields = [("serviceAccount", account.as_str())].into_iter().chain(fields_of(check));
    let set = fields.filter(|(_, text)| !text.is_empty());
    format!(
        "{{{}}}",
        Vec::from_iter(set.map(|(name, text)| format!("{name}: {text:?}"))).join(", ")
    )
}

/// The `spec` of the SubjectAccessReview for a check. `user` is the request's `userInfo`.
pub(crate) fn review_spec(check: &AccessCheck<'_>, user: Json<'_>) -> Value {
    let mut spec = match check.service_account {
        Some((namespace, name)) => json!({
            "user": format!("system:serviceaccount:{namespace}:{name}"),
            "groups": ["system:serviceaccounts", format!("system:serviceaccounts:{namespace}")],
        }),
        None => json!({
            "user": user.at(&["username"]), "uid": user.at(&["uid"]),
            "groups": user.at(&["groups"]), "extra": user.at(&["extra"]),
        }),
    };
    if !check.path.is_empty() {
        spec["nonResourceAttributes"] = json!({"path": check.path, "verb": check.verb});
        return spec;
    }
    let selector = |text: &str| (!text.is_empty()).then(|| json!({"rawSelector": text}));
    spec["resourceAttributes"] = json!({
        "verb": check.verb, "group": check.group, "version": "*", "resource": check.resource,
        "subresource": check.subresource, "namespace": check.namespace, "name": check.name,
        "fieldSelector": selector(check.field_selector),
        "labelSelector": selector(check.label_selector),
    });
    spec
}

/// The decision in a SubjectAccessReview's `status`.
pub(crate) fn decision_in(status: Json<'_>) -> AccessDecision<'_> {
    let text = |field: &str| status.at(&[field]).as_str().unwrap_or_default();
    let error = SELECTOR_REMARKS.iter().rev().fold(text("evaluationError"), |error, remark| {
        error.strip_suffix(remark).map_or(error, |rest| rest.trim_end_matches("; "))
    });
    let allowed = status.at(&["allowed"]).as_bool() == Some(true);
    AccessDecision { allowed, reason: text("reason"), error }
}

fn service_account_of(check: &AccessCheck<'_>) -> Option<String> {
    check.service_account.map(|(namespace, name)| format!("{namespace}/{name}"))
}

fn fields_of<'a>(check: &AccessCheck<'a>) -> [(&'static str, &'a str); 9] {
    [
        ("verb", check.verb),
        ("path", check.path),
        ("group", check.group),
        ("resource", check.resource),
        ("subresource", check.subresource),
        ("namespace", check.namespace),
        ("name", check.name),
        ("fieldSelector", check.field_selector),
        ("labelSelector", check.label_selector),
    ]
}
