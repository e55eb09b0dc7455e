//! The PolicyException.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, SystemTime},
};

use serde::Deserialize;
use serde_json::Value;
use usher_cel::Reach;
use usher_proto::matching::NamedExpression;

use super::{
    kinds::is_namespaced,
    spec::{Mode, require_kubernetes},
    variant::{resources_read, scope_for},
};
use crate::{
    evaluators::{
        KyvernoOptions,
        kyverno::{AllowedValues, PolicyException},
    },
    formats::reading::Reading,
    kubernetes::field::{FieldError, FieldPath},
    policy::{Exception, Lint, conditions::Conditions},
};

/// What stands for the end of an exception that has none: the year 9000.
const NEVER: Duration = Duration::from_hours(7030 * 365 * 24);

pub(super) struct ExceptionSpec {
    pub(super) namespace: String,
    pub(super) policy_refs: Vec<PolicyRef>,
    pub(super) compiled: PolicyException,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct PolicyRef {
    pub(super) name: String,
    pub(super) kind: String,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Spec {
    policy_refs: Vec<PolicyRef>,
    match_conditions: Vec<NamedExpression>,
    expires_at: Option<jiff::Timestamp>,
    images: Vec<String>,
    allowed_values: Vec<String>,
    report_result: Option<ReportResult>,
    evaluation_mode: Option<Mode>,
    #[serde(rename = "properties")]
    _properties: BTreeMap<String, String>,
}

#[derive(PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum ReportResult {
    Skip,
    Pass,
}

impl ExceptionSpec {
    pub(super) fn read(
        object: &Value,
        namespace: &str,
        name: &str,
        options: &KyvernoOptions,
        reading: &mut Reading,
    ) -> Result<Self, FieldError> {
        let at = FieldPath::spec();
        // To pass over a misspelt field would widen the exception.
        let spec: Spec = crate::kubernetes::field::read_spec(&object["spec"])?;
        require_kubernetes(spec.evaluation_mode, &at.field("evaluationMode"))?;
        at.field("policyRefs")
            .require(!spec.policy_refs.is_empty(), "needs at least one policy")?;
        let conditions =
            Conditions::compile_unnamed(&spec.match_conditions, scope_for(Reach::Cluster))?;
        let reads_outside = !resources_read(conditions.expressions())?.is_empty()
            || conditions.expressions().iter().any(|it| it.program.reads_image_metadata());
        if reads_outside && may_be_a_tenants(&spec, options) {
            return Err(at.field("matchConditions").unsupported(
                "may not call resource or image.GetMetadata in an exception to a namespaced policy, or under --kyverno-exception-namespace=*; test that in the policy",
            ));
        }
        let expires_at = spec.expires_at.map_or(SystemTime::UNIX_EPOCH + NEVER, SystemTime::from);
        let mut exception =
            Exception::by_conditions(format!("{namespace}/{name}"), conditions, expires_at);
        exception.reports_pass = spec.report_result == Some(ReportResult::Pass);
        if exception.has_expired(SystemTime::now()) {
            reading.warn(&at.field("expiresAt"), Lint::Expired, "has passed");
        }
        let allowed = (!spec.images.is_empty() || !spec.allowed_values.is_empty())
            .then(|| Arc::new(AllowedValues { images: spec.images, values: spec.allowed_values }));
        Ok(Self {
            namespace: namespace.to_owned(),
            policy_refs: spec.policy_refs,
            compiled: PolicyException { exception: exception.into(), allowed },
        })
    }
}

/// Whether its author may be someone who must not read with Usher's rights.
fn may_be_a_tenants(spec: &Spec, options: &KyvernoOptions) -> bool {
    let is_for_anyone =
        options.own_namespace.is_some() && options.exception_namespace.as_deref() == Some("*");
    is_for_anyone || spec.policy_refs.iter().any(|policy| is_namespaced(&policy.kind))
}
