//! What changes for Kyverno's policies.

use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::Value;
use usher_workers::{
    admission::Phase,
    evaluators::KyvernoOptions,
    kubernetes::{names::NAME_LABEL, resources::ResourceType},
    matching::Exemptions,
    policy::Policy,
};

use super::{items, list, texts};
use crate::{
    api::{Api, Target},
    cli::migrate::objects::Verdict,
};

/// The changes that follow from the objects alone.
pub(in crate::cli::migrate) fn of_objects(
    objects: &[&Verdict],
    options: &KyvernoOptions,
) -> Vec<String> {
    let names_of = |is_meant: &dyn Fn(&Verdict) -> bool| {
        list(objects.iter().filter(|it| is_meant(it)).map(|it| &*it.name))
    };
    let with_policy = |is_meant: &dyn Fn(&Policy) -> bool| {
        names_of(&|it| it.policies.iter().any(|policy| is_meant(policy)))
    };
    let changes = [
        Some(format!(
            "As under Kyverno's default filters, its policies leave alone its namespace, the kubelets' requests and {}. The scan leaves those out too. --kyverno-ignored-resources (chart: kyverno.ignoredResources) changes that list",
            options.ignored_resources.join(", ")
        )),
        names_of(&|it| it.runs && it.name.starts_with("PolicyException/")).filter(|_| options.exception_namespace.is_none()).map(|names| format!(
            "PolicyExceptions lift nothing until --kyverno-exception-namespace (chart: kyverno.exceptionNamespace) says where they may be. That affects {names}"
        )),
        with_policy(&|it| it.runs_in(Phase::Mutate)).map(|names| format!(
            "While both enforce, each mutation is made twice, so one that appends or prefixes must first test for its own change. That affects {names}"
        )),
        with_policy(&|it| it.tenant.is_some()).map(|names| format!(
            "A namespaced policy may match and read only what --kyverno-namespaced-resources (chart: kyverno.namespacedResources) lists, and its mutations come after all others. That affects {names}"
        )),
        with_policy(&Policy::reads_image_metadata).map(|names| format!(
            "image.GetMetadata logs in only with --kyverno-image-pull-secrets (chart: kyverno.imagePullSecrets), and with no cloud's credentials. That affects {names}"
        )),
        names_of(&|it| it.is_for_native_policy).map(|names| format!(
            "Usher makes no ValidatingAdmissionPolicy or MutatingAdmissionPolicy, and enforces the policy itself; delete those that Kyverno generated, or they stay as they are. That affects {names}"
        )),
        Some("`helm uninstall` of Kyverno deletes its CustomResourceDefinitions, and so every policy and exception. Have its chart keep them first".into()),
    ];
    changes.into_iter().flatten().collect()
}

/// The changes that follow from Kyverno's ConfigMap.
pub(in crate::cli::migrate) async fn of_cluster(
    api: &Api,
    options: &KyvernoOptions,
    exemptions: &Exemptions,
) -> Result<Vec<String>> {
    let own_namespace = options.own_namespace.as_deref().unwrap_or_default();
    let maps = Target::new("v1", "configmaps").within(own_namespace);
    let Some(config) = api.get(&maps.path_of("kyverno")).await? else {
        return Ok(vec![format!(
            "There is no ConfigMap {own_namespace}/kyverno, so Kyverno's own filters could not be compared; see --kyverno-namespace"
        )]);
    };
    let setting = |key: &str| config["data"][key].as_str().unwrap_or_default().trim();
    let Filters { resources, mut namespaces, others: narrower } =
        Filters::read(setting("resourceFilters"), own_namespace);
    let webhooks: Value = serde_json::from_str(setting("webhooks")).unwrap_or_default();
    let selector = &webhooks.get(0).unwrap_or(&webhooks)["namespaceSelector"];
    let is_by_name = |term: &&Value| term["key"] == NAME_LABEL && term["operator"] == "NotIn";
    let terms = || items(&selector["matchExpressions"]);
    namespaces.extend(terms().filter(is_by_name).flat_map(|term| texts(&term["values"])));
    namespaces.retain(|name| *name != own_namespace && !exemptions.has_namespace(name));

    let others = ["excludeUsernames", "excludeRoles", "excludeClusterRoles", "matchConditions"];
    let mut others =
        Vec::from_iter(others.into_iter().filter(|key| !["", "[]"].contains(&setting(key))));
    others.extend((setting("excludeGroups") != "system:nodes").then_some("excludeGroups"));
    let has_selectors = terms().any(|term| !is_by_name(&term))
        || selector["matchLabels"].as_object().is_some_and(|it| !it.is_empty());
    others.extend(has_selectors.then_some("webhooks"));
    let changes = [
        (resources != BTreeSet::from_iter(options.ignored_resources.iter().cloned())).then(|| format!(
            "Kyverno filters out other resources here. To keep that, set --kyverno-ignored-resources={}",
            Vec::from_iter(resources).join(",")
        )),
        list(namespaces.into_iter()).map(|names| format!(
            "Kyverno leaves out the namespaces {names}. To keep that, add them to --exempt-namespaces"
        )),
        list(narrower.iter().map(String::as_str)).map(|filters| format!(
            "No flag stands for Kyverno's resourceFilters {filters}. To keep them, move them to the policies' matchConditions, or to an AdmissionException"
        )),
        list(others.into_iter()).map(|keys| format!(
            "Kyverno's ConfigMap has its own {keys}, which Usher does not read. Move them to the policies' matchConditions, or to an AdmissionException"
        )),
    ];
    Ok(changes.into_iter().flatten().collect())
}

/// What `resourceFilters` leaves out.
struct Filters<'a> {
    resources: BTreeSet<String>,
    namespaces: BTreeSet<&'a str>,
    /// The entries that are for neither a whole resource nor a whole namespace.
    others: Vec<String>,
}

impl<'a> Filters<'a> {
    /// Reads entries such as `[Event,*,*]` and `[*/*,kube-system,*]`.
    fn read(text: &'a str, own_namespace: &str) -> Self {
        let mut filters =
            Self { resources: BTreeSet::new(), namespaces: BTreeSet::new(), others: Vec::new() };
        for entry in text.split('[').filter_map(|it| Some(it.split_once(']')?.0)) {
            let mut parts = entry.split(',').map(str::trim);
            let [kind, namespace, name] = [(); 3].map(|()| parts.next().unwrap_or("*"));
            let is_namespace = Exemptions::default().add(namespace).is_ok();
            match (kind, namespace, name, resource_of(kind)) {
                ("*" | "*/*", _, "*", _) if is_namespace => {
                    _ = filters.namespaces.insert(namespace)
                }
                (_, "*", "*", Some(resource)) => _ = filters.resources.insert(resource),
                // Kyverno's own objects go when it does.
                _ if namespace == own_namespace || name.starts_with("kyverno") => {}
                _ => filters.others.push(format!("[{entry}]")),
            }
        }
        filters
    }
}

/// The resource of a filter's `Kind` or `Kind/subresource`. `None` for a wildcard, or one group's kind.
fn resource_of(filter: &str) -> Option<String> {
    let (kind, subresource) = filter.split_once('/').unwrap_or((filter, "*"));
    let is_word = |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric());
    let plural = ResourceType::guess("", kind).plural;
    let is_kind = kind.starts_with(char::is_uppercase) && is_word(kind);
    match subresource {
        "*" => is_kind.then_some(plural),
        _ => (is_kind && is_word(subresource)).then(|| format!("{plural}/{subresource}")),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_filter_is_lost_and_none_becomes_a_flag_that_is_refused() {
        let text = "[Event,*,*] [Pod/binding,*,*] [Node/*,*,*] [*/*,a,*] [*,legacy] [Secret,kyverno,x] \
            [ClusterRole,*,kyverno:core] [Pod,b,*] [apps/v1/DaemonSet,*,*] [*Report,*,*] [*,*-system,*]";
        let filters = super::Filters::read(text, "kyverno");
        assert_eq!(Vec::from_iter(filters.resources), ["events", "nodes", "pods/binding"]);
        assert_eq!(Vec::from_iter(filters.namespaces), ["a", "legacy"]);
        assert_eq!(
            filters.others.join(" "),
            "[Pod,b,*] [apps/v1/DaemonSet,*,*] [*Report,*,*] [*,*-system,*]"
        );
    }
}
