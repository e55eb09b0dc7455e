//! An expression that gives an amount.

use std::sync::Arc;

use serde_json::{Value, json};
use usher_cel::{Arena, Expect, InputName, Inputs, Instancetypes, Scope, json::Document};
use usher_proto::capacity::Amount;

use crate::{
    kubernetes::field::{FieldError, FieldPath},
    objects::{ObjectCache, ObjectQuery, Store},
    policy::expression::{Context, Expression, Interrupted},
};

/// Kubernetes' limit for one expression.
const BUDGET: u64 = 1_000_000;
const INSTANCETYPES: &str = "instancetype.kubevirt.io/v1beta1";

pub(super) struct Measure {
    scope: Scope,
    expression: Expression,
}

impl Measure {
    pub(super) fn compile(
        source: &str,
        input: InputName,
        at: &FieldPath,
    ) -> Result<Self, FieldError> {
        let scope = Scope::new(&[input]);
        Ok(Self { expression: Expression::compile(&scope, source, Expect::Any, at)?, scope })
    }

    /// For an amount that is worked out when an object changes, and must hold until the next change.
    pub(super) fn compile_for_stored(
        source: &str,
        input: InputName,
        at: &FieldPath,
    ) -> Result<Self, FieldError> {
        let measure = Self::compile(source, input, at)?;
        let is_timeless = !measure.expression.program.reads_clock();
        at.require(
            is_timeless,
            "may not call now(): a stored object is measured only when it changes",
        )?;
        Ok(measure)
    }

    pub(super) fn of(
        &self,
        inputs: &Inputs<'_>,
        context: Context<'_>,
    ) -> Result<Result<Amount, String>, Interrupted> {
        Ok(self
            .expression
            .eval(&mut context.stage(&self.scope, inputs, BUDGET))?
            .map_err(String::from)
            .and_then(|value| {
                let amount = value.as_millis().and_then(Amount::from_millis);
                amount.ok_or_else(|| {
                    format!(
                        "expression '{}' gave a {}, not an int or a quantity of at least 0",
                        self.expression.source,
                        value.type_name()
                    )
                })
            }))
    }

    /// Outside a review, with nothing to stop it but its budget.
    pub(super) fn of_stored(&self, object: &Document) -> Option<Amount> {
        let inputs = Inputs { object: object.root(), node: object.root(), ..Inputs::default() };
        self.of(&inputs, Context { arena: &Arena::default(), interrupt: &|| false }).ok()?.ok()
    }

    pub(super) fn queries(&self) -> impl Iterator<Item = ObjectQuery> {
        [true, false]
            .into_iter()
            .filter(|_| self.expression.program.resolves_instancetypes())
            .map(instancetypes)
    }
}

/// A number or a quantity's text.
pub(super) fn literal(value: &Value) -> Option<Amount> {
    let text = value.as_str().map_or_else(|| value.to_string(), String::from);
    Measure::compile("object", InputName::Object, &FieldPath::default())
        .ok()?
        .of_stored(&Document::from_value(&json!(text)).ok()?)
}

fn instancetypes(namespaced: bool) -> ObjectQuery {
    ObjectQuery::all(
        INSTANCETYPES,
        if namespaced { "VirtualMachineInstancetype" } else { "VirtualMachineClusterInstancetype" },
    )
}

pub(super) struct CachedInstancetypes<'a>(pub(super) &'a [Arc<ObjectCache>]);

impl Instancetypes for CachedInstancetypes<'_> {
    fn guest_cpus(&self, namespace: Option<&str>, name: &str) -> Option<i64> {
        let query = instancetypes(namespace.is_some());
        let key = (namespace.unwrap_or_default().to_owned(), name.to_owned());
        self.0.iter().find_map(|source| match &*source.stores.get(&query)?.read() {
            Store::Loaded { objects, .. } => {
                objects.get(&key)?.root().at(&["spec", "cpu", "guest"]).as_i64()
            }
            _ => None,
        })
    }
}
