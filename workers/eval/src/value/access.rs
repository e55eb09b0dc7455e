//! The values of Kubernetes' `authorizer` library.

/// A question for the cluster's authorizer. A field that has not been set is empty.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct AccessCheck<'a> {
    /// The namespace and name of the ServiceAccount that it is about. `None` stands for the user
    /// who makes the request.
    pub service_account: Option<(&'a str, &'a str)>,
    pub verb: &'a str,
    /// A path that is no resource, such as `/healthz`. With it, the fields below are empty.
    pub path: &'a str,
    pub group: &'a str,
    pub resource: &'a str,
    pub subresource: &'a str,
    pub namespace: &'a str,
    pub name: &'a str,
    pub field_selector: &'a str,
    pub label_selector: &'a str,
}

/// The authorizer's answer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct AccessDecision<'a> {
    pub allowed: bool,
    pub reason: &'a str,
    /// The authorizer's own error. Empty if it had none.
    pub error: &'a str,
}

/// A check at one step of being built, or its decision.
#[derive(Clone, Copy, Debug)]
pub enum Authorization<'a> {
    Authorizer(AccessCheck<'a>),
    PathCheck(AccessCheck<'a>),
    GroupCheck(AccessCheck<'a>),
    ResourceCheck(AccessCheck<'a>),
    Decision(AccessDecision<'a>),
}

impl AccessCheck<'_> {
    /// The length of all its texts together.
    pub fn text_len(&self) -> usize {
        let Self { verb, path, group, resource, subresource, namespace, name, .. } = self;
        let texts = [verb, path, group, resource, subresource, namespace, name];
        let selectors = self.field_selector.len() + self.label_selector.len();
        texts.iter().map(|text| text.len()).sum::<usize>() + selectors
    }
}

impl Authorization<'_> {
    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Authorizer(_) => "kubernetes.authorization.Authorizer",
            Self::PathCheck(_) => "kubernetes.authorization.PathCheck",
            Self::GroupCheck(_) => "kubernetes.authorization.GroupCheck",
            Self::ResourceCheck(_) => "kubernetes.authorization.ResourceCheck",
            Self::Decision(_) => "kubernetes.authorization.Decision",
        }
    }
}
