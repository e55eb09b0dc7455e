//! Where a kind's objects are in the API.

use std::time::Duration;

use http::Request;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{
    APIGroup, APIGroupList, APIResource, APIResourceList,
};
use kube::api::{ListParams, WatchParams};
use serde::de::DeserializeOwned;
use usher_proto::policy::ParamKind;
use usher_workers::{
    kubernetes::resources::{resource_name, split_api_version},
    objects::ObjectQuery,
};

use super::{Api, ApiError, ApiResult};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Target {
    api_version: String,
    pub(crate) plural: String,
    /// The objects' kind. Known only for a target that was discovered by its kind.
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

    pub(crate) fn definitions() -> Self {
        Self::new("apiextensions.k8s.io/v1", "customresourcedefinitions")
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
        Ok(resources.iter().find(|resource| resource.kind == *kind).map(|resource| {
            let namespaced = resource.namespaced;
            let target = Self { kind: kind.clone(), ..Self::new(api_version, &resource.name) };
            (target.within(if namespaced { namespace } else { "" }), namespaced)
        }))
    }

    pub(crate) fn narrowed_to(self, query: &ObjectQuery) -> Self {
        self.named(&query.name).labelled(&query.labels.to_string())
    }

    /// The resource, as `plural.group`.
    pub(crate) fn resource(&self) -> String {
        resource_name(self.api_version.split_once('/').unwrap_or_default().0, &self.plural)
    }

    /// The manifest, on one line, of a ClusterRole that lets an installation watch the resource.
    pub(crate) fn reading_role(&self, installation: &str) -> String {
        let (group, _) = split_api_version(&self.api_version);
        let metadata = format!(
            "{{name: {installation}-reads-{}, labels: {{usher.dev/aggregate-to: {installation}}}}}",
            self.resource()
        );
        let rule = format!(
            "{{apiGroups: ['{group}'], resources: [{}], verbs: [list, watch]}}",
            self.plural
        );
        format!(
            "{{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {metadata}, rules: [{rule}]}}"
        )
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

    /// The request for one page of a list. `token` is empty for the first.
    pub(super) fn list_request(&self, limit: u32, token: &str) -> ApiResult<Request<Vec<u8>>> {
        let params = ListParams {
            field_selector: self.field_selector(),
            label_selector: self.label_selector(),
            limit: Some(limit),
            continue_token: Some(token.to_owned()).filter(|token| !token.is_empty()),
            ..ListParams::default()
        };
        kube::core::Request::new(self.path()).list(&params).map_err(ApiError::local)
    }

    /// The request for a watch from `version` that the API server ends after `time`.
    pub(super) fn watch_request(
        &self,
        version: u64,
        time: Duration,
    ) -> ApiResult<Request<Vec<u8>>> {
        let params = WatchParams {
            field_selector: self.field_selector(),
            label_selector: self.label_selector(),
            timeout: Some(time.as_secs() as u32),
            ..WatchParams::default()
        };
        let request = kube::core::Request::new(self.path());
        request.watch(&params, &version.to_string()).map_err(ApiError::local)
    }

    fn field_selector(&self) -> Option<String> {
        let name = self.name.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
        (!name.is_empty()).then(|| format!("metadata.name={name}"))
    }

    fn label_selector(&self) -> Option<String> {
        Some(self.labels.clone()).filter(|labels| !labels.is_empty())
    }
}

impl Api {
    /// The resources of one API version, without their subresources. Empty if it is not served.
    pub(crate) async fn resources(&self, api_version: &str) -> ApiResult<Vec<APIResource>> {
        let mut listed: APIResourceList = self.discovery(&Target::root(api_version)).await?;
        listed.resources.retain(|resource| !resource.name.contains('/'));
        Ok(listed.resources)
    }

    /// Groups and versions, each group's preferred version first.
    pub(crate) async fn served_versions(&self) -> ApiResult<Vec<(String, String)>> {
        let mut served = vec![(String::new(), "v1".to_owned())];
        for APIGroup { name, versions, .. } in self.discovery::<APIGroupList>("/apis").await?.groups
        {
            served.extend(versions.into_iter().map(|version| (name.clone(), version.version)));
        }
        Ok(served)
    }

    /// A discovery document. kube's own calls for these have no bound on time or size.
    async fn discovery<T: DeserializeOwned + Default>(&self, path: &str) -> ApiResult<T> {
        let Some(document) = self.get(path).await? else { return Ok(T::default()) };
        serde_json::from_value(document).map_err(ApiError::local)
    }
}

/// A path segment. kube's `url_path` escapes nothing, and these come from users' policies.
fn escape(text: &str) -> impl std::fmt::Display {
    const KEPT: &percent_encoding::AsciiSet =
        &percent_encoding::NON_ALPHANUMERIC.remove(b'-').remove(b'.');
    percent_encoding::utf8_percent_encode(text, KEPT)
}
