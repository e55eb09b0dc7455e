//! An expression that gives an amount.

use serde_json::Value;
use usher_cel::{Expect, InputName, Inputs, Instancetypes, Scope, json::Document};
use usher_proto::capacity::Amount;

use crate::{
    kubernetes::field::{FieldError, FieldPath},
    objects::{ObjectQuery, Objects, Store},
    policy::expression::{Expression, Failure, Stage},
    runtime::{Context, Interrupted},
};

/// Kubernetes' cost limit for one expression.
const BUDGET: u64 = 1_000_000;
const INSTANCETYPES: &str = "instancetype.kubevirt.io/v1beta1";

/// A `demand` or a `supply`.
pub(super) struct Measure {
    scope: Scope,
    expression: Expression,
}

/// Why an expression has given no amount.
#[derive(Debug, thiserror::Error)]
pub(super) enum MeasureError {
    #[error(transparent)]
    Failed(#[from] Failure),
    #[error(
        "expression '{expression}' gave a value of type {type_name} that is not an int or a quantity of at least 0"
    )]
    NotAnAmount { expression: String, type_name: String },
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

    /// Compiles an amount that is worked out when an object changes, and must hold until the next change.
    pub(super) fn compile_for_stored(
        source: &str,
        input: InputName,
        at: &FieldPath,
    ) -> Result<Self, FieldError> {
        let scope = Scope::new(&[input]);
        Ok(Self {
            expression: Expression::compile_for_stored(&scope, source, Expect::Any, at)?,
            scope,
        })
    }

    pub(super) fn of(
        &self,
        inputs: &Inputs<'_>,
        context: &Context<'_>,
    ) -> Result<Result<Amount, MeasureError>, Interrupted> {
        let evaluated = Stage::new(context, &self.scope, inputs, BUDGET).eval(&self.expression)?;
        Ok(evaluated.map_err(MeasureError::from).and_then(|value| {
            value.as_millis().and_then(Amount::from_millis).ok_or_else(|| {
                MeasureError::NotAnAmount {
                    expression: self.expression.source.clone(),
                    type_name: value.type_name().to_owned(),
                }
            })
        }))
    }

    /// The amount of a stored object or Node. `None` if the expression fails on it.
    pub(super) fn of_stored(&self, object: &Document) -> Option<Amount> {
        let inputs = Inputs { object: object.root(), node: object.root(), ..Inputs::default() };
        Context::uninterrupted(|context| self.of(&inputs, context)).ok()?.ok()
    }

    /// The objects that the expression looks up.
    pub(super) fn queries(&self) -> impl Iterator<Item = ObjectQuery> {
        let reads_them = self.expression.program.resolves_instancetypes();
        [true, false].into_iter().filter(move |_| reads_them).map(instancetypes)
    }
}

/// The amount that a number or a quantity's text stands for.
pub(super) fn literal(value: &Value, at: &FieldPath) -> Result<Amount, FieldError> {
    let text = value.as_str().map_or_else(|| value.to_string(), String::from);
    let amount = usher_cel::Value::from(text.as_str()).as_millis().and_then(Amount::from_millis);
    amount.ok_or_else(|| at.error("is not a number or a quantity of at least 0"))
}

fn instancetypes(namespaced: bool) -> ObjectQuery {
    ObjectQuery::all(
        INSTANCETYPES,
        if namespaced { "VirtualMachineInstancetype" } else { "VirtualMachineClusterInstancetype" },
    )
}

impl Instancetypes for Objects {
    fn guest_cpus(&self, namespace: Option<&str>, name: &str) -> Option<i64> {
        let query = instancetypes(namespace.is_some());
        let key = (namespace.unwrap_or_default().to_owned(), name.to_owned());
        self.caches().find_map(|cache| match &*cache.stores.get(&query)?.read() {
            Store::Loaded { objects, .. } => {
                objects.get(&key)?.root().at(&["spec", "cpu", "guest"]).as_i64()
            }
            _ => None,
        })
    }
}
