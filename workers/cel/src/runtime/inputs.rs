//! The variables that a request gives to expressions.

use std::time::SystemTime;

use crate::{json::Json, value::Val};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum InputName {
    Object,
    OldObject,
    Request,
    Params,
    NamespaceObject,
    Node,
}

impl InputName {
    pub(crate) const ALL: [InputName; 6] = [
        InputName::Object,
        InputName::OldObject,
        InputName::Request,
        InputName::Params,
        InputName::NamespaceObject,
        InputName::Node,
    ];

    pub(crate) fn name(self) -> &'static str {
        match self {
            InputName::Object => "object",
            InputName::OldObject => "oldObject",
            InputName::Request => "request",
            InputName::Params => "params",
            InputName::NamespaceObject => "namespaceObject",
            InputName::Node => "node",
        }
    }

    pub(crate) fn bit(self) -> u8 {
        1 << self as u8
    }
}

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
    pub now: SystemTime,
    /// Without them, `kubevirt.vcpus` fails on a machine that names one.
    pub instancetypes: Option<&'a dyn Instancetypes>,
}

impl Default for Inputs<'_> {
    /// Null everywhere, at the Unix epoch.
    fn default() -> Self {
        let null = Json::null();
        Inputs {
            object: null,
            old_object: null,
            request: null,
            params: null,
            namespace_object: null,
            node: null,
            now: SystemTime::UNIX_EPOCH,
            instancetypes: None,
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
        }
    }
}

/// The instancetypes that `kubevirt.vcpus` can resolve.
pub trait Instancetypes {
    /// Its `spec.cpu.guest`. `namespace` is None for a cluster-wide one.
    fn guest_cpus(&self, namespace: Option<&str>, name: &str) -> Option<i64>;
}
