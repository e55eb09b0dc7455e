//! An expression that gives an object's keys.

use usher_cel::{Expect, InputName, Inputs, Scope, Value, json::Json};

use super::expression::{Expression, Failure, Stage};
use crate::{
    kubernetes::field::{FieldError, FieldPath},
    runtime::{Context, Interrupted},
};

/// A tenth of Kubernetes' limit for one expression, since a watch evaluates it on every object.
const BUDGET: u64 = 100_000;
/// Keeps one object's reservation a small part of a ledger.
const MAX_KEYS: usize = 2000;
const MAX_KEY_BYTES: usize = 1 << 20;

/// The `keys` of a lookup or of a `unique` body.
pub(crate) struct Keys {
    scope: Scope,
    expression: Expression,
}

/// Why an expression has given no keys.
#[derive(Debug, thiserror::Error)]
pub(crate) enum KeysError {
    #[error(transparent)]
    Failed(#[from] Failure),
    #[error("expression '{expression}' gave a key of type {type_name}, not a string or an int")]
    NotAKey { expression: String, type_name: String },
    #[error("expression '{0}' gave more than {MAX_KEYS} keys")]
    TooMany(String),
    #[error("expression '{0}' gave more than 1 MiB of keys")]
    TooLong(String),
}

impl Keys {
    pub(crate) fn compile(source: &str, at: &FieldPath) -> Result<Self, FieldError> {
        let scope = Scope::new(&[InputName::Object]);
        Ok(Self {
            expression: Expression::compile_for_stored(&scope, source, Expect::Keys, at)?,
            scope,
        })
    }

    /// An object's keys, in order and each once. An int stands for its digits.
    pub(crate) fn of(
        &self,
        object: Json<'_>,
        context: &Context<'_>,
    ) -> Result<Result<Vec<String>, KeysError>, Interrupted> {
        let inputs = Inputs { object, ..Inputs::default() };
        let value =
            match Stage::new(context, &self.scope, &inputs, BUDGET).eval(&self.expression)? {
                Ok(value) => value,
                Err(failure) => return Ok(Err(failure.into())),
            };
        let items = value.items().map_or_else(|| vec![value], |it| it.take(MAX_KEYS + 1).collect());
        if items.len() > MAX_KEYS {
            return Ok(Err(KeysError::TooMany(self.expression.source.clone())));
        }
        let bytes: usize = items.iter().filter_map(Value::as_str).map(str::len).sum();
        if bytes > MAX_KEY_BYTES {
            return Ok(Err(KeysError::TooLong(self.expression.source.clone())));
        }
        context.charge(bytes + 100 * items.len())?;
        let keys: Result<Vec<String>, _> = items.iter().map(|item| self.text_of(item)).collect();
        Ok(keys.map(|mut keys| {
            keys.sort();
            keys.dedup();
            keys
        }))
    }

    /// The keys of a stored object, or why it has none.
    pub(crate) fn of_stored(&self, object: Json<'_>) -> Result<Vec<String>, String> {
        let keys = Context::uninterrupted(|context| self.of(object, context));
        let keys = keys.map_err(|interrupted| interrupted.to_string())?;
        // The error goes into a policy's status, and may quote the object.
        let is_secret = object.at(&["kind"]).as_str() == Some("Secret");
        keys.map_err(|error| {
            if is_secret { "the cause is not shown for a Secret".into() } else { error.to_string() }
        })
    }

    fn text_of(&self, key: &Value<'_>) -> Result<String, KeysError> {
        let text = key.as_str().map(String::from).or_else(|| Some(key.as_i64()?.to_string()));
        text.ok_or_else(|| KeysError::NotAKey {
            expression: self.expression.source.clone(),
            type_name: key.type_name().to_owned(),
        })
    }
}
