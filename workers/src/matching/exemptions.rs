//! Namespaces that no policy judges.

use crate::{names, review::Attributes};

/// The control plane must keep working whatever a policy says.
const SYSTEM_NAMESPACES: [&str; 3] = ["kube-system", "kube-public", "kube-node-lease"];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Exemptions {
    names: Vec<String>,
    prefixes: Vec<String>,
}

impl Exemptions {
    pub fn system() -> Self {
        Self { names: SYSTEM_NAMESPACES.map(String::from).into(), prefixes: Vec::new() }
    }

    /// Adds a name, or with a trailing `*` a prefix.
    pub fn add(&mut self, pattern: &str) -> Result<(), String> {
        let (list, text) = match pattern.strip_suffix('*') {
            Some(prefix) if !prefix.is_empty() && names::is_namespace(&format!("{prefix}x")) => {
                (&mut self.prefixes, prefix)
            }
            None if names::is_namespace(pattern) => (&mut self.names, pattern),
            _ => {
                return Err(format!(
                    "{pattern:?} is neither a namespace's name nor a prefix with *"
                ));
            }
        };
        list.push(text.to_owned());
        list.sort();
        list.dedup();
        Ok(())
    }

    pub fn names(&self) -> &[String] {
        &self.names
    }

    pub fn prefixes(&self) -> &[String] {
        &self.prefixes
    }

    /// An exempt namespace's own Namespace object is exempt too.
    pub fn cover(&self, request: &Attributes<'_>) -> bool {
        let own = request.is_namespace() && request.namespace.is_empty();
        let namespace = if own { request.name } else { request.namespace };
        self.names.iter().any(|name| name == namespace)
            || self.prefixes.iter().any(|prefix| namespace.starts_with(prefix))
    }
}
