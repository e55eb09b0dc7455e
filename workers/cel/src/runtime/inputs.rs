//! The variables that a request gives to expressions.

use std::time::SystemTime;

use usher_eval::{json::Json, value::Val};

use super::Cluster;

/// The name of a variable that a request gives to expressions, such as `object`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum InputName {
    Object,
    OldObject,
    Request,
    Params,
    NamespaceObject,
    Node,
    Authorizer,
    Lookups,
    Exceptions,
    Predicate,
}

impl InputName {
    pub(crate) const ALL: [InputName; 10] = [
        InputName::Object,
        InputName::OldObject,
        InputName::Request,
        InputName::Params,
        InputName::NamespaceObject,
        InputName::Node,
        InputName::Authorizer,
        InputName::Lookups,
        InputName::Exceptions,
        InputName::Predicate,
    ];

    pub(crate) fn name(self) -> &'static str {
        match self {
            InputName::Object => "object",
            InputName::OldObject => "oldObject",
            InputName::Request => "request",
            InputName::Params => "params",
            InputName::NamespaceObject => "namespaceObject",
            InputName::Node => "node",
            InputName::Authorizer => "authorizer",
            InputName::Lookups => "lookups",
            InputName::Exceptions => "exceptions",
            InputName::Predicate => "predicate",
        }
    }

    /// This input's bit in a set of inputs.
    pub(crate) fn bit(self) -> u16 {
        1 << self as u16
    }
}

/// The values that expressions are evaluated against.
#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    pub object: Json<'a>,
    pub old_object: Json<'a>,
    /// The whole `request` of an AdmissionReview.
    pub request: Json<'a>,
    pub params: Json<'a>,
    /// A whole Namespace.
    pub namespace_object: Json<'a>,
    pub node: Json<'a>,
    /// Kyverno's `exceptions`: a map with `allowedImages` and `allowedValues`, both lists of strings.
    pub exceptions: Json<'a>,
    /// An attestation's predicate.
    pub predicate: Json<'a>,
    /// The time that `now()` and `time.now()` give.
    pub now: SystemTime,
    /// The instancetypes for `kubevirt.vcpus`. Without them, it fails on a machine that names an
    /// instancetype.
    pub instancetypes: Option<&'a dyn Instancetypes>,
    /// What `lookups`, `authorizer`, `resource` and `image.GetMetadata` ask. Without it, they
    /// interrupt the evaluation.
    pub cluster: Option<&'a dyn Cluster>,
}

impl Default for Inputs<'_> {
    /// Inputs that are all null, at the Unix epoch.
    fn default() -> Self {
        let null = Json::null();
        Inputs {
            object: null,
            old_object: null,
            request: null,
            params: null,
            namespace_object: null,
            node: null,
            exceptions: null,
            predicate: null,
            now: SystemTime::UNIX_EPOCH,
            instancetypes: None,
            cluster: None,
        }
    }
}

impl<'a> Inputs<'a> {
    #[inline]
    pub(crate) fn get(&self, input: InputName) -> &'a Val<'a> {
        match input {
            InputName::Object => self.object.0,
            InputName::OldObject => self.old_object.0,
            InputName::Request => self.request.0,
            InputName::Params => self.params.0,
            InputName::NamespaceObject => self.namespace_object.0,
            InputName::Node => self.node.0,
            InputName::Exceptions => self.exceptions.0,
            InputName::Predicate => self.predicate.0,
            // The compiler turns each use of these into a call.
            InputName::Authorizer | InputName::Lookups => &Val::Null,
        }
    }
}

/// The instancetypes that `kubevirt.vcpus` can resolve.
pub trait Instancetypes {
    /// The `spec.cpu.guest` of the named instancetype. `namespace` is `None` for a cluster-wide
    /// instancetype.
    fn guest_cpus(&self, namespace: Option<&str>, name: &str) -> Option<i64>;
}
