//! Autogen, as Kyverno does it: by replacing text. Whatever Kyverno's replacements miss is missed
//! here too, so that a workload gets the verdict that it got there.

use usher_proto::matching::LabelSelector;

use super::{
    kinds::Role,
    spec::{RuleSpec, Spec},
};
use crate::{
    formats::reading::Reading,
    kubernetes::field::{FieldPath, closest, did_you_mean},
    policy::Lint,
};

const TEMPLATE: &str = "spec.template";
const JOB_TEMPLATE: &str = "spec.jobTemplate.spec.template";

/// Each controller's group, resource and path to its Pod template.
const CONTROLLERS: [(&str, &str, &str); 6] = [
    ("apps", "daemonsets", TEMPLATE),
    ("apps", "deployments", TEMPLATE),
    ("apps", "replicasets", TEMPLATE),
    ("apps", "statefulsets", TEMPLATE),
    ("batch", "jobs", TEMPLATE),
    ("batch", "cronjobs", JOB_TEMPLATE),
];

/// The policy's spec for each path that a chosen controller has its template at.
pub(super) fn specs(spec: &Spec, role: Role, reading: &mut Reading) -> Vec<Spec> {
    let Some(on_pods) = qualifying_rule(spec) else { return Vec::new() };
    let chosen = spec.autogen.pod_controllers.controllers.as_ref();
    warn_of_unknown(chosen.map_or(&[], Vec::as_slice), reading);
    let for_template = |template: &str| {
        let controllers = CONTROLLERS.iter().filter(|(_, resource, path)| {
            *path == template && chosen.is_none_or(|names| names.iter().any(|it| it == resource))
        });
        let rules = Vec::from_iter(controllers.map(|(group, resource, _)| RuleSpec {
            api_groups: vec![(*group).into()],
            resources: vec![(*resource).into()],
            scope: None,
            ..on_pods.clone()
        }));
        (!rules.is_empty()).then(|| {
            let mut spec = spec.clone();
            spec.match_constraints.resource_rules = rules;
            match role {
                Role::Mutating => rewrite_mutating(&mut spec, template),
                _ => rewrite_validating(&mut spec, template),
            }
            spec
        })
    };
    [TEMPLATE, JOB_TEMPLATE].into_iter().filter_map(for_template).collect()
}

/// The one rule of a policy that is for Pods and nothing else.
fn qualifying_rule(spec: &Spec) -> Option<&RuleSpec> {
    let constraints = &spec.match_constraints;
    let [rule] = &constraints.resource_rules[..] else { return None };
    let qualifies = rule.api_groups == [""]
        && rule.api_versions == ["v1"]
        && rule.resources == ["pods"]
        && rule.resource_names.is_empty()
        && constraints.exclude_resource_rules.is_empty()
        && constraints.object_selector.as_ref().is_none_or(|it| *it == LabelSelector::default());
    qualifies.then_some(rule)
}

fn warn_of_unknown(names: &[String], reading: &mut Reading) {
    let known = CONTROLLERS.map(|(_, resource, _)| resource);
    let at = FieldPath::spec().field("autogen").field("podControllers").field("controllers");
    for (index, name) in names.iter().enumerate() {
        if name != "none" && !known.contains(&name.as_str()) {
            let hint = did_you_mean(closest(name, &known));
            let message =
                format!("{name:?} is no controller that autogen knows, and is ignored{hint}");
            reading.warn(&at.item(index), Lint::NeverApplies, message);
        }
    }
}

fn rewrite_validating(spec: &mut Spec, template: &str) {
    let named = spec.match_conditions.iter_mut().chain(&mut spec.variables);
    let of_validations = spec.validations.iter_mut();
    let texts = named
        .map(|it| &mut it.expression)
        .chain(
            of_validations
                .flat_map(|it| [&mut it.expression, &mut it.message, &mut it.message_expression]),
        )
        .chain(spec.audit_annotations.iter_mut().map(|it| &mut it.value_expression));
    for text in texts {
        for field in ["spec", "metadata"] {
            for root in ["object", "oldObject"] {
                *text = moved(text, root, field, template);
            }
        }
    }
}

/// Variables and JSON patches are left as they are.
fn rewrite_mutating(spec: &mut Spec, template: &str) {
    let rewrite = |text: &mut String| {
        for field in ["spec", "metadata.labels", "metadata.annotations"] {
            // The second is also the end of `oldObject`.
            for root in ["object", "Object"] {
                *text = moved(text, root, field, template);
            }
        }
    };
    spec.match_conditions.iter_mut().for_each(|condition| rewrite(&mut condition.expression));
    for configuration in spec.mutations.iter_mut().filter_map(|it| it.apply_configuration.as_mut())
    {
        rewrite(&mut configuration.expression);
        configuration.expression = nested(&configuration.expression, template);
    }
}

/// The text with each `root.field` as `root.template.field`. The namespace stays the workload's.
fn moved(text: &str, root: &str, field: &str, template: &str) -> String {
    let old = format!("{root}.{field}");
    let mut result = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once(&old) {
        let continues_name = |it: &str| it.starts_with(|c: char| c.is_alphanumeric() || c == '_');
        let is_namespace = (root == "Object" && before.ends_with("namespace"))
            || (field == "metadata"
                && after.strip_prefix(".namespace").is_some_and(|it| !continues_name(it)));
        result += before;
        result += &if is_namespace { old.clone() } else { format!("{root}.{template}.{field}") };
        rest = after;
    }
    result + rest
}

/// An expression that starts with `Object{…}`, with the fields of that put into the template.
fn nested(expression: &str, template: &str) -> String {
    let Some(rest) = expression.trim().strip_prefix("Object{") else {
        return expression.to_owned();
    };
    let mut depth = 1;
    let end = rest.find(|c| {
        depth += i32::from(c == '{') - i32::from(c == '}');
        depth == 0
    });
    let Some((fields, rest)) = end.map(|end| rest.split_at(end)) else {
        return expression.to_owned();
    };
    let mut name = "Object".to_owned();
    let mut opening = String::new();
    for field in template.split('.') {
        name = format!("{name}.{field}");
        opening += &format!("{field}: {name}{{");
    }
    format!("Object{{{opening}{fields}{}{rest}", "}".repeat(template.split('.').count()))
}

/// A way to read a Pod that the replacements miss, if the text has one.
pub(super) fn missed_spelling(text: &str) -> Option<&'static str> {
    let spellings = ["object.?spec", "object.?metadata.?labels", "object.?metadata.?annotations"];
    spellings.into_iter().find(|spelling| text.contains(spelling))
}
