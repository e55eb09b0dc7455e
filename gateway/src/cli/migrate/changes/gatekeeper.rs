//! What changes for Gatekeeper's objects.

use std::collections::BTreeSet;

use anyhow::Result;
use usher_proto::matching::Operation;
use usher_workers::{
    admission::Phase,
    kubernetes::names::NAME_LABEL,
    matching::{
        Exemptions,
        kinds::{IGNORE_LABEL, KindMatcher},
    },
};

use super::{items, list, texts};
use crate::{
    api::{Api, Target, text},
    cli::migrate::objects::Verdict,
    cluster::{installation::configurations, tools::Tool},
    controllers::registration::webhooks::stored_in,
};

/// The changes that follow from the objects alone.
pub(in crate::cli::migrate) fn of_objects(
    objects: &[&Verdict],
    exemptions: &Exemptions,
) -> Vec<String> {
    let names_of = |is_meant: &dyn Fn(&Verdict) -> bool| {
        list(objects.iter().filter(|it| is_meant(it)).map(|it| &*it.name))
    };
    let matching = |is_meant: &dyn Fn(&KindMatcher) -> bool| {
        names_of(&|it| {
            it.policies.iter().filter_map(|it| it.matcher.kinds.as_deref()).any(is_meant)
        })
    };
    let exempt = exemptions.names().join(", ");
    let is_opt_in = |it: &Operation| [Operation::Delete, Operation::Connect].contains(it);
    let changes = [
        matching(&|kinds| exemptions.names().iter().any(|name| kinds.reaches(name))).map(|names| format!(
            "Usher exempts {exempt}, and Gatekeeper does not. That affects {names}. --no-default-exemptions judges the kube- namespaces too"
        )),
        Some("The failure policy is Ignore, as by Gatekeeper's default: while Usher is down, constraints and mutators fail open. Usher's own policies fail closed. --gatekeeper-failure-policy=Fail (chart: gatekeeper.failurePolicy) changes that".into()),
        matching(&KindMatcher::has_wildcard).map(|names| format!(
            "A match of every kind leaves out Nodes, Leases and what else a cluster needs to heal, unless it names them. That affects {names}"
        )),
        matching(&|kinds| kinds.operations().iter().any(is_opt_in)).map(|names| format!(
            "DELETE and CONNECT are judged only if --gatekeeper-operations (chart: gatekeeper.operations) lists them. That affects {names}"
        )),
        names_of(&|it| it.is_for_native_policy).map(|names| format!(
            "Usher makes no ValidatingAdmissionPolicy. What names only vap.k8s.io for admission is enforced by Usher itself, if its template has CEL; delete the policies that Gatekeeper generated, or they stay as they are. That affects {names}"
        )),
        Some("Deleting Gatekeeper's CustomResourceDefinitions deletes every template and constraint. Remove only its webhook configurations and its Deployments".into()),
    ];
    changes.into_iter().flatten().collect()
}

/// The changes that follow from how Gatekeeper is installed.
pub(in crate::cli::migrate) async fn of_cluster(
    api: &Api,
    own_namespace: &str,
    exemptions: &Exemptions,
) -> Result<Vec<String>> {
    let is_other = |name: &&str| *name != own_namespace && !exemptions.has_namespace(name);
    let labelled = api.list(&Target::new("v1", "namespaces").labelled(IGNORE_LABEL)).await?;
    let labelled = list(labelled.iter().map(|it| text(it, "/metadata/name")).filter(is_other)).map(|names| {
        format!("{names} keep the label {IGNORE_LABEL}, but can take it again only if --gatekeeper-exempt-namespaces (chart: gatekeeper.exemptNamespaces) lists them")
    });
    let all = api.list(&configurations(Phase::Validate)).await?;
    let Some(webhook) =
        all.iter().flat_map(stored_in).find(|it| it["name"] == Tool::GATEKEEPER_WEBHOOK)
    else {
        return Ok(Vec::from_iter(labelled));
    };
    let fails_closed = (webhook["failurePolicy"] == "Fail").then(|| {
        "Gatekeeper's webhook fails closed here. To keep that, set --gatekeeper-failure-policy=Fail".to_owned()
    });
    let operations =
        BTreeSet::from_iter(items(&webhook["rules"]).flat_map(|rule| texts(&rule["operations"])));
    let operations = (operations != ["CREATE", "UPDATE"].into()).then(|| {
        let listed = Vec::from_iter(operations).join(",");
        format!("Gatekeeper's webhook takes other operations here. To keep that, set --gatekeeper-operations={listed}")
    });
    let terms = Vec::from_iter(items(&webhook["namespaceSelector"]["matchExpressions"]));
    let by_name =
        terms.iter().filter(|term| term["key"] == NAME_LABEL && term["operator"] == "NotIn");
    let excluded = list(by_name.flat_map(|term| texts(&term["values"])).filter(is_other)).map(|names| {
        format!("Gatekeeper's webhook leaves out the namespaces {names}. To keep that, exclude them in the Config")
    });
    let has_other_selectors =
        terms.iter().any(|term| term["key"] != NAME_LABEL && term["key"] != IGNORE_LABEL)
            || webhook["objectSelector"].as_object().is_some_and(|selector| !selector.is_empty())
            || items(&webhook["matchConditions"]).next().is_some();
    let narrowed = has_other_selectors.then(|| {
        "Gatekeeper's webhook has selectors or match conditions of its own, and Usher's will not. Move them to the constraints, or to an AdmissionException".to_owned()
    });
    Ok([fails_closed, operations, excluded, narrowed, labelled].into_iter().flatten().collect())
}
