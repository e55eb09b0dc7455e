//! Where the images are in a Pod or a workload.

use usher_cel::json::Json;

const POD_SPECS: [&[&str]; 4] = [
    &["spec", "jobTemplate", "spec", "template", "spec"],
    &["spec", "template", "spec"],
    &["template", "spec"],
    &["spec"],
];
const LISTS: [(&str, &[&str]); 4] = [
    ("containers", &["image"]),
    ("initContainers", &["image"]),
    ("ephemeralContainers", &["image"]),
    ("volumes", &["image", "reference"]),
];

pub struct Use<'a> {
    pub image: &'a str,
    name: Option<&'a str>,
    list: &'static str,
    index: usize,
    field: &'static [&'static str],
}

impl Use<'_> {
    /// The JSON pointer of this place in a Pod.
    pub(crate) fn pointer(&self) -> String {
        format!("/spec/{}/{}/{}", self.list, self.index, self.field.join("/"))
    }
}

/// The Pod spec in a Pod or a workload, or null.
fn pod_spec(object: Json<'_>) -> Json<'_> {
    if !object.is_object() {
        return Json::null();
    }
    let mut specs = POD_SPECS.iter().map(|path| object.at(path));
    specs.find(|spec| spec.get("containers").is_some()).unwrap_or(Json::null())
}

/// The number of containers and volumes, each of which may name an image.
pub(crate) fn count_places(object: Json<'_>) -> usize {
    let spec = pod_spec(object);
    LISTS.iter().map(|(list, _)| spec.at(&[list]).len()).sum()
}

/// Each place where a Pod or a workload names an image.
pub fn uses(object: Json<'_>) -> impl Iterator<Item = Use<'_>> {
    let spec = pod_spec(object);
    LISTS.into_iter().flat_map(move |(list, field)| {
        spec.at(&[list]).items().enumerate().filter_map(move |(index, item)| {
            Some(Use {
                image: item.at(field).as_str()?,
                name: item.at(&["name"]).as_str(),
                list,
                index,
                field,
            })
        })
    })
}

/// What an update leaves as it was is not held up.
pub(crate) fn new_uses<'a>(object: Json<'a>, old: Json<'a>) -> Vec<Use<'a>> {
    if old.is_null() {
        return uses(object).collect();
    }
    let known: foldhash::HashSet<_> =
        uses(old).map(|used| (used.list, used.name, used.image)).collect();
    uses(object).filter(|used| !known.contains(&(used.list, used.name, used.image))).collect()
}

/// Whether an object has a Pod spec where images are looked for.
fn has_pod_spec(object: Json<'_>) -> bool {
    pod_spec(object).is_object()
}

/// The ServiceAccount of a Pod or of a workload's Pods.
pub(crate) fn service_account(object: Json<'_>) -> &str {
    let spec = pod_spec(object);
    let given = |field| spec.at(&[field]).as_str().filter(|name| !name.is_empty());
    given("serviceAccountName").or(given("serviceAccount")).unwrap_or("default")
}

/// The names of the pull Secrets of a Pod, a workload or a ServiceAccount.
pub(crate) fn pull_secrets(object: Json<'_>) -> impl Iterator<Item = &str> {
    let holder = if has_pod_spec(object) { pod_spec(object) } else { object };
    holder.at(&["imagePullSecrets"]).items().filter_map(|secret| secret.at(&["name"]).as_str())
}
