//! Which objects a policy needs.

use std::fmt;

use usher_proto::policy::ParamKind;

use crate::kubernetes::Selector;

/// Some objects of one kind. A field that is empty selects all.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ObjectQuery {
    pub kind: ParamKind,
    pub namespace: String,
    pub name: String,
    pub labels: Selector,
}

impl ObjectQuery {
    pub fn all(api_version: &str, kind: &str) -> Self {
        let kind = ParamKind { api_version: api_version.into(), kind: kind.into() };
        Self { kind, namespace: String::new(), name: String::new(), labels: Selector::default() }
    }

    pub(crate) fn one(api_version: &str, kind: &str, namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into(), ..Self::all(api_version, kind) }
    }

    /// The query for every object of this one's kind, which is how files hold them.
    pub(crate) fn whole_kind(&self) -> Self {
        Self::all(&self.kind.api_version, &self.kind.kind)
    }
}

/// The form in which messages name a query: `ConfigMap usher/limits`, or `ConfigMap with the labels
/// a in (b) in usher`.
impl fmt::Display for ObjectQuery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kind: ParamKind { kind, .. }, namespace, name, labels } = self;
        match (namespace.as_str(), name.as_str()) {
            (_, "") => {
                f.write_str(kind)?;
                if !labels.is_empty() {
                    write!(f, " with the labels {labels}")?;
                }
                if namespace.is_empty() { Ok(()) } else { write!(f, " in {namespace}") }
            }
            ("", _) => write!(f, "{kind} {name}"),
            _ => write!(f, "{kind} {namespace}/{name}"),
        }
    }
}
