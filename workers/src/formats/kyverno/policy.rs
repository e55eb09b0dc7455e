//! A ValidatingPolicy or a MutatingPolicy, before it is given its exceptions.

use std::time::Duration;

use serde_json::Value;
use usher_cel::Reach;
use usher_proto::{
    matching::{MatchResources, NamedExpression, Operator, Requirement, RuleScope},
    policy::{Action, ReinvocationPolicy},
};

use super::{
    autogen,
    kinds::Role,
    rules,
    spec::Spec,
    tenancy::{self, Allowed},
    variant::{Variant, resources_read},
};
use crate::{
    evaluators::KyvernoOptions,
    formats::reading::Reading,
    kubernetes::{
        Selector,
        field::{FieldError, FieldPath},
        names::NAME_LABEL,
    },
    matching::Matcher,
    policy::{About, Enforcement, Lint},
};

const NOT_A_KUBELET: &str = "!('system:nodes' in request.userInfo.?groups.orValue([]))";
const MAX_TITLE_BYTES: usize = 256;

pub(super) struct PolicySpec {
    /// The namespace of a namespaced policy.
    pub(super) tenant: Option<String>,
    pub(super) about: About,
    pub(super) enforcement: Enforcement,
    pub(super) is_for_admission: bool,
    pub(super) is_for_scan: bool,
    pub(super) generates_native_policy: bool,
    /// Those that match something. One request matches at most one.
    pub(super) variants: Vec<Variant>,
}

/// What each variant of one policy is compiled with.
struct Compiler<'a> {
    role: Role,
    tenant: Option<&'a str>,
    options: &'a KyvernoOptions,
}

impl PolicySpec {
    pub(super) fn read(
        object: &Value,
        role: Role,
        tenant: Option<&str>,
        options: &KyvernoOptions,
        reading: &mut Reading,
    ) -> Result<Self, FieldError> {
        if tenant.is_some() {
            tenancy::require_small(&object["spec"])?;
        }
        let mut spec: Spec = reading.map(&object["spec"], &FieldPath::spec())?;
        spec.require_supported()?;
        spec.require_fields_of(role)?;
        let at = FieldPath::spec().field("matchConstraints").field("resourceRules");
        at.require(!spec.match_constraints.resource_rules.is_empty(), "needs at least one rule")?;
        if options.own_namespace.is_some() {
            spec.match_conditions
                .push(NamedExpression { name: String::new(), expression: NOT_A_KUBELET.into() });
        }
        let compiler = Compiler { role, tenant, options };
        let mut variants = vec![compiler.variant(&spec, false, reading)?];
        for generated in autogen::specs(&spec, role, reading) {
            // Its warnings would repeat those of the policy as it is written.
            variants.push(compiler.variant(&generated, true, &mut reading.fresh())?);
        }
        if variants.len() > 1 {
            warn_of_missed_paths(&object["spec"], reading);
        }
        variants.retain(|variant| !variant.matcher.constraints.include.is_empty());
        Ok(Self {
            tenant: tenant.map(String::from),
            about: about(&object["metadata"]["annotations"]),
            enforcement: compiler.enforcement(&spec)?,
            is_for_admission: spec.evaluation.admission.enabled != Some(false),
            is_for_scan: spec.evaluation.background.enabled != Some(false),
            generates_native_policy: spec.generates_native_policy(),
            variants,
        })
    }
}

impl Compiler<'_> {
    fn allowed(&self) -> Option<Allowed<'_>> {
        self.tenant.and(self.options.namespaced_resources.as_deref()).map(Allowed)
    }

    fn variant(
        &self,
        spec: &Spec,
        is_generated: bool,
        reading: &mut Reading,
    ) -> Result<Variant, FieldError> {
        let reach = if self.tenant.is_some() { Reach::Namespace } else { Reach::Cluster };
        let matcher = self.matcher(spec, is_generated, reading)?;
        let variant = Variant::compile(spec, self.role, reach, matcher)?;
        for read in resources_read(variant.expressions())? {
            self.allowed().map_or(Ok(()), |allowed| allowed.require_readable(read))?;
        }
        Ok(variant)
    }

    fn matcher(
        &self,
        spec: &Spec,
        is_generated: bool,
        reading: &mut Reading,
    ) -> Result<Matcher, FieldError> {
        let given = &spec.match_constraints;
        let at = FieldPath::spec().field("matchConstraints");
        let mut include = rules::read(&given.resource_rules, &at.field("resourceRules"), reading);
        let exclude =
            rules::read(&given.exclude_resource_rules, &at.field("excludeResourceRules"), reading);
        if let Some(allowed) = self.allowed() {
            include = allowed.narrow(&include, is_generated)?;
        }
        let ignored = &self.options.ignored_resources;
        for resource in rules::remove_ignored(&mut include, ignored) {
            let message = format!(
                "{resource} are left alone, as by Kyverno's default filters; see --kyverno-ignored-resources"
            );
            reading.warn(&at.field("resourceRules"), Lint::NeverApplies, message);
        }
        let mut left_alone = Vec::from_iter(rules::excluding_ignored(&include, ignored));
        left_alone.extend(
            rules::excluding_policies(&include).filter(|_| self.options.own_namespace.is_some()),
        );
        if self.tenant.is_some() {
            include.iter_mut().for_each(|rule| rule.scope = Some(RuleScope::Namespaced));
        }
        let constraints = MatchResources {
            resource_rules: include,
            exclude_resource_rules: exclude,
            namespace_selector: given.namespace_selector.clone(),
            object_selector: given.object_selector.clone(),
            match_policy: given.match_policy,
        };
        let mut matcher = Matcher::compile(Some(&constraints), None)?;
        matcher.match_resources.exclude = left_alone;
        let by_name =
            [(Operator::In, self.tenant), (Operator::NotIn, self.options.own_namespace.as_deref())];
        let by_name = by_name.into_iter().filter_map(|(operator, name)| {
            Some(Requirement { key: NAME_LABEL.into(), operator, values: vec![name?.into()] })
        });
        matcher.namespaces = matcher.namespaces.and(Selector::from_iter(by_name));
        Ok(matcher)
    }

    fn enforcement(&self, spec: &Spec) -> Result<Enforcement, FieldError> {
        let seconds = spec.webhook_configuration.timeout_seconds;
        let at = FieldPath::spec().field("webhookConfiguration").field("timeoutSeconds");
        at.require(seconds.is_none_or(|it| (1..=30).contains(&it)), "must be from 1 to 30")?;
        let mut actions = spec.validation_actions.clone();
        actions.extend(actions.is_empty().then_some(Action::Deny));
        actions.sort();
        actions.dedup();
        Ok(Enforcement {
            actions,
            failure_policy: spec.failure_policy,
            timeout: seconds.map(Duration::from_secs),
            reinvocation: spec.reinvocation_policy.unwrap_or(ReinvocationPolicy::Never),
            sees_written: true,
            errors_follow_actions: self.role == Role::Validating,
            ..Enforcement::default()
        })
    }
}

fn about(annotations: &Value) -> About {
    let title = annotations["policies.kyverno.io/title"].as_str();
    About {
        description: title.map(|it| it[..it.floor_char_boundary(MAX_TITLE_BYTES)].to_owned()),
        severity: serde_json::from_value(annotations["policies.kyverno.io/severity"].clone()).ok(),
        help_url: None,
    }
}

fn warn_of_missed_paths(spec: &Value, reading: &mut Reading) {
    if let Some(spelling) = autogen::missed_spelling(&spec.to_string()) {
        let message = format!(
            "has {spelling}, which autogen does not rewrite, so in a workload it reads the workload's own field and not its template's"
        );
        reading.warn(&FieldPath::spec(), Lint::NeverApplies, message);
    }
}
