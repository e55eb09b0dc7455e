//! An object of either tool, read by itself.

use std::{fmt, sync::Arc};

use serde_json::Value;
use usher_workers::{
    evaluators::KyvernoOptions,
    formats::{Assembled, Settings, Strictness, gatekeeper, kyverno},
    kubernetes::field::FieldError,
};

use crate::api::text;

/// A tool whose policies Usher runs. As a number, it is the tool's position in a pair.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tool {
    Gatekeeper,
    Kyverno,
}

/// What reading one tool's objects depends on.
#[derive(Clone)]
pub(crate) enum Reader {
    /// With the namespace of the Config.
    Gatekeeper(String),
    Kyverno(Arc<KyvernoOptions>),
}

pub(crate) enum Object {
    Gatekeeper(Box<gatekeeper::Object>),
    Kyverno(Box<kyverno::Object>),
}

impl Tool {
    pub(crate) const ALL: [Self; 2] = [Self::Gatekeeper, Self::Kyverno];

    /// Its name in flags and in the chart's values.
    pub(crate) fn key(self) -> &'static str {
        ["gatekeeper", "kyverno"][self as usize]
    }

    /// What messages call one of its objects: `Kind/name`, or `Kind/namespace/name`.
    pub(crate) fn name_of(self, object: &Value) -> String {
        match self {
            Self::Gatekeeper => gatekeeper::name_of(object),
            Self::Kyverno => kyverno::name_of(object),
        }
    }

    /// The name of the policies that one of its objects makes.
    pub(crate) fn policy_name_of(self, object: &Value) -> String {
        match self {
            Self::Gatekeeper => gatekeeper::name_of(object),
            Self::Kyverno => kyverno::policy_name_of(object),
        }
    }

    /// Whether a ValidatingWebhookConfiguration is the tool's own.
    pub(crate) fn has_registered(self, configuration: &Value) -> bool {
        let webhooks = configuration["webhooks"].as_array().into_iter().flatten();
        let mut names = webhooks.map(|webhook| text(webhook, "/name"));
        match self {
            Self::Gatekeeper => names.any(|name| name == Self::GATEKEEPER_WEBHOOK),
            Self::Kyverno => {
                let label = &configuration["metadata"]["labels"]["webhook.kyverno.io/managed-by"];
                // The cleanup controller has configurations too, and may stay.
                let is_for_cleanup = ["cleanup", "ttl"]
                    .iter()
                    .any(|it| text(configuration, "/metadata/name").contains(it));
                (!label.is_null() || names.any(|name| name.contains(".kyverno.svc")))
                    && !is_for_cleanup
            }
        }
    }

    /// The name of Gatekeeper's own validating webhook, in every release.
    pub(crate) const GATEKEEPER_WEBHOOK: &str = "validation.gatekeeper.sh";
}

impl fmt::Display for Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl Reader {
    pub(crate) fn tool(&self) -> Tool {
        match self {
            Self::Gatekeeper(_) => Tool::Gatekeeper,
            Self::Kyverno(_) => Tool::Kyverno,
        }
    }

    pub(crate) fn read(
        &self,
        object: &Value,
        strictness: Strictness,
    ) -> Result<Object, FieldError> {
        Ok(match self {
            Self::Gatekeeper(_) => {
                Object::Gatekeeper(gatekeeper::Object::read(object, strictness)?.into())
            }
            Self::Kyverno(options) => {
                Object::Kyverno(kyverno::Object::read(object, options, strictness)?.into())
            }
        })
    }
}

impl Object {
    /// A hash of all that it means.
    pub(crate) fn fingerprint(&self) -> &str {
        match self {
            Self::Gatekeeper(object) => &object.fingerprint,
            Self::Kyverno(object) => &object.fingerprint,
        }
    }

    pub(crate) fn of_gatekeeper(&self) -> Option<&gatekeeper::Object> {
        if let Self::Gatekeeper(object) = self { Some(object) } else { None }
    }

    pub(crate) fn of_kyverno(&self) -> Option<&kyverno::Object> {
        if let Self::Kyverno(object) = self { Some(object) } else { None }
    }

    /// What each of these objects comes to, in their order.
    pub(crate) fn assemble(objects: &[&Self], settings: Settings<'_>) -> Vec<Assembled> {
        let gatekeepers = Vec::from_iter(objects.iter().filter_map(|it| it.of_gatekeeper()));
        let kyvernos = Vec::from_iter(objects.iter().filter_map(|it| it.of_kyverno()));
        let mut gatekeepers = gatekeeper::assemble(&gatekeepers, settings).into_iter();
        let mut kyvernos = kyverno::assemble(&kyvernos, settings).into_iter();
        let next = |object: &&Self| match object {
            Self::Gatekeeper(_) => gatekeepers.next(),
            Self::Kyverno(_) => kyvernos.next(),
        };
        objects.iter().filter_map(next).collect()
    }
}
