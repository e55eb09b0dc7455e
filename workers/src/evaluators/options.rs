//! What a policy's meaning depends on, beside its spec.

use std::sync::Arc;

use usher_proto::{policy::PolicySpec, remote::HandlerRef};

use super::handler::Handlers;
use crate::{kubernetes::field::FieldError, policy::Policy};

#[derive(Default)]
pub struct CompileOptions {
    pub handlers: Handlers,
    /// Usher's own, where policies' Secrets and ConfigMaps are.
    pub namespace: String,
    /// Every policy fails open, whatever it says.
    pub fail_open: bool,
}

impl CompileOptions {
    /// One policy for each handler, named after it. It applies while no other names the handler.
    pub fn default_policies(&self) -> Result<Vec<Arc<Policy>>, FieldError> {
        let spec = |name: &String| PolicySpec {
            handler: Some(HandlerRef { name: name.clone() }),
            ..PolicySpec::default()
        };
        self.handlers
            .keys()
            .map(|name| Policy::compile(name, spec(name), self).map(Arc::new))
            .collect()
    }
}

pub fn add_defaults(policies: &mut Vec<Arc<Policy>>, defaults: &[Arc<Policy>]) {
    for default in defaults {
        if !policies.iter().any(|policy| policy.spec.handler == default.spec.handler) {
            policies.push(default.clone());
        }
    }
}
