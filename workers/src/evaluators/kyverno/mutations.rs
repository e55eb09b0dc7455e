//! A MutatingPolicy's mutations. They all take effect, or none does.

use std::sync::Arc;

use elsa::FrozenVec;
use usher_cel::{Inputs, Value, json::Document};

use super::Guarded;
use crate::{
    admission::Finding,
    kubernetes::{
        mutation::{MutationError, Revision, apply_configuration::Atomics, revise_as_written},
        schema::Schema,
    },
    objects::Objects,
    policy::{
        evaluator::{Describe, Evaluate, Output, Stop},
        expression::{STAGE_BUDGET, Stage},
        input::Input,
        mutation::Step,
    },
    runtime::Context,
};

pub(crate) struct Mutations(pub(crate) Vec<Step>);

impl Describe for Guarded<Mutations> {}

impl Evaluate for Guarded<Mutations> {
    fn evaluate(
        &self,
        input: &Input<'_>,
        context: &Context<'_>,
        output: &mut Output,
    ) -> Result<(), Stop> {
        match self.run(input, context)? {
            Ok(changed) => output.changed = changed,
            Err(finding) => output.findings.push(finding),
        }
        Ok(())
    }
}

impl Guarded<Mutations> {
    /// The object as the last mutation that changed it has left it, or the finding in place of that.
    fn run(
        &self,
        input: &Input<'_>,
        context: &Context<'_>,
    ) -> Result<Result<Option<Revision>, Finding>, Stop> {
        let granted = match self.exceptions.test(self.failure_policy, input, context)? {
            Ok(granted) => granted,
            Err(finding) => return Ok(Err(finding)),
        };
        // A variable keeps its first value, which may be a part of any version of the object.
        let versions = FrozenVec::<Arc<Document>>::new();
        let inputs = granted.inputs(input);
        let mut stage = Stage::new(context, &self.scope, &inputs, STAGE_BUDGET);
        if let Some(finding) = self.test_conditions(&mut stage)? {
            return Ok(Err(finding));
        }
        let mut object = input.review.object_document();
        let mut changed = None;
        for step in &self.body.0 {
            let revised = match stage.eval(&step.expression)? {
                Ok(change) => apply(step, change, &object, input.host.objects(), context),
                Err(failure) => return Ok(Err(Finding::Error(failure.to_string()))),
            };
            match revised {
                Ok(Some(revised)) => object = changed.insert(revised).written.clone(),
                Ok(None) => continue,
                Err(error) => {
                    return Ok(Err(Finding::Error(error.unless_interrupted()?.to_string())));
                }
            }
            stage.change_inputs(Inputs {
                object: versions.push_get(object.clone()).root(),
                ..inputs
            });
        }
        Ok(Ok(changed))
    }
}

fn apply(
    step: &Step,
    change: Value<'_>,
    object: &Arc<Document>,
    objects: &Objects,
    context: &Context<'_>,
) -> Result<Option<Revision>, MutationError> {
    let text = |key: &str| object.root().at(&[key]).as_str().unwrap_or_default();
    // Without a schema, a list that has keys cannot be told from one that is atomic.
    let (schema, atomics) = match objects.schema(text("apiVersion"), text("kind")) {
        Some(schema) => (schema, Atomics::Replace),
        None => (Schema::unknown(), Atomics::Refuse),
    };
    revise_as_written(object, &schema, context, |object, editor| {
        step.apply(change, object, &schema, atomics, editor)
    })
}
