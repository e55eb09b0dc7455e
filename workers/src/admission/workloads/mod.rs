//! Kubernetes' workloads: the kinds whose controllers make Pods from a template.

mod owners;
mod pod;

use serde_json::{Value, json};
use usher_cel::json::Json;
use usher_proto::matching::{Operation, Rule, RuleScope};

pub(crate) use self::owners::requests_for_owners;
pub use self::{
    owners::{Owner, controller_of, workload_of},
    pod::pod_of,
};
use super::{Attributes, Origin, review::Resource};
use crate::kubernetes::resources::{ResourceType, split_api_version};

/// The user of every controller, in a cluster that does not give each an account of its own.
const CONTROLLER_MANAGER: &str = "system:kube-controller-manager";

/// A kind of workload.
struct Workload {
    api_version: &'static str,
    kind: &'static str,
    plural: &'static str,
    template: &'static str,
    /// The kind of the Pod's owner, which is in the same API version.
    owner: &'static str,
    /// The service account that creates the Pod.
    controller: &'static str,
    /// Makes the controller's changes in the Pod.
    complete: fn(pod: &mut Value, workload: &Value),
}

const fn workload(
    api_version: &'static str,
    kind: &'static str,
    plural: &'static str,
    controller: &'static str,
    complete: fn(&mut Value, &Value),
) -> Workload {
    let template = "spec.template";
    Workload { api_version, kind, plural, template, owner: kind, controller, complete }
}

const WORKLOADS: [Workload; 7] = [
    Workload {
        owner: "ReplicaSet",
        ..workload("apps/v1", "Deployment", "deployments", "replicaset-controller", pod::deployment)
    },
    workload("apps/v1", "ReplicaSet", "replicasets", "replicaset-controller", |_, _| ()),
    workload("apps/v1", "StatefulSet", "statefulsets", "statefulset-controller", pod::stateful_set),
    workload("apps/v1", "DaemonSet", "daemonsets", "daemon-set-controller", pod::daemon_set),
    workload("batch/v1", "Job", "jobs", "job-controller", pod::job),
    Workload {
        template: "spec.jobTemplate.spec.template",
        owner: "Job",
        ..workload("batch/v1", "CronJob", "cronjobs", "job-controller", pod::cron_job)
    },
    workload(
        "v1",
        "ReplicationController",
        "replicationcontrollers",
        "replication-controller",
        |_, _| (),
    ),
];

impl Workload {
    fn resource(&self) -> Resource<'static> {
        let (group, version) = split_api_version(self.api_version);
        Resource { group, version, name: self.plural, subresource: "" }
    }

    fn template_in<'a>(&self, workload: Json<'a>) -> Json<'a> {
        self.template.split('.').fold(workload, |parent, field| parent.at(&[field]))
    }
}

fn account_of(controller: &str) -> String {
    format!("system:serviceaccount:kube-system:{controller}")
}

/// Whether the controller manager has sent a request under a user of its own, and not under one
/// controller's account. A development cluster may give it an admin's credentials.
fn is_from_controller_manager(request: &Attributes<'_>) -> bool {
    let mut managers = request.object.at(&["metadata", "managedFields"]).items();
    request.user() == CONTROLLER_MANAGER
        || (is_from_admin(request)
            && managers.len() > 0
            && managers.all(|it| it.at(&["manager"]).as_str() == Some("kube-controller-manager")))
}

fn is_from_admin(request: &Attributes<'_>) -> bool {
    let mut groups = request.whole.at(&["userInfo", "groups"]).items();
    groups.any(|group| group.as_str() == Some("system:masters"))
}

/// Whether only the object's `managedFields` can tell if the controller manager has written a
/// workload, or a workload's Pod.
pub(super) fn needs_managed_fields(request: &Attributes<'_>) -> bool {
    is_from_admin(request)
        && (WORKLOADS.iter().any(|it| it.plural == request.resource.name)
            || controller_of(request.object).is_some())
}

/// The users who copy a Deployment's or a CronJob's template into a ReplicaSet or a Job.
fn copying_users() -> [String; 3] {
    [
        account_of("deployment-controller"),
        account_of("cronjob-controller"),
        CONTROLLER_MANAGER.into(),
    ]
}

/// The types of the resources that are workloads.
pub fn resource_types() -> impl Iterator<Item = ResourceType> {
    WORKLOADS.iter().map(|workload| ResourceType::guess(workload.api_version, workload.kind))
}

/// The resources that are workloads.
pub(crate) fn resources() -> impl Iterator<Item = Resource<'static>> {
    WORKLOADS.iter().map(Workload::resource)
}

/// The path of the Pod template that a request writes. `None` if it leaves the template as it was, or
/// only copies one that was judged in its Deployment or CronJob.
pub(crate) fn new_template(request: &Attributes<'_>, origin: &Origin) -> Option<&'static str> {
    let is_named = |it: &&Workload| it.plural == request.resource.name;
    let kind = WORKLOADS.iter().find(is_named).filter(|it| it.resource() == request.resource)?;
    let template = kind.template_in(request.object);
    let is_copy = match origin {
        Origin::Stored => controller_of(request.object).is_some_and(|owner| {
            let is_parent = |it: &Workload| it.owner == kind.kind && it.kind != kind.kind;
            WORKLOADS.iter().any(|it| is_parent(it) && owner.is_of(it))
        }),
        // Anyone can write an ownerReference, and `kubectl create job --from` does.
        _ => {
            is_from_controller_manager(request)
                || copying_users().iter().any(|user| user == request.user())
        }
    };
    let is_new = template.is_object() && template != kind.template_in(request.old_object);
    (is_new && !is_copy).then_some(kind.template)
}

/// A webhook's rules for the requests that may write a template.
pub(crate) fn rules() -> Vec<Rule> {
    let rule = |Resource { group, version, name, .. }: Resource<'_>| Rule {
        api_groups: vec![group.into()],
        api_versions: vec![version.into()],
        operations: vec![Operation::Create, Operation::Update],
        resources: vec![name.into()],
        resource_names: Vec::new(),
        scope: Some(RuleScope::Namespaced),
    };
    resources().map(rule).collect()
}

/// A webhook's match conditions that say what [`new_template`] does. Neither can fail.
pub(crate) fn match_conditions() -> [String; 2] {
    let differs = |path: &str| format!("object.?{path} != oldObject.?{path}");
    [
        format!(
            "oldObject == null || {} || {}",
            differs("spec.?template"),
            differs("spec.?jobTemplate.?spec.?template")
        ),
        format!("!(request.?userInfo.?username.orValue('') in {})", json!(copying_users())),
    ]
}
