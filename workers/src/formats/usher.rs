//! Usher's own format: AdmissionPolicy and the two kinds of exception.

use std::{sync::Arc, time::SystemTime};

use serde_json::Value;
use usher_cel::InputName;
use usher_proto::{
    crd,
    policy::{Action, FailurePolicy, PolicySpec},
};

use super::{
    Definition, Format, Loaded,
    document::{FileError, Located},
    kinds::{Kinds, ListedKinds},
    sources,
};
use crate::{
    evaluators::{self, Body, CompileOptions},
    kubernetes::{
        field::{FieldError, FieldPath, read_spec},
        names,
    },
    matching::Matcher,
    policy::{
        About, Enforcement, Exception, Lint, Policy, Warning, conditions::Conditions,
        exception::Tenancy, expression::policy_scope, lookups, params::Params,
    },
    runtime::fingerprint,
};

/// A policy has exactly one of these.
const BODIES: &[Body] = &[
    evaluators::validations::BODY,
    evaluators::mutations::BODY,
    evaluators::capacity::BODY,
    evaluators::unique::BODY,
    evaluators::images::BODY,
    evaluators::remote::BODY,
    evaluators::handler::BODY,
];

/// The kind that `usher test` reads. It may lie beside policies, and is passed over there.
pub const TEST_KIND: &str = "PolicyTest";

pub(super) struct Usher;

impl Format for Usher {
    fn kinds(&self) -> Kinds {
        Kinds::Listed(ListedKinds {
            group: usher_proto::GROUP,
            versions: &["v1"],
            names: &[
                crd::POLICY.name,
                crd::EXCEPTION.name,
                crd::NAMESPACED_EXCEPTION.name,
                TEST_KIND,
            ],
            has_other_kinds: false,
        })
    }

    fn compile<'a>(
        &self,
        documents: &'a [Located],
        options: &CompileOptions,
        loaded: &mut Loaded<'a>,
    ) -> Result<(), FileError> {
        for document in documents {
            let name = document.name();
            let locate = |error| document.field_error(error);
            if document.kind() == crd::POLICY.name {
                let policy = compile_policy(name, document.spec()?, options).map_err(locate)?;
                loaded.policies.push(Definition { document, binding: None, policy });
            } else {
                let exception =
                    read_exception(&document.manifest.value, SystemTime::now()).map_err(locate)?;
                loaded.exceptions.push((document, exception));
            }
        }
        Ok(())
    }
}

/// Compiles an AdmissionPolicy from the JSON of its spec.
pub fn read_policy(
    name: &str,
    spec: &Value,
    options: &CompileOptions,
) -> Result<Policy, FieldError> {
    compile_policy(name, read_spec(spec)?, options)
}

/// Compiles an exception of either kind. One that has never been stored counts as created `now`.
pub fn read_exception(object: &Value, now: SystemTime) -> Result<Exception, FieldError> {
    let at = FieldPath::default().field("metadata");
    let text = |field: &str| object["metadata"][field].as_str().unwrap_or_default();
    let spec = read_spec(&object["spec"])?;
    if object["kind"] == crd::NAMESPACED_EXCEPTION.name {
        let created_at = match text("creationTimestamp") {
            "" => now,
            given => given
                .parse::<jiff::Timestamp>()
                .map_err(|it| at.field("creationTimestamp").error(it))?
                .into(),
        };
        let tenancy = Tenancy { namespace: text("namespace").into(), created_at };
        return Exception::compile_within(text("name"), spec, Some(tenancy));
    }
    let mut exception = Exception::compile(text("name"), spec)?;
    if !text("namespace").is_empty() && exception.matcher.namespaces.is_empty() {
        let message = format!(
            "is ignored, so the exception holds in every namespace; make it a {}, or give it a namespaceSelector",
            crd::NAMESPACED_EXCEPTION.name
        );
        exception.warnings.push(Warning::at(
            &at.field("namespace"),
            Lint::IgnoredNamespace,
            message,
        ));
    }
    Ok(exception)
}

/// One policy for each of the program's handlers, named after it.
pub fn built_in_policies(options: &CompileOptions) -> Result<Vec<Arc<Policy>>, FieldError> {
    let compile = |name: &String| {
        compile_policy(name, evaluators::handler::default_spec(name), options).map(Arc::new)
    };
    options.handlers.keys().map(compile).collect()
}

pub(super) fn compile_policy(
    name: &str,
    mut spec: PolicySpec,
    options: &CompileOptions,
) -> Result<Policy, FieldError> {
    let at = FieldPath::default().field("metadata").field("name");
    at.require(!name.is_empty(), "is missing")?;
    at.require(names::is_subdomain(name), "may hold only lower-case letters, digits, - and .")?;
    if options.fail_open {
        spec.failure_policy = Some(FailurePolicy::Ignore);
    }
    let enforcement = enforcement(&spec)?;
    let bodies = Vec::from_iter(BODIES.iter().filter(|body| (body.is_given)(&spec)));
    for complete in bodies.iter().filter_map(|body| body.complete) {
        complete(&mut spec, options)?;
    }
    let matcher = Matcher::compile(spec.match_constraints.as_ref(), spec.match_resources.as_ref())?;
    let rules = FieldPath::spec().field("matchConstraints").field("resourceRules");
    rules.require(!matcher.constraints.include.is_empty(), "needs at least one rule")?;

    // The fingerprint is of the completed spec. Replicas of two releases must agree on it.
    let mut policy = Policy::new(name, fingerprint(&spec), matcher);
    policy.enforcement = enforcement;
    policy.about = About::compile(&spec)?;
    policy.workloads = spec.workloads;
    policy.max_exception_duration = spec.namespaced_exceptions.as_ref().map(|it| it.max_duration.0);
    let at = FieldPath::spec().field("namespacedExceptions").field("maxDuration");
    at.require(
        policy.max_exception_duration.is_none_or(|it| !it.is_zero()),
        "must be more than zero",
    )?;
    policy.needs.lookups = lookups::compile(&spec.lookups)?;
    policy.conditions = Conditions::compile(&spec.match_conditions, policy_scope(&spec))?;
    policy.needs.authorizer = policy.conditions.read(InputName::Authorizer);
    let [body] = bodies[..] else {
        let cause = format!("needs exactly one body: {}", body_names(|_| true, "or"));
        return Err(FieldPath::spec().error(cause));
    };
    (body.compile)(&spec, options, &mut policy)?;
    refuse_idle_fields(&spec, body)?;
    if policy.needs.authorizer {
        let note =
            "uses the authorizer, which needs a cluster: without one, no access check can be made";
        policy.needs.without_cluster.get_or_insert(note);
    }
    policy.sources = sources::of(&spec);
    policy.warnings.extend(policy.idle_workloads());
    // With a kind and no reference `params` is null, as in Kubernetes.
    let params = spec.param_ref.as_ref().map(|it| Params::compile(spec.param_kind.as_ref(), it));
    policy.params = params.transpose()?;
    if policy.enforcement.fails_closed() {
        let warnings = policy.matcher.cluster_critical_resources().map(|resource| {
            let message = format!(
                "fails closed on {resource}, so the cluster may not recover while Usher is down"
            );
            Warning::new(Lint::ClusterCritical, message)
        });
        policy.warnings.splice(..0, warnings);
    }
    Ok(policy)
}

fn enforcement(spec: &PolicySpec) -> Result<Enforcement, FieldError> {
    let actions = spec.validation_actions.clone().unwrap_or_else(|| vec![Action::Deny]);
    let at = FieldPath::spec().field("validationActions");
    at.require(!actions.is_empty(), "needs at least one of Deny, Warn and Audit")?;
    let has_both = actions.contains(&Action::Deny) && actions.contains(&Action::Warn);
    at.require(!has_both, "may not hold both Deny and Warn")?;
    let timeout = spec.timeout.map(|timeout| timeout.0);
    let is_positive = timeout.is_none_or(|timeout| !timeout.is_zero());
    FieldPath::spec().field("timeout").require(is_positive, "must be more than zero")?;
    Ok(Enforcement {
        actions,
        failure_policy: spec.failure_policy.unwrap_or_default(),
        timeout,
        reinvocation: spec.reinvocation_policy.unwrap_or_default(),
        allows_existing_violations: spec.allow_existing_violations,
        ..Enforcement::default()
    })
}

/// Refuses a field that would do nothing beside this body, since it must be a mistake.
fn refuse_idle_fields(spec: &PolicySpec, body: &Body) -> Result<(), FieldError> {
    let optional = [
        ("paramKind", spec.param_kind.is_some()),
        ("variables", !spec.variables.is_empty()),
        ("allowExistingViolations", spec.allow_existing_violations),
        ("maxConcurrency", spec.max_concurrency.is_some()),
    ];
    match optional.iter().find(|(field, is_given)| *is_given && !body.accepts.contains(field)) {
        Some((field, _)) => {
            let bodies = body_names(|body| body.accepts.contains(field), "and");
            Err(FieldPath::spec().field(field).error(format!("is only for {bodies}")))
        }
        None => Ok(()),
    }
}

/// The names of some bodies, as in `a, b or c`.
fn body_names(is_wanted: impl Fn(&Body) -> bool, conjunction: &str) -> String {
    let names = Vec::from_iter(BODIES.iter().filter(|body| is_wanted(body)).map(|body| body.name));
    match names.split_last() {
        Some((last, others @ [_, ..])) => format!("{} {conjunction} {last}", others.join(", ")),
        _ => names.concat(),
    }
}
