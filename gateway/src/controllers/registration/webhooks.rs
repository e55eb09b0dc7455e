//! The webhooks that should be stored, with every default filled in so that they compare equal.

use std::{collections::BTreeSet, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use http::Uri;
use serde_json::{Value, json};
use usher_proto::crd;
use usher_workers::{
    admission::Phase,
    formats::{
        gatekeeper::{CONSTRAINTS_GROUP, Kind},
        kyverno,
    },
    kubernetes::names::NAME_LABEL,
    runtime::fingerprint,
    webhooks::{Member, Webhook, without_policy_names},
};

use crate::{
    api::text,
    cluster::{Installation, tools::Tool},
    stack::{
        WORKLOADS,
        own::{OWN_KINDS, PROBE},
        tools,
    },
};

pub(super) const PROBE_LABEL: &str = "usher.dev/probe";
pub(super) const PROBE_TIMEOUT: Duration = Duration::from_secs(2);
const OWN_KINDS_TIMEOUT: Duration = Duration::from_secs(3);
const TOOL_KINDS_TIMEOUT: Duration = Duration::from_secs(5);

/// How the API server reaches Usher.
#[derive(Clone, Debug)]
pub(crate) enum Endpoint {
    /// Port 443 of the Service that has the installation's name.
    Service,
    Url(Uri),
}

impl Endpoint {
    pub(crate) fn certificate_names(&self, installation: &Installation) -> Vec<String> {
        let mut names = vec![installation.service_host(), "localhost".into(), "127.0.0.1".into()];
        if let Self::Url(url) = self {
            names.extend(
                url.host()
                    .map(|host| host.trim_matches(['[', ']']).to_owned())
                    .filter(|host| !names.contains(host)),
            );
        }
        names
    }
}

/// What all of an installation's webhooks have in common.
#[derive(Clone, Copy)]
pub(super) struct Template<'a> {
    pub(super) installation: &'a Installation,
    pub(super) endpoint: &'a Endpoint,
    pub(super) bundle: &'a str,
    pub(super) timeout: Duration,
    /// By [`Tool`], whether its objects are enforced, and so are checked when they are written.
    pub(super) checks_tools: [bool; 2],
    /// Conditions to leave out.
    pub(super) refused: &'a [String],
}

impl Template<'_> {
    /// The probe's webhook comes first, and its path names all the rest. So a probe that comes back
    /// shows which configuration the API server is using.
    pub(super) fn with_probe(&self, phase: Phase, mut webhooks: Vec<Value>) -> Vec<Value> {
        let id =
            fingerprint(&(&webhooks, self.bare(phase, "", &path_of(phase, ""), PROBE_TIMEOUT)));
        webhooks.insert(0, self.probe(phase, &format!("{PROBE}{id}")));
        webhooks
    }

    /// An upper bound on what a webhook takes in etcd, which holds its CAs decoded. That leaves
    /// room for the second CA of a rotation.
    pub(super) fn stored_bytes(&self, webhook: &Value) -> usize {
        let authorities = self.bundle.matches("-----BEGIN").count();
        let bundle = self.bundle.len() * if authorities == 1 { 2 } else { 1 };
        webhook.to_string().len() - text(webhook, "/clientConfig/caBundle").len() + bundle
    }

    fn bare(&self, phase: Phase, name: &str, path: &str, timeout: Duration) -> Value {
        let Installation { namespace, name: service, .. } = self.installation;
        let mut client = match self.endpoint {
            Endpoint::Service => {
                json!({"service": {"namespace": namespace, "name": service, "port": 443, "path": path}})
            }
            Endpoint::Url(url) => {
                json!({"url": format!("{}{path}", url.to_string().trim_end_matches('/'))})
            }
        };
        if !self.bundle.is_empty() {
            client["caBundle"] = BASE64_STANDARD.encode(self.bundle).into();
        }
        let mut webhook = json!({
            "name": format!("{name}.{}", usher_proto::GROUP), "clientConfig": client, "admissionReviewVersions": ["v1"],
            "sideEffects": "NoneOnDryRun", "failurePolicy": "Ignore", "matchPolicy": "Equivalent",
            "timeoutSeconds": timeout.as_secs().clamp(1, 30), "namespaceSelector": {}, "objectSelector": {},
        });
        if phase == Phase::Mutate {
            webhook["reinvocationPolicy"] = "Never".into();
        }
        webhook
    }

    /// The JSON of a derived webhook, for only these of its members.
    pub(super) fn webhook(&self, derived: &Webhook, members: &[&Member]) -> Value {
        // A policy's own timeout must fit beside the margin that Usher keeps back.
        let timeout = derived.timeout.map_or(self.timeout, |own| {
            self.timeout.max(own.saturating_add(Duration::from_secs(2)))
        });
        let timeout = timeout.min(derived.time_limit.unwrap_or(timeout));
        let key = &derived.key;
        let path = match key.workloads {
            Some(_) => format!("/{WORKLOADS}/{}", derived.id),
            None => path_of(key.phase, &derived.id),
        };
        let mut webhook = self.bare(key.phase, &derived.name, &path, timeout);
        webhook["rules"] = json!(Webhook::rules(members));
        webhook["matchPolicy"] = json!(key.match_policy);
        if key.fails_closed {
            webhook["failurePolicy"] = "Fail".into();
        }
        if key.phase == Phase::Mutate {
            webhook["reinvocationPolicy"] = json!(key.reinvocation);
        }
        for (field, requirements) in
            [("namespaceSelector", &key.namespaces), ("objectSelector", &key.objects)]
        {
            if !requirements.is_empty() {
                webhook[field]["matchExpressions"] = json!(requirements);
            }
        }
        let conditions = derived.conditions(members, self.refused);
        if !conditions.is_empty() {
            let named = conditions.iter().zip(1..).map(|(expression, number)| json!({"name": format!("condition-{number}"), "expression": expression}));
            webhook["matchConditions"] = named.collect();
        }
        webhook
    }

    fn probe(&self, phase: Phase, id: &str) -> Value {
        let mut webhook = self.bare(phase, "probe", &path_of(phase, id), PROBE_TIMEOUT);
        webhook["rules"] = json!([{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["configmaps"], "scope": "Namespaced"}]);
        webhook["namespaceSelector"] =
            json!({"matchLabels": {NAME_LABEL: self.installation.namespace}});
        webhook["objectSelector"] = json!({"matchLabels": {PROBE_LABEL: self.installation.name}});
        webhook
    }

    /// The webhooks that check policies when they are written.
    pub(super) fn for_policy_kinds(&self) -> Vec<Value> {
        let own = (!self.installation.dev).then(|| self.own_kinds());
        let checked = Tool::ALL.into_iter().filter(|tool| self.checks_tools[*tool as usize]);
        own.into_iter().chain(checked.map(|tool| self.kinds_of(tool))).collect()
    }

    fn kinds_of(&self, tool: Tool) -> Value {
        let id = tools::webhook_of(tool);
        let mut webhook =
            self.bare(Phase::Validate, id, &path_of(Phase::Validate, id), TOOL_KINDS_TIMEOUT);
        let (groups, resources): (BTreeSet<&str>, Vec<&str>) = match tool {
            Tool::Gatekeeper => (
                Kind::ALL.iter().map(|kind| kind.group).chain([CONSTRAINTS_GROUP]).collect(),
                vec!["*"],
            ),
            Tool::Kyverno => {
                kyverno::Kind::supported().map(|kind| (kind.group, kind.plural)).unzip()
            }
        };
        webhook["rules"] = json!([{
            "apiGroups": groups, "apiVersions": ["*"], "operations": ["CREATE", "UPDATE"], "resources": resources, "scope": "*",
        }]);
        webhook
    }

    fn own_kinds(&self) -> Value {
        let mut webhook = self.bare(
            Phase::Validate,
            OWN_KINDS,
            &path_of(Phase::Validate, OWN_KINDS),
            OWN_KINDS_TIMEOUT,
        );
        webhook["rules"] = json!([{
            "apiGroups": [usher_proto::GROUP], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"],
            "resources": [crd::POLICY.plural, crd::EXCEPTION.plural, crd::NAMESPACED_EXCEPTION.plural], "scope": "*",
        }]);
        webhook
    }
}

fn path_of(phase: Phase, id: &str) -> String {
    format!("/{}/{id}", phase.as_str())
}

/// The last part of a stored webhook's path.
pub(super) fn id_of(webhook: &Value) -> &str {
    let path = [text(webhook, "/clientConfig/service/path"), text(webhook, "/clientConfig/url")];
    path.into_iter().find_map(|path| path.rsplit_once('/')).unwrap_or_default().1
}

/// The conditions that the API server's refusal of `webhooks` points at.
pub(super) fn conditions_named_in(refusal: &str, webhooks: &[Value]) -> Vec<String> {
    let places = refusal
        .split("webhooks[")
        .filter_map(|rest| rest.split_once("].expression")?.0.split_once("].matchConditions["));
    let condition = |(webhook, condition): (&str, &str)| {
        webhooks.get(webhook.parse::<usize>().ok()?)?["matchConditions"]
            [condition.parse::<usize>().ok()?]["expression"]
            .as_str()
            .map(|stored| without_policy_names(stored).to_owned())
    };
    places.filter_map(condition).collect()
}

/// Each distinct CA bundle in a configuration.
pub(super) fn bundles_in(configuration: &Value) -> Vec<String> {
    let encoded =
        stored_in(configuration).iter().map(|webhook| text(webhook, "/clientConfig/caBundle"));
    let decode = |encoded| {
        String::from_utf8_lossy(&BASE64_STANDARD.decode(encoded).unwrap_or_default()).into_owned()
    };
    BTreeSet::from_iter(encoded).into_iter().map(decode).collect()
}

pub(crate) fn stored_in(configuration: &Value) -> &[Value] {
    configuration["webhooks"].as_array().map_or(&[], Vec::as_slice)
}

/// Platforms such as AKS add their own namespaces to every webhook's exclusions, and would put
/// them back for ever. Returns the keys of such additions, or `None` if there is other drift.
pub(super) fn tolerated(wanted: &[Value], stored: &[Value]) -> Option<Vec<String>> {
    let mut added = Vec::new();
    for (wanted, stored) in wanted.iter().zip(stored) {
        let mut stored = stored.clone();
        let ours = wanted["namespaceSelector"]["matchExpressions"]
            .as_array()
            .map_or(&[][..], Vec::as_slice);
        if let Some(Value::Array(requirements)) =
            stored.pointer_mut("/namespaceSelector/matchExpressions")
        {
            let is_added = |term: &mut Value| {
                !ours.contains(term) && ["NotIn", "DoesNotExist"].contains(&text(term, "/operator"))
            };
            added.extend(
                requirements.extract_if(.., is_added).map(|term| text(&term, "/key").to_owned()),
            );
            if requirements.is_empty() {
                stored["namespaceSelector"].as_object_mut()?.remove("matchExpressions");
            }
        }
        (stored == *wanted).then_some(())?;
    }
    added.sort();
    added.dedup();
    (wanted.len() == stored.len()).then_some(added)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_condition_that_an_older_api_server_refuses_is_found() {
        let webhooks = [
            json!({}),
            json!({"matchConditions": [{"expression": "true"}, {"expression": "isSemver('1')"}]}),
        ];
        let refusal = r#""usher" is invalid: webhooks[1].matchConditions[1].expression: Invalid value: "isSemver('1')": compilation failed"#;
        assert_eq!(conditions_named_in(refusal, &webhooks), ["isSemver('1')"]);
    }
}
