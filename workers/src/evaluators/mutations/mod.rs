//! The `mutations` body: JSON patches and apply configurations, built by CEL.

mod apply_configuration;
mod diff;
mod json_patch;

use std::sync::Arc;

use serde_json::Value;
use usher_cel::{
    Arena, Expect, InputName, Inputs, Scope,
    json::{Document, Json},
};
use usher_proto::policy::{Mutation, MutationType, PolicySpec};

pub(crate) use self::diff::diff;
use crate::{
    admission::Finding,
    kubernetes::{
        field::{FieldError, FieldPath},
        schema::Schemas,
    },
    objects::ObjectCache,
    policy::expression::{Context, Expression, Interrupted, STAGE_BUDGET, add_variables},
};

pub(crate) struct Mutations {
    scope: Scope,
    steps: Vec<(MutationType, Expression)>,
}

/// Why one mutation made no change.
enum Halt {
    Failed(String),
    Interrupted,
}

impl From<String> for Halt {
    fn from(cause: String) -> Self {
        Self::Failed(cause)
    }
}

impl From<Interrupted> for Halt {
    fn from(_: Interrupted) -> Self {
        Self::Interrupted
    }
}

impl Mutations {
    pub(crate) fn compile(spec: &PolicySpec, scope: Scope) -> Result<Self, FieldError> {
        let mut scope = scope.with_patch_types();
        add_variables(&mut scope, &spec.variables)?;
        let steps = spec.mutations.iter().enumerate().map(|(index, mutation)| {
            compile_step(mutation, &scope, &FieldPath::spec().field("mutations").item(index))
        });
        Schemas::built_in(); // Read now, so that no request waits for it.
        Ok(Self { steps: steps.collect::<Result<_, _>>()?, scope })
    }

    pub(crate) fn merges(&self) -> bool {
        self.steps.iter().any(|(kind, _)| *kind == MutationType::ApplyConfiguration)
    }

    pub(crate) fn reads(&self, input: InputName) -> bool {
        self.steps.iter().any(|(_, expression)| expression.program.reads(input))
    }

    /// The changed object. A mutation that fails is added to `findings`, and the rest still run.
    pub(crate) fn apply(
        &self,
        inputs: &Inputs<'_>,
        sources: &[Arc<ObjectCache>],
        context: Context<'_>,
        findings: &mut Vec<Finding>,
    ) -> Result<Option<Document>, Interrupted> {
        let mut changed: Option<Document> = None;
        for step in &self.steps {
            let object = changed.as_ref().map_or(inputs.object, Document::root);
            match self.step(step, &Inputs { object, ..*inputs }, sources, context) {
                Ok(Some(next)) => changed = Some(next),
                Ok(None) => {}
                Err(Halt::Failed(cause)) => findings.push(Finding::Error(cause)),
                Err(Halt::Interrupted) => return Err(Interrupted),
            }
        }
        Ok(changed)
    }

    fn step(
        &self,
        (kind, expression): &(MutationType, Expression),
        inputs: &Inputs<'_>,
        sources: &[Arc<ObjectCache>],
        context: Context<'_>,
    ) -> Result<Option<Document>, Halt> {
        let mut stage = context.stage(&self.scope, inputs, STAGE_BUDGET);
        let change = expression.eval(&mut stage)?.map_err(String::from)?.to_json()?;
        let mut object = inputs.object.to_value();
        match kind {
            MutationType::JSONPatch => {
                if !json_patch::apply(&mut object, change, context)? {
                    return Ok(None);
                }
            }
            MutationType::ApplyConfiguration => {
                apply_configuration::apply(
                    &mut object,
                    change,
                    &Schemas::of(inputs.object, sources),
                )?;
            }
        }
        finished(inputs.object, &object).map(Some).map_err(Halt::Failed)
    }
}

/// A webhook's patch. Unlike in a policy's, a failed `test` is a failure.
pub(crate) fn apply_foreign(before: Json<'_>, patch: Value) -> Option<Document> {
    let mut object = before.to_value();
    json_patch::apply(
        &mut object,
        patch,
        Context { arena: &Arena::default(), interrupt: &|| false },
    )
    .ok()
    .filter(|applied| *applied)?;
    finished(before, &object).ok()
}

/// The API server answers 500 to a patch that leaves no readable object of the same kind, even under Ignore.
pub(crate) fn finished(before: Json<'_>, after: &Value) -> Result<Document, String> {
    let kept = |key: &str| {
        after.get(key).and_then(Value::as_str) == before.get(key).and_then(Json::as_str)
    };
    if !after.is_object() || !kept("kind") || !kept("apiVersion") {
        return Err("a mutation may not change the object's kind or apiVersion".to_owned());
    }
    if let Some(schema) = Schemas::of_built_in(after)
        && let Some(place) = schema.misfit(after)
        && schema.misfit(&before.to_value()).is_none()
    {
        return Err(format!("a mutation gave {place} the wrong type"));
    }
    Document::from_value(after)
        .map_err(|error| format!("the mutated object is not usable: {error}"))
}

fn compile_step(
    mutation: &Mutation,
    scope: &Scope,
    at: &FieldPath,
) -> Result<(MutationType, Expression), FieldError> {
    let (field, source, expect) =
        match (mutation.patch_type, &mutation.json_patch, &mutation.apply_configuration) {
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
    Ok((mutation.patch_type, Expression::compile(scope, &source.expression, expect, &at)?))
}
