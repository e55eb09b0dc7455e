//! Where a kind's objects are in the API.

use usher_workers::Query;

use super::api::{Api, ApiResult, text};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Target {
    api_version: String,
    pub(crate) plural: String,
    namespace: String,
    name: String,
    labels: String,
}

impl Target {
    pub(crate) fn new(api_version: &str, plural: &str) -> Self {
        Self { api_version: api_version.into(), plural: plural.into(), ..Self::default() }
    }

    pub(crate) fn own(kind: &usher_proto::crd::Kind) -> Self {
        Self::new(usher_proto::API_VERSION, kind.plural)
    }

    pub(crate) fn within(self, namespace: &str) -> Self {
        Self { namespace: namespace.into(), ..self }
    }

    pub(crate) fn named(self, name: &str) -> Self {
        Self { name: name.into(), ..self }
    }

    pub(crate) fn labelled(self, selector: &str) -> Self {
        Self { labels: selector.into(), ..self }
    }

    /// Also whether the kind is namespaced. `None` if the cluster has no such kind.
    pub(crate) async fn discover(api: &Api, query: &Query) -> ApiResult<Option<(Self, bool)>> {
        let listed = api.get(&Self::root(&query.kind.api_version)).await?.unwrap_or_default();
        let mut resources = listed["resources"].as_array().into_iter().flatten();
        let found = resources.find(|resource| {
            resource["kind"] == *query.kind.kind && !text(resource, "/name").contains('/')
        });
        Ok(found.map(|resource| {
            let namespaced = resource["namespaced"] == true;
            let target = Self::new(&query.kind.api_version, text(resource, "/name"))
                .named(&query.name)
                .labelled(&query.labels);
            (target.within(if namespaced { &query.namespace } else { "" }), namespaced)
        }))
    }

    pub(crate) fn api_version(group: &str, version: &str) -> String {
        if group.is_empty() { version.to_owned() } else { format!("{group}/{version}") }
    }

    /// Where an API version lists its resources.
    pub(crate) fn root(api_version: &str) -> String {
        match api_version.split_once('/') {
            Some((group, version)) => format!("/apis/{}/{}", escape(group), escape(version)),
            None => format!("/api/{}", escape(api_version)),
        }
    }

    pub(crate) fn path(&self) -> String {
        let within = if self.namespace.is_empty() {
            String::new()
        } else {
            format!("/namespaces/{}", escape(&self.namespace))
        };
        format!("{}{within}/{}", Self::root(&self.api_version), escape(&self.plural))
    }

    pub(crate) fn path_of(&self, name: &str) -> String {
        format!("{}/{}", self.path(), escape(name))
    }

    /// The path with the selectors and `parameters`, less those that are empty.
    pub(super) fn url(&self, parameters: &[(&str, &str)]) -> String {
        let name = self.name.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
        let fields = if name.is_empty() { name } else { format!("metadata.name={name}") };
        let all = [("fieldSelector", fields.as_str()), ("labelSelector", &self.labels)]
            .into_iter()
            .chain(parameters.iter().copied());
        let query: Vec<String> = all
            .filter(|(_, value)| !value.is_empty())
            .map(|(key, value)| format!("{key}={}", escape(value)))
            .collect();
        format!("{}?{}", self.path(), query.join("&"))
    }
}

fn escape(text: &str) -> impl std::fmt::Display {
    const KEPT: &percent_encoding::AsciiSet =
        &percent_encoding::NON_ALPHANUMERIC.remove(b'-').remove(b'.');
    percent_encoding::utf8_percent_encode(text, KEPT)
}
