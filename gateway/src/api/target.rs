//! Where a kind's objects are in the API.

use serde_json::Value;
use usher_proto::policy::ParamKind;
use usher_workers::{evaluators::capacity::resource_name, objects::ObjectQuery};

use super::{Api, ApiResult, text};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Target {
    api_version: String,
    pub(crate) plural: String,
    /// Known only for a target that was discovered by its kind.
    pub(crate) kind: String,
    pub(crate) namespace: String,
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

    /// All of a kind's objects in `namespace`, and whether the kind is namespaced. `None` if the
    /// cluster has no such kind.
    pub(crate) async fn discover(
        api: &Api,
        ParamKind { api_version, kind }: &ParamKind,
        namespace: &str,
    ) -> ApiResult<Option<(Self, bool)>> {
        let resources = api.resources(api_version).await?;
        Ok(resources.iter().find(|resource| resource["kind"] == **kind).map(|resource| {
            let namespaced = resource["namespaced"] == true;
            let target =
                Self { kind: kind.clone(), ..Self::new(api_version, text(resource, "/name")) };
            (target.within(if namespaced { namespace } else { "" }), namespaced)
        }))
    }

    pub(crate) fn narrowed_to(self, query: &ObjectQuery) -> Self {
        self.named(&query.name).labelled(&query.labels.to_string())
    }

    /// As `plural.group`.
    pub(crate) fn resource(&self) -> String {
        resource_name(self.api_version.split_once('/').unwrap_or_default().0, &self.plural)
    }

    pub(crate) fn api_version(group: &str, version: &str) -> String {
        if group.is_empty() { version.to_owned() } else { format!("{group}/{version}") }
    }

    /// Where an API version lists its resources.
    fn root(api_version: &str) -> String {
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

impl Api {
    /// The resources of one API version, without their subresources. Empty if it is not served.
    pub(crate) async fn resources(&self, api_version: &str) -> ApiResult<Vec<Value>> {
        let listed = self.get(&Target::root(api_version)).await?.unwrap_or_default();
        let resources = listed["resources"].as_array().into_iter().flatten();
        Ok(resources.filter(|resource| !text(resource, "/name").contains('/')).cloned().collect())
    }

    /// Groups and versions, each group's preferred version first.
    pub(crate) async fn served_versions(&self) -> ApiResult<Vec<(String, String)>> {
        let listing = self.get("/apis").await?.unwrap_or_default();
        let mut served = vec![(String::new(), "v1".to_owned())];
        for group in listing["groups"].as_array().into_iter().flatten() {
            let versions = group["versions"].as_array().into_iter().flatten();
            served.extend(versions.map(|version| {
                (text(group, "/name").to_owned(), text(version, "/version").to_owned())
            }));
        }
        Ok(served)
    }
}

fn escape(text: &str) -> impl std::fmt::Display {
    const KEPT: &percent_encoding::AsciiSet =
        &percent_encoding::NON_ALPHANUMERIC.remove(b'-').remove(b'.');
    percent_encoding::utf8_percent_encode(text, KEPT)
}
