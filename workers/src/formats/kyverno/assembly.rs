//! Gives each policy its exceptions, and makes its variants into policies.

use std::sync::Arc;

use foldhash::HashMap;
use usher_cel::InputName;
use usher_proto::policy::{Action, FailurePolicy, Workloads};

use super::{
    MAX_PER_NAMESPACE, Object,
    exception::{ExceptionSpec, PolicyRef},
    object::Part,
    policy::PolicySpec,
    variant::{Body, Variant},
};
use crate::{
    evaluators::{
        CompileOptions,
        kyverno::{Exceptions, Guarded},
    },
    formats::{Assembled, Settings},
    kubernetes::field::{FieldPath, closest, did_you_mean},
    policy::{
        Lint, Needs, Policy, Warning, Wording,
        evaluator::{Evaluate, Evaluator},
        expression::Expression,
        mutation,
        resources::ResourceIndex,
    },
    registry::ImageRules,
    runtime::fingerprint,
};

/// The exceptions to one policy, each with its object's fingerprint.
type Lifting<'a> = Vec<(&'a ExceptionSpec, &'a str)>;

/// What each of these objects comes to, in their order. Of a namespace's policies, the first count.
pub fn assemble(objects: &[&Object], settings: Settings<'_>) -> Vec<Assembled> {
    let by_policy = exceptions_by_policy(objects, settings.options);
    let mut counts = HashMap::<&str, usize>::default();
    let mut all = Vec::new();
    for object in objects {
        let mut assembled = Assembled { warnings: object.warnings.clone(), ..Assembled::default() };
        match &object.part {
            Part::Exception(exception) => {
                assembled.warnings.extend(why_idle(exception, objects, settings.options))
            }
            Part::Policy(spec) if is_surplus(spec, &mut counts) => {
                let cause = format!("has more than {MAX_PER_NAMESPACE} namespaced policies");
                assembled.error =
                    Some(FieldPath::default().field("metadata").field("namespace").error(cause));
            }
            Part::Policy(spec) => {
                let lifting = by_policy.get(&(object.kind.name, object.own_name.as_str()));
                let lifting = lifting.map_or(&[][..], Vec::as_slice);
                let variants = spec.variants.iter().enumerate();
                assembled.policies = variants
                    .map(|variant| policy(object, spec, variant, lifting, settings))
                    .collect();
            }
        }
        all.push(assembled);
    }
    all
}

/// Counts a policy against its namespace. True if that is full.
fn is_surplus<'a>(spec: &'a PolicySpec, counts: &mut HashMap<&'a str, usize>) -> bool {
    let Some(namespace) = &spec.tenant else { return false };
    let count = counts.entry(namespace).or_default();
    *count += 1;
    *count > MAX_PER_NAMESPACE
}

fn is_honoured(exception: &ExceptionSpec, options: &CompileOptions) -> bool {
    let allowed = options.kyverno.exception_namespace.as_deref();
    allowed.is_some_and(|it| it == "*" || it == exception.namespace)
}

/// The exceptions that count, by the kind and the name that they refer to.
fn exceptions_by_policy<'a>(
    objects: &[&'a Object],
    options: &CompileOptions,
) -> HashMap<(&'a str, &'a str), Lifting<'a>> {
    let mut by_policy = HashMap::<_, Lifting<'_>>::default();
    for object in objects {
        let Part::Exception(exception) = &object.part else { continue };
        for PolicyRef { name, kind } in
            exception.policy_refs.iter().filter(|_| is_honoured(exception, options))
        {
            by_policy
                .entry((kind.as_str(), name.as_str()))
                .or_default()
                .push((exception, &object.fingerprint));
        }
    }
    by_policy
}

/// The warnings about an exception that lifts less than it says.
fn why_idle(
    exception: &ExceptionSpec,
    objects: &[&Object],
    options: &CompileOptions,
) -> Vec<Warning> {
    if !is_honoured(exception, options) {
        let message = format!(
            "lifts nothing, since --kyverno-exception-namespace does not name {}",
            exception.namespace
        );
        return vec![Warning::new(Lint::NotAllowed, message)];
    }
    let unknown = |(index, PolicyRef { name, kind }): (usize, &PolicyRef)| {
        let of_kind = objects.iter().filter(|object| object.kind.name == kind);
        let names = Vec::from_iter(of_kind.map(|object| object.own_name.as_str()));
        (!names.contains(&name.as_str())).then(|| {
            let message =
                format!("there is no {kind} {name:?}{}", did_you_mean(closest(name, &names)));
            Warning::at(
                &FieldPath::spec().field("policyRefs").item(index),
                Lint::NoSuchPolicy,
                message,
            )
        })
    };
    exception.policy_refs.iter().enumerate().filter_map(unknown).collect()
}

fn policy(
    object: &Object,
    spec: &PolicySpec,
    (number, variant): (usize, &Variant),
    lifting: &[(&ExceptionSpec, &str)],
    Settings { options, is_shadow, .. }: Settings<'_>,
) -> Policy {
    let of_exceptions = Vec::from_iter(lifting.iter().map(|(_, fingerprint)| fingerprint));
    let hash = fingerprint(&(&object.fingerprint, number, of_exceptions, is_shadow));
    let exceptions = Exceptions(lifting.iter().map(|(it, _)| it.compiled.clone()).collect());
    let mut policy = Policy::new(&object.policy_name, hash, variant.matcher.clone());
    policy.about = spec.about.clone();
    policy.wording = Wording::Kyverno(object.own_name.clone());
    policy.tenant.clone_from(&spec.tenant);
    policy.is_for_admission = spec.is_for_admission;
    policy.is_for_scan = spec.is_for_scan;
    policy.conditions = variant.conditions.clone();
    policy.tests_conditions_itself = true;
    policy.own_exceptions = exceptions.0.iter().map(|it| it.exception.clone()).collect();
    policy.workloads = Some(Workloads::Ignore);
    policy.enforcement = spec.enforcement.clone();
    if is_shadow {
        policy.enforcement.actions = vec![Action::Audit];
    } else if options.fail_open {
        policy.enforcement.failure_policy = FailurePolicy::Ignore;
    }
    let mut expressions = variant.expressions();
    expressions
        .extend(lifting.iter().flat_map(|(it, _)| it.compiled.exception.conditions.expressions()));
    policy.needs = needs(&expressions, options);
    match &variant.body {
        Body::Validations(body) => policy.validate = Some(guarded(body, spec, variant, exceptions)),
        Body::Mutations(body) => {
            mutation::require_schemas(&body.0, &mut policy);
            policy.mutate = Some(guarded(body, spec, variant, exceptions));
        }
    }
    policy
}

fn guarded<T>(
    body: &Arc<T>,
    spec: &PolicySpec,
    variant: &Variant,
    exceptions: Exceptions,
) -> Evaluator
where
    Guarded<T>: Evaluate,
{
    Evaluator::Pure(Arc::new(Guarded {
        exceptions,
        scope: variant.scope.clone(),
        conditions: variant.conditions.clone(),
        failure_policy: spec.enforcement.failure_policy,
        body: body.clone(),
    }))
}

fn needs(expressions: &[&Expression], options: &CompileOptions) -> Needs {
    let programs = || expressions.iter().map(|expression| &expression.program);
    let mut reads = Vec::from_iter(programs().flat_map(|program| program.resources_read()));
    reads.sort();
    reads.dedup();
    let rules = programs().any(|program| program.reads_image_metadata()).then(|| {
        Arc::new(ImageRules::for_metadata(&options.kyverno.image_pull_secrets, &options.namespace))
    });
    Needs {
        namespace: programs().any(|program| program.reads(InputName::NamespaceObject)),
        required: rules.iter().flat_map(|rules| rules.named_objects()).cloned().collect(),
        resources: reads.into_iter().map(ResourceIndex::new).collect(),
        image_metadata: rules,
        ..Needs::default()
    }
}
