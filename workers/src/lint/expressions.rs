//! Expressions that do not fit the kinds that their policy or exception matches.

use std::sync::Arc;

use usher_cel::{Expect, Linter, Mistake, MistakeKind, Shape};
use usher_proto::matching::Rule;

use super::{lookups, rules};
use crate::{
    kubernetes::{field::FieldPath, resources::Resources, schema::Schema},
    matching::split_resource,
    objects::Objects,
    policy::{
        Exception, Lint, Policy, Warning,
        expression::{Role, Source},
    },
};

pub(super) fn of_policy(policy: &Policy, objects: &Objects, resources: &Resources) -> Vec<Warning> {
    let params = policy.params().map(|query| &query.kind);
    let params = params.and_then(|kind| objects.schema(&kind.api_version, &kind.kind));
    let params = params.map(|schema| schema.shape()).unwrap_or_default();
    let object = object_shape(&policy.matcher.constraints.include, objects, resources);
    let lookups = policy.needs.lookups.iter().map(|it| lookups::declaration(it, objects));
    mistakes(&policy.sources, Linter::new(object, params).with_lookups(lookups.collect()))
}

/// A mistake in an exception's condition can make it spare every object.
pub(super) fn of_exception(
    exception: &Exception,
    objects: &Objects,
    resources: &Resources,
) -> Vec<Warning> {
    let conditions = exception.conditions.expressions().iter().enumerate();
    let sources = Vec::from_iter(conditions.map(|(index, condition)| Source {
        at: FieldPath::spec().field("matchConditions").item(index).field("expression"),
        text: condition.source.clone(),
        role: Role::Result(Expect::Bool),
    }));
    let object = match &exception.matcher.match_resources.include[..] {
        [] => Schema::unknown().shape(),
        rules => object_shape(rules, objects, resources),
    };
    mistakes(&sources, Linter::new(object, Arc::default()))
}

pub(super) fn mistakes(sources: &[Source], mut linter: Linter) -> Vec<Warning> {
    let mut warnings = Vec::new();
    for Source { at, text, role } in sources {
        let mistakes = match role {
            Role::Variable(name) => linter.variable(name, text),
            Role::Result(expect) => linter.expression(text, *expect),
        };
        let warning = |Mistake { kind, error }| Warning::at(at, lint_of(kind), error);
        warnings.extend(mistakes.into_iter().map(warning));
    }
    warnings
}

/// What the object may be. A field is a mistake only if none of the matched kinds has it, since a
/// policy for several kinds tells them apart as it runs.
fn object_shape(rules: &[Rule], objects: &Objects, resources: &Resources) -> Arc<Shape> {
    let mut schemas = Vec::new();
    for rule in rules {
        for pattern in &rule.resources {
            let matched = rules::matched(rule, pattern, resources);
            let known = matched.take_while(|_| split_resource(pattern).0 != "*");
            let before = schemas.len();
            schemas.extend(known.map(|it| objects.schema(&it.object_api_version, &it.object_kind)));
            schemas.extend((schemas.len() == before).then_some(None));
        }
    }
    let mut seen = foldhash::HashSet::default();
    let schemas = Vec::from_iter(schemas.into_iter().map(|it| it.unwrap_or_else(Schema::unknown)));
    let shapes = schemas.iter().filter(|it| seen.insert(Arc::as_ptr(it))).map(|it| it.shape());
    shapes.reduce(|all, next| Shape::union(&all, &next)).unwrap_or_default()
}

fn lint_of(kind: MistakeKind) -> Lint {
    match kind {
        MistakeKind::UnknownField => Lint::UnknownField,
        MistakeKind::WrongType => Lint::WrongType,
        MistakeKind::NeverApplies => Lint::NeverApplies,
        MistakeKind::TypeName => Lint::TypeName,
    }
}
