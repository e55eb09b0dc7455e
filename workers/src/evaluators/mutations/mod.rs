//! The `mutations` body: JSON patches and apply configurations, built by CEL.

use std::sync::Arc;

use usher_cel::{InputName, Inputs, Scope};
use usher_proto::policy::PolicySpec;

use super::{Body, CompileOptions};
use crate::{
    admission::Finding,
    kubernetes::{
        field::{FieldError, FieldPath},
        mutation::{apply_configuration::Atomics, revise_strictly},
    },
    policy::{
        Policy,
        evaluator::{Describe, Evaluate, Evaluator, Output, Stop},
        expression::{STAGE_BUDGET, Stage, add_variables, policy_scope},
        input::Input,
        mutation::{self, Step},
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

fn compile(spec: &PolicySpec, _: &CompileOptions, policy: &mut Policy) -> Result<(), FieldError> {
    let mut scope = policy_scope(spec).with_patch_types();
    add_variables(&mut scope, &spec.variables, &FieldPath::spec())?;
    let at = FieldPath::spec().field("mutations");
    let steps = spec.mutations.iter().enumerate();
    let steps = steps.map(|(index, mutation)| Step::compile(mutation, &scope, &at.item(index)));
    let steps: Vec<Step> = steps.collect::<Result<_, _>>()?;
    mutation::require_schemas(&steps, policy);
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
                Ok(change) => {
                    let schema = input.host.objects().schema_of(object.root());
                    revise_strictly(&object, &schema, context, |object, editor| {
                        step.apply(change, object, &schema, Atomics::Refuse, editor)
                    })
                }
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
