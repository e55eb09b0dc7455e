//! The `mutations` body: JSON patches and apply configurations, built by CEL.

use std::sync::Arc;

use usher_cel::{Expect, InputName, Inputs, Scope, Value, json::Document};
use usher_proto::policy::{Mutation, MutationType, PolicySpec};

use super::{Body, CompileOptions};
use crate::{
    admission::Finding,
    kubernetes::{
        field::{FieldError, FieldPath},
        mutation::{MutationError, Revision, apply_configuration, json_patch, revise_strictly},
        schema::Schemas,
    },
    objects::{ObjectQuery, Objects},
    policy::{
        Policy,
        evaluator::{Describe, Evaluate, Evaluator, Output, Stop},
        expression::{Expression, STAGE_BUDGET, Stage, add_variables, policy_scope},
        input::Input,
    },
    runtime::Context,
};

pub(crate) const BODY: Body = Body {
    name: "mutations",
    is_given: |spec| !spec.mutations.is_empty(),
    accepts: &["paramKind", "variables"],
    complete: None,
    compile,
};

struct Mutations {
    scope: Scope,
    steps: Vec<Step>,
}

/// One mutation.
struct Step {
    kind: MutationType,
    expression: Expression,
}

fn compile(spec: &PolicySpec, _: &CompileOptions, policy: &mut Policy) -> Result<(), FieldError> {
    let mut scope = policy_scope(spec).with_patch_types();
    add_variables(&mut scope, &spec.variables, &FieldPath::spec())?;
    let at = FieldPath::spec().field("mutations");
    let steps = spec.mutations.iter().enumerate();
    let steps = steps.map(|(index, mutation)| Step::compile(mutation, &scope, &at.item(index)));
    let steps: Vec<Step> = steps.collect::<Result<_, _>>()?;
    Schemas::built_in(); // Read now, so that no request waits for it.
    if steps.iter().any(|step| step.kind == MutationType::ApplyConfiguration) {
        let definitions = ObjectQuery::all("apiextensions.k8s.io/v1", "CustomResourceDefinition");
        let names = policy.matcher.custom_resources();
        policy.needs.optional.extend(names.map(|name| ObjectQuery { name, ..definitions.clone() }));
    }
    let reads = |input| steps.iter().any(|step| step.expression.program.reads(input));
    policy.needs.namespace = reads(InputName::NamespaceObject);
    policy.needs.authorizer |= reads(InputName::Authorizer);
    policy.mutate = Some(Evaluator::Pure(Arc::new(Mutations { scope, steps })));
    Ok(())
}

impl Describe for Mutations {}

impl Evaluate for Mutations {
    /// A mutation that fails gives a finding, and the rest still run.
    fn evaluate(
        &self,
        input: &Input<'_>,
        context: &Context<'_>,
        output: &mut Output,
    ) -> Result<(), Stop> {
        let mut object = input.review.object_document();
        for step in &self.steps {
            let inputs = Inputs { object: object.root(), ..input.for_cel() };
            let mut stage = Stage::new(context, &self.scope, &inputs, STAGE_BUDGET);
            let revised = match stage.eval(&step.expression)? {
                Ok(change) => step.apply(change, &object, input.host.objects(), context),
                Err(failure) => {
                    output.findings.push(Finding::Error(failure.to_string()));
                    continue;
                }
            };
            match revised {
                Ok(Some(revised)) => object = output.changed.insert(revised).decoded.clone(),
                Ok(None) => {}
                Err(error) => {
                    output.findings.push(Finding::Error(error.unless_interrupted()?.to_string()))
                }
            }
        }
        Ok(())
    }
}

impl Step {
    fn compile(mutation: &Mutation, scope: &Scope, at: &FieldPath) -> Result<Self, FieldError> {
        let kind = mutation.patch_type;
        let (field, source, expect) =
            match (kind, &mutation.json_patch, &mutation.apply_configuration) {
                (MutationType::JSONPatch, Some(source), None) => {
                    ("jsonPatch", source, Expect::JsonPatches)
                }
                (MutationType::ApplyConfiguration, None, Some(source)) => {
                    ("applyConfiguration", source, Expect::ApplyConfiguration)
                }
                _ => {
                    return Err(at.error(
                        "needs the one of jsonPatch and applyConfiguration that patchType names",
                    ));
                }
            };
        let at = at.field(field).field("expression");
        Ok(Self { kind, expression: Expression::compile(scope, &source.expression, expect, &at)? })
    }

    /// The object with the expression's `change`. `None` if that changes nothing.
    fn apply(
        &self,
        change: Value<'_>,
        object: &Arc<Document>,
        objects: &Objects,
        context: &Context<'_>,
    ) -> Result<Option<Revision>, MutationError> {
        let schema = objects.schema_of(object.root());
        revise_strictly(object, &schema, context, |object, editor| {
            match self.kind {
                // A patch whose `test` fails is passed over.
                MutationType::JSONPatch => {
                    Ok(json_patch::apply(object, editor.copy(change)?, editor)?.unwrap_or(object))
                }
                MutationType::ApplyConfiguration => apply_configuration::apply(
                    object,
                    editor.copy_configuration(change)?,
                    &schema,
                    editor,
                ),
            }
        })
    }
}
