//! One of Kyverno's objects, read by itself.

use serde_json::Value;

use super::{
    exception::ExceptionSpec,
    kinds::{Kind, Role, is_namespaced},
    policy::PolicySpec,
};
use crate::{
    evaluators::KyvernoOptions,
    formats::{Strictness, reading::Reading},
    kubernetes::{
        field::{FieldError, FieldPath},
        names,
    },
    policy::Warning,
    runtime::fingerprint,
};

/// An object that has been read.
pub struct Object {
    pub kind: &'static Kind,
    /// Its `metadata.name`.
    pub(super) own_name: String,
    /// The name of its policies: its own, after `namespace/` if it has one.
    pub(super) policy_name: String,
    pub(super) part: Part,
    /// A hash of all that it means.
    pub fingerprint: String,
    pub(super) warnings: Vec<Warning>,
}

pub(super) enum Part {
    Policy(PolicySpec),
    Exception(ExceptionSpec),
}

impl Object {
    pub fn read(
        object: &Value,
        options: &KyvernoOptions,
        strictness: Strictness,
    ) -> Result<Self, FieldError> {
        let kind = Kind::of(text(&object["apiVersion"]), text(&object["kind"]))?;
        let metadata = &object["metadata"];
        let name = text(&metadata["name"]);
        let at = |field| FieldPath::default().field("metadata").field(field);
        at("name").require(!name.is_empty(), "is missing")?;
        let is_name = names::is_subdomain(&name.to_ascii_lowercase());
        at("name").require(is_name, "may hold only letters, digits, - and .")?;
        let namespace = namespace_of(object);
        at("namespace")
            .require(namespace.is_none_or(names::is_namespace), "is not a valid name")?;
        let mut reading = Reading::new(strictness);
        let part = match kind.role {
            Role::Exception => {
                let namespace = namespace.unwrap_or_default();
                Part::Exception(ExceptionSpec::read(
                    object,
                    namespace,
                    name,
                    options,
                    &mut reading,
                )?)
            }
            role => Part::Policy(PolicySpec::read(object, role, namespace, options, &mut reading)?),
        };
        let about = if let Part::Policy(policy) = &part { Some(&policy.about) } else { None };
        Ok(Self {
            kind,
            own_name: name.to_owned(),
            policy_name: policy_name_of(object),
            fingerprint: fingerprint(&(name_of(object), &object["spec"], about, options)),
            part,
            warnings: reading.warnings,
        })
    }

    /// Whether Kyverno hands it to a policy of Kubernetes' own.
    pub fn generates_native_policy(&self) -> bool {
        matches!(&self.part, Part::Policy(policy) if policy.generates_native_policy)
    }
}

/// The namespace of an object whose kind has one. A file that names none is put where kubectl would.
fn namespace_of(object: &Value) -> Option<&str> {
    let given = Some(text(&object["metadata"]["namespace"])).filter(|it| !it.is_empty());
    is_namespaced(text(&object["kind"])).then(|| given.unwrap_or("default"))
}

/// An object's name, after `namespace/` if it has one.
pub fn policy_name_of(object: &Value) -> String {
    let name = text(&object["metadata"]["name"]);
    namespace_of(object).map_or_else(|| name.to_owned(), |namespace| format!("{namespace}/{name}"))
}

/// An object's `Kind/name`, or `Kind/namespace/name`.
pub fn name_of(object: &Value) -> String {
    format!("{}/{}", text(&object["kind"]), policy_name_of(object))
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
