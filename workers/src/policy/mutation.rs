//! One mutation: a JSON patch or an apply configuration, built by CEL.

use usher_cel::{Expect, Scope, Value, json::Json};
use usher_proto::policy::{Mutation, MutationType};

use super::{Policy, expression::Expression};
use crate::{
    kubernetes::{
        field::{FieldError, FieldPath},
        mutation::{
            Editor, MutationError,
            apply_configuration::{self, Atomics},
            json_patch,
        },
        schema::{Schema, Schemas},
    },
    objects::ObjectQuery,
};

pub(crate) struct Step {
    kind: MutationType,
    pub(crate) expression: Expression,
}

impl Step {
    pub(crate) fn compile(
        mutation: &Mutation,
        scope: &Scope,
        at: &FieldPath,
    ) -> Result<Self, FieldError> {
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

    /// The object with the expression's `change`.
    pub(crate) fn apply<'a>(
        &self,
        change: Value<'_>,
        object: Json<'a>,
        schema: &Schema,
        atomics: Atomics,
        editor: &Editor<'a, '_>,
    ) -> Result<Json<'a>, MutationError> {
        match self.kind {
            // A patch whose `test` fails is passed over.
            MutationType::JSONPatch => {
                Ok(json_patch::apply(object, editor.copy(change)?, editor)?.unwrap_or(object))
            }
            MutationType::ApplyConfiguration => {
                let configuration = editor.copy_configuration(change)?;
                apply_configuration::apply(object, configuration, schema, atomics, editor)
            }
        }
    }
}

/// Has the schemas at hand that a policy with these steps needs.
pub(crate) fn require_schemas(steps: &[Step], policy: &mut Policy) {
    Schemas::built_in(); // Read now, so that no request waits for it.
    if steps.iter().any(|step| step.kind == MutationType::ApplyConfiguration) {
        let definitions = ObjectQuery::all("apiextensions.k8s.io/v1", "CustomResourceDefinition");
        let names = policy.matcher.custom_resources();
        policy.needs.optional.extend(names.map(|name| ObjectQuery { name, ..definitions.clone() }));
    }
}
