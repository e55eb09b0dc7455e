//! What keeps an installation's Pods from starting, as Kubernetes reports it.

use serde_json::Value;

use super::Installation;
use crate::api::{Api, ApiResult, Target, text};

/// The chart's labels.
const CHART: &str = "app.kubernetes.io/name=usher";
const INSTANCE_LABEL: &str = "app.kubernetes.io/instance";
const MAX_PROBLEMS: usize = 10;

/// The chart's Deployments, in one namespace or in all.
pub(crate) fn deployments(namespace: &str) -> Target {
    Target::new("apps/v1", "deployments").within(namespace).labelled(CHART)
}

/// The installation that a Deployment belongs to. It is read from the selector, since Argo CD
/// overwrites the Deployment's own label.
pub(crate) fn installation_of(deployment: &Value) -> Option<Installation> {
    Some(Installation {
        namespace: text(deployment, "/metadata/namespace").to_owned(),
        name: deployment["spec"]["selector"]["matchLabels"][INSTANCE_LABEL].as_str()?.to_owned(),
        dev: false,
    })
}

/// An installation's Deployments and Pods. Both are empty if the chart did not make it.
#[derive(Default)]
pub(crate) struct Rollout {
    deployments: Vec<Value>,
    pods: Vec<Value>,
}

impl Rollout {
    pub(crate) async fn read(api: &Api, installation: &Installation) -> ApiResult<Self> {
        let Installation { namespace, name, .. } = installation;
        let mut deployments = api.list(&deployments(namespace)).await?;
        deployments.retain(|found| installation_of(found).as_ref() == Some(installation));
        let selector = format!("{CHART},{INSTANCE_LABEL}={name}");
        let pods =
            api.list(&Target::new("v1", "pods").within(namespace).labelled(&selector)).await?;
        Ok(Self { deployments, pods })
    }

    /// What is wrong with the rollout. Each problem names the object and the fix.
    pub(crate) fn problems(&self) -> Vec<String> {
        let pods = self.pods.iter().filter(|pod| pod["metadata"]["deletionTimestamp"].is_null());
        let deployments = self.deployments.iter().filter_map(deployment_problem);
        deployments.chain(pods.filter_map(pod_problem)).take(MAX_PROBLEMS).collect()
    }
}

fn name_of(object: &Value) -> String {
    format!("{}/{}", text(object, "/metadata/namespace"), text(object, "/metadata/name"))
}

/// The message of a condition that has this status.
fn condition<'a>(object: &'a Value, kind: &str, status: &str) -> Option<&'a str> {
    let mut conditions = object["status"]["conditions"].as_array()?.iter();
    let found = conditions.find(|found| found["type"] == kind && found["status"] == status)?;
    Some(text(found, "/message"))
}

fn deployment_problem(deployment: &Value) -> Option<String> {
    let name = name_of(deployment);
    let refused = condition(deployment, "ReplicaFailure", "True").map(|cause| {
        format!("the Deployment {name} cannot create its Pods ({cause}); lift that limit, or change the chart's values")
    });
    refused.or_else(|| {
        condition(deployment, "Progressing", "False").map(|cause| {
            format!("the rollout of the Deployment {name} is stuck ({cause}); see its Pods, or run `helm rollback`")
        })
    })
}

fn pod_problem(pod: &Value) -> Option<String> {
    let name = name_of(pod);
    if let Some(cause) = condition(pod, "PodScheduled", "False") {
        return Some(format!(
            "the Pod {name} cannot be scheduled ({cause}); make room, or change the chart's resources or nodeSelector"
        ));
    }
    pod["status"]["containerStatuses"].as_array()?.iter().find_map(|container| {
        let image = text(container, "/image");
        match text(container, "/state/waiting/reason") {
            "" | "ContainerCreating" | "PodInitializing" => None,
            reason if reason.contains("Image") => Some(format!(
                "the Pod {name} cannot pull the image {image} ({reason}); correct the chart's image.repository, image.tag or imagePullSecrets"
            )),
            reason => Some(format!(
                "the Pod {name} does not start ({reason}); `kubectl describe` and `kubectl logs --previous` say why"
            )),
        }
    })
}
