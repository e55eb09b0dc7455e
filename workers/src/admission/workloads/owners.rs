//! The workloads that a Pod belongs to, as far as the Pod itself shows.

use usher_cel::json::Json;
use usher_proto::matching::Operation;

use super::{WORKLOADS, Workload, account_of, is_from_controller_manager};
use crate::admission::{Attributes, Origin};

/// A CronJob ends its Jobs' names in the minute that they are due, counted from 1970. This minute is
/// in 2019, before any did, and is higher than a date such as 20270331.
const FIRST_DUE_MINUTE: u64 = 26_000_000;

/// An object that controls another.
#[derive(Clone, Copy, Debug)]
pub struct Owner<'a> {
    pub api_version: &'a str,
    pub kind: &'a str,
    pub name: &'a str,
    /// Empty if the owner is only inferred from a name.
    pub uid: &'a str,
}

impl Owner<'_> {
    pub(super) fn is_of(&self, workload: &Workload) -> bool {
        (self.api_version, self.kind) == (workload.api_version, workload.kind)
    }

    fn workload(&self) -> Option<&'static Workload> {
        WORKLOADS.iter().find(|workload| self.is_of(workload))
    }
}

/// The owner that an object names as its controller.
pub fn controller_of(object: Json<'_>) -> Option<Owner<'_>> {
    let mut references = object.at(&["metadata", "ownerReferences"]).items();
    let reference = references.find(|it| it.at(&["controller"]).as_bool() == Some(true))?;
    let [api_version, kind, name, uid] = ["apiVersion", "kind", "name", "uid"]
        .map(|field| reference.at(&[field]).as_str().unwrap_or_default());
    Some(Owner { api_version, kind, name, uid })
}

/// The workload that a user has written for this object to exist, as `Kind/name`.
pub fn workload_of(object: Json<'_>) -> Option<String> {
    let controller = controller_of(object)?;
    let Owner { kind, name, .. } = parent_of(controller, object).unwrap_or(controller);
    Some(format!("{kind}/{name}"))
}

/// The Deployment or the CronJob that has made a Pod's controller, by how they name what they make.
fn parent_of<'a>(controller: Owner<'a>, pod: Json<'a>) -> Option<Owner<'a>> {
    let (name, suffix) = controller.name.rsplit_once('-')?;
    let hash = pod.at(&["metadata", "labels", "pod-template-hash"]).as_str();
    // The Pod that is made up from a CronJob's template has the minute 0.
    let is_due_minute =
        |minute: u64| suffix.len() == 8 && (minute == 0 || minute >= FIRST_DUE_MINUTE);
    let kind = match controller.workload()?.kind {
        "ReplicaSet" if hash == Some(suffix) => "Deployment",
        "Job" if suffix.parse().is_ok_and(is_due_minute) => "CronJob",
        _ => return None,
    };
    Some(Owner { kind, name, uid: "", ..controller })
}

/// A request for a Pod, as if it were one to write each of the Pod's workloads. There are none
/// unless the workloads' controller has sent it, since anyone can write an ownerReference.
pub(crate) fn requests_for_owners<'a>(
    request: &Attributes<'a>,
    origin: &Origin,
) -> Vec<Attributes<'a>> {
    let resource = request.resource;
    let is_pod = (resource.group, resource.name, resource.subresource) == ("", "pods", "");
    let pod = if request.object.is_null() { request.old_object } else { request.object };
    let is_sent_by = |workload: &Workload| {
        *origin == Origin::Stored
            || is_from_controller_manager(request)
            || request.user() == account_of(workload.controller)
    };
    let controller =
        controller_of(pod).filter(|it| is_pod && it.workload().is_some_and(is_sent_by));
    let owners = controller.into_iter().chain(controller.and_then(|it| parent_of(it, pod)));
    let as_request = |owner: Owner<'a>| {
        let resource = owner.workload()?.resource();
        let creating = Attributes::creating(resource, request.namespace, owner.name, pod);
        Some([creating, Attributes { operation: Operation::Update, ..creating }])
    };
    owners.filter_map(as_request).flatten().collect()
}
