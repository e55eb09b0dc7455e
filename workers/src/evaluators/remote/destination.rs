//! Where a remote is, and how it is recognised.

use http::Uri;
use usher_proto::remote::{BundleKind, RemoteSpec, ServiceRef};

use crate::{
    kubernetes::{
        Selector,
        config_data::stored_value,
        field::{FieldError, FieldPath},
        names,
    },
    objects::{LookupError, ObjectQuery, Objects},
    policy::Needs,
    runtime::{
        client::{Client, Clients},
        trust::{TrustError, decode_bundle},
    },
};

/// A webhook's addresses, and the CAs that its certificate must come from.
pub(super) struct Destination {
    urls: Vec<String>,
    service: Option<Service>,
    bundle: Bundle,
}

/// Why a webhook cannot be called.
#[derive(Debug, thiserror::Error)]
pub(super) enum DestinationError {
    #[error(transparent)]
    Lookup(#[from] LookupError),
    #[error("the {kind} {name} has no key {key:?}")]
    NoKey { kind: String, name: String, key: String },
    #[error("its CA bundle {0}")]
    Bundle(#[from] TrustError),
    #[error("the Service {host} has no port {port}")]
    NoPort { host: String, port: u16 },
    #[error("the Service {0} has no ready endpoint")]
    NoEndpoint(String),
}

struct Service {
    host: String,
    port: u16,
    path: String,
    itself: ObjectQuery,
    slices: ObjectQuery,
}

enum Bundle {
    Given(Option<Vec<u8>>),
    Stored { query: ObjectQuery, key: String },
}

impl Destination {
    pub(super) fn compile(
        spec: &RemoteSpec,
        own_namespace: &str,
        at: &FieldPath,
    ) -> Result<Self, FieldError> {
        at.require(spec.urls.is_empty() == spec.service.is_some(), "needs either urls or service")?;
        for (index, url) in spec.urls.iter().enumerate() {
            at.field("urls").item(index).require(
                is_usable(url),
                "must be like https://host:port/path; http is for loopback only",
            )?;
        }
        let bundle = match (&spec.ca_bundle, &spec.ca_bundle_ref) {
            (Some(_), Some(_)) => return Err(at.error("takes either caBundle or caBundleRef")),
            (given, None) => Bundle::Given(
                given
                    .as_deref()
                    .map(decode_bundle)
                    .transpose()
                    .map_err(|cause| at.field("caBundle").error(cause))?,
            ),
            (None, Some(stored)) => {
                at.field("caBundleRef")
                    .field("name")
                    .require(names::is_subdomain(&stored.name), "is not an object's name")?;
                let kind = if stored.kind == BundleKind::Secret { "Secret" } else { "ConfigMap" };
                Bundle::Stored {
                    query: ObjectQuery::one("v1", kind, own_namespace, &stored.name),
                    key: stored.key.clone().unwrap_or_else(|| "ca.crt".into()),
                }
            }
        };
        let service = spec
            .service
            .as_ref()
            .map(|service| Service::compile(service, &at.field("service")))
            .transpose()?;
        Ok(Self { urls: spec.urls.clone(), service, bundle })
    }

    /// Adds the objects that it is read from to `needs`.
    pub(super) fn add_needs(&self, needs: &mut Needs) {
        if let Some(service) = &self.service {
            needs.required.push(service.itself.clone());
            needs.optional.push(service.slices.clone());
        }
        if let Bundle::Stored { query, .. } = &self.bundle {
            needs.required.push(query.clone());
        }
    }

    pub(super) fn urls(&self, objects: &Objects) -> Result<Vec<String>, DestinationError> {
        self.service.as_ref().map_or_else(|| Ok(self.urls.clone()), |service| service.urls(objects))
    }

    pub(super) fn client(
        &self,
        objects: &Objects,
        clients: &Clients,
    ) -> Result<Client, DestinationError> {
        let pem = match &self.bundle {
            Bundle::Given(pem) => pem.clone(),
            Bundle::Stored { query, key } => {
                let no_key = || DestinationError::NoKey {
                    kind: query.kind.kind.clone(),
                    name: query.name.clone(),
                    key: key.clone(),
                };
                Some(stored_value(objects.find_one(query)?.root(), key).ok_or_else(no_key)?)
            }
        };
        let server_name = self.service.as_ref().map(|service| service.host.as_str());
        Ok(clients.get("remote", pem, server_name)?)
    }
}

fn is_usable(url: &str) -> bool {
    let Ok(url) = url.parse::<Uri>() else { return false };
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
    let is_loopback =
        host == "localhost" || host.parse::<std::net::IpAddr>().is_ok_and(|ip| ip.is_loopback());
    let secure =
        url.scheme_str() == Some("https") || (url.scheme_str() == Some("http") && is_loopback);
    secure
        && url.query().is_none()
        && url.authority().is_some_and(|authority| !authority.as_str().contains('@'))
}

impl Service {
    fn compile(
        ServiceRef { namespace, name, port, path }: &ServiceRef,
        at: &FieldPath,
    ) -> Result<Self, FieldError> {
        at.require(
            names::is_namespace(namespace) && names::is_namespace(name),
            "needs a valid namespace and name",
        )?;
        let path = path.clone().unwrap_or_else(|| "/".into());
        at.field("path").require(
            path.starts_with('/') && is_usable(&format!("https://host{path}")),
            "must be like /validate",
        )?;
        let labels = Selector::label("kubernetes.io/service-name", name);
        Ok(Self {
            host: format!("{name}.{namespace}.svc"),
            port: port.unwrap_or(443),
            path,
            itself: ObjectQuery::one("v1", "Service", namespace, name),
            slices: ObjectQuery {
                namespace: namespace.clone(),
                labels,
                ..ObjectQuery::all("discovery.k8s.io/v1", "EndpointSlice")
            },
        })
    }

    fn urls(&self, objects: &Objects) -> Result<Vec<String>, DestinationError> {
        let url = |host: &str, port: i64| match host.contains(':') {
            true => format!("https://[{host}]:{port}{}", self.path),
            false => format!("https://{host}:{port}{}", self.path),
        };
        let Some(slices) = objects.watched(&self.slices)? else {
            return Ok(vec![url(&self.host, self.port.into())]); // No cluster is watched: use its DNS.
        };
        let service = objects.find_one(&self.itself)?;
        let spec = service.root().at(&["spec"]);
        if let Some(host) = spec.at(&["externalName"]).as_str() {
            return Ok(vec![url(host, self.port.into())]);
        }
        let port = spec
            .at(&["ports"])
            .items()
            .find(|port| port.at(&["port"]).as_i64() == Some(self.port.into()));
        let name = port
            .ok_or_else(|| DestinationError::NoPort { host: self.host.clone(), port: self.port })?
            .at(&["name"])
            .as_str()
            .unwrap_or_default();
        let mut urls = Vec::new();
        for slice in slices.iter().map(|slice| slice.root()) {
            let port = slice
                .at(&["ports"])
                .items()
                .find(|port| port.at(&["name"]).as_str().unwrap_or_default() == name);
            let ready = slice
                .at(&["endpoints"])
                .items()
                .filter(|endpoint| endpoint.at(&["conditions", "ready"]).as_bool() != Some(false));
            urls.extend(ready.filter_map(|endpoint| {
                Some(url(
                    endpoint.at(&["addresses"]).items().next()?.as_str()?,
                    port?.at(&["port"]).as_i64()?,
                ))
            }));
        }
        if urls.is_empty() {
            Err(DestinationError::NoEndpoint(self.host.clone()))
        } else {
            Ok(urls)
        }
    }
}
