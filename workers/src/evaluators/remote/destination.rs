//! Where a remote is, and how it is recognised.

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_STANDARD};
use http::Uri;
use parking_lot::Mutex;
use usher_cel::json::Json;
use usher_proto::remote::{BundleKind, RemoteSpec, ServiceRef};

use crate::{
    kubernetes::{
        Selector,
        field::{FieldError, FieldPath},
        names,
    },
    objects::{ObjectCache, ObjectQuery},
    runtime::{
        client::Client,
        trust::{Trust, decode_bundle},
    },
};

pub(super) struct Destination {
    urls: Vec<String>,
    service: Option<Service>,
    bundle: Bundle,
    /// With the PEM that it was made for.
    client: Mutex<Option<(Option<Vec<u8>>, Client)>>,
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
        Ok(Self { urls: spec.urls.clone(), service, bundle, client: Mutex::default() })
    }

    pub(super) fn queries(&self) -> Vec<ObjectQuery> {
        let mut queries: Vec<ObjectQuery> = self
            .service
            .iter()
            .flat_map(|service| [service.itself.clone(), service.slices.clone()])
            .collect();
        if let Bundle::Stored { query, .. } = &self.bundle {
            queries.push(query.clone());
        }
        queries
    }

    pub(super) fn urls(&self, sources: &[Arc<ObjectCache>]) -> Result<Vec<String>, String> {
        self.service.as_ref().map_or_else(|| Ok(self.urls.clone()), |service| service.urls(sources))
    }

    pub(super) fn client(&self, sources: &[Arc<ObjectCache>]) -> Result<Client, String> {
        let pem = match &self.bundle {
            Bundle::Given(pem) => pem.clone(),
            Bundle::Stored { query, key } => {
                let object = query.find_one(sources)?;
                Some(stored_value(object.root(), key).ok_or_else(|| {
                    format!("the {} {} has no key {key:?}", query.kind.kind, query.name)
                })?)
            }
        };
        match &mut *self.client.lock() {
            Some((made_for, client)) if *made_for == pem => Ok(client.clone()),
            stale => {
                let trust = pem.as_deref().map_or(Trust::System, Trust::Only);
                let client = Client::new(
                    "remote",
                    trust,
                    self.service.as_ref().map(|service| service.host.as_str()),
                );
                Ok(stale
                    .insert((
                        pem.clone(),
                        client.map_err(|cause| format!("its CA bundle {cause}"))?,
                    ))
                    .1
                    .clone())
            }
        }
    }
}

/// A value of a ConfigMap or a Secret.
pub(crate) fn stored_value(object: Json<'_>, key: &str) -> Option<Vec<u8>> {
    let text = |field: &str| object.at(&[field, key]).as_str();
    match object.at(&["kind"]).as_str()? {
        "Secret" => {
            text("stringData").map(Vec::from).or_else(|| BASE64_STANDARD.decode(text("data")?).ok())
        }
        _ => text("data").map(Vec::from),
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

    fn urls(&self, sources: &[Arc<ObjectCache>]) -> Result<Vec<String>, String> {
        let url = |host: &str, port: i64| match host.contains(':') {
            true => format!("https://[{host}]:{port}{}", self.path),
            false => format!("https://{host}:{port}{}", self.path),
        };
        let Some(slices) = self.slices.watched(sources).transpose()? else {
            return Ok(vec![url(&self.host, self.port.into())]); // No cluster is watched: use its DNS.
        };
        let service = self.itself.find_one(sources)?;
        let spec = service.root().at(&["spec"]);
        if let Some(host) = spec.at(&["externalName"]).as_str() {
            return Ok(vec![url(host, self.port.into())]);
        }
        let port = spec
            .at(&["ports"])
            .items()
            .find(|port| port.at(&["port"]).as_i64() == Some(self.port.into()));
        let name = port
            .ok_or_else(|| format!("the Service {} has no port {}", self.host, self.port))?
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
            Err(format!("the Service {} has no ready endpoint", self.host))
        } else {
            Ok(urls)
        }
    }
}
