//! Flags and value formats that subcommands share.

use std::{sync::Arc, time::Duration};

use anyhow::{Result, anyhow};
use clap::{ValueEnum, builder::FalseyValueParser};
use serde::de::DeserializeOwned;
use usher_proto::{duration::GoDuration, matching::Operation, policy::FailurePolicy};
use usher_workers::{
    evaluators::{GatekeeperOptions, KyvernoOptions},
    matching::Exemptions,
};

use super::connection::dns_label;
use crate::cluster::tools::{Mode, Reader};

#[derive(clap::Args)]
pub(super) struct ExemptionFlags {
    /// Namespaces that are never evaluated; a trailing * matches a prefix
    #[arg(long, env = "USHER_EXEMPT_NAMESPACES", value_name = "NAMES", value_delimiter = ',')]
    exempt_namespaces: Vec<String>,
    /// Also evaluate kube-system, kube-public and kube-node-lease
    #[arg(long, env = "USHER_NO_DEFAULT_EXEMPTIONS", value_parser = FalseyValueParser::new())]
    no_default_exemptions: bool,
}

impl ExemptionFlags {
    pub(super) fn exemptions(&self) -> Result<Exemptions> {
        let mut exemptions =
            if self.no_default_exemptions { Exemptions::default() } else { Exemptions::system() };
        for pattern in
            self.exempt_namespaces.iter().map(|pattern| pattern.trim()).filter(|p| !p.is_empty())
        {
            exemptions.add(pattern).map_err(|cause| anyhow!("--exempt-namespaces: {cause}"))?;
        }
        Ok(exemptions)
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Gatekeeper")]
pub(super) struct GatekeeperFlags {
    /// With --cluster, what becomes of Gatekeeper's objects there
    #[arg(
        long = "gatekeeper",
        env = "USHER_GATEKEEPER",
        value_name = "MODE",
        default_value = "off"
    )]
    pub(super) mode: Mode,
    /// Whether a constraint or a mutator that cannot be evaluated refuses the request: Ignore or Fail
    #[arg(long, env = "USHER_GATEKEEPER_FAILURE_POLICY", value_name = "POLICY", default_value = "Ignore", value_parser = word::<FailurePolicy>)]
    gatekeeper_failure_policy: FailurePolicy,
    /// Where Gatekeeper's Config is
    #[arg(long, env = "USHER_GATEKEEPER_NAMESPACE", value_name = "NAME", default_value = GATEKEEPER_NAMESPACE, value_parser = dns_label)]
    pub(super) gatekeeper_namespace: String,
}

pub(super) const GATEKEEPER_NAMESPACE: &str = "gatekeeper-system";

impl GatekeeperFlags {
    pub(super) fn reader(&self) -> Reader {
        Reader::Gatekeeper(self.gatekeeper_namespace.clone())
    }

    pub(super) fn options(
        &self,
        operations: Vec<Operation>,
        has_cluster: bool,
    ) -> GatekeeperOptions {
        let own_namespace = has_cluster.then(|| self.gatekeeper_namespace.clone());
        GatekeeperOptions {
            failure_policy: self.gatekeeper_failure_policy,
            operations,
            own_namespace,
        }
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Kyverno")]
pub(super) struct KyvernoFlags {
    /// With --cluster, what becomes of Kyverno's policies there
    #[arg(
        id = "kyverno",
        long = "kyverno",
        env = "USHER_KYVERNO",
        value_name = "MODE",
        default_value = "off"
    )]
    pub(super) mode: Mode,
    #[command(flatten)]
    pub(super) settings: KyvernoSettings,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Kyverno")]
pub(super) struct KyvernoSettings {
    /// Kyverno's namespace, which its policies leave alone in a cluster
    #[arg(long, env = "USHER_KYVERNO_NAMESPACE", value_name = "NAME", default_value = "kyverno", value_parser = dns_label)]
    pub(super) kyverno_namespace: String,
    /// The namespace whose PolicyExceptions count, or * [default: none; without a cluster, *]
    #[arg(long, env = "USHER_KYVERNO_EXCEPTION_NAMESPACE", value_name = "NAME", value_parser = namespace_or_any)]
    kyverno_exception_namespace: Option<String>,
    /// What a namespaced policy may match and read, each as plural.group
    #[arg(long, env = "USHER_KYVERNO_NAMESPACED_RESOURCES", value_name = "RESOURCES", value_delimiter = ',', default_value = KyvernoOptions::NAMESPACED_RESOURCES, value_parser = resource)]
    kyverno_namespaced_resources: Vec<String>,
    /// The resources that Kyverno's policies leave alone in a cluster, each as a plural
    #[arg(long, env = "USHER_KYVERNO_IGNORED_RESOURCES", value_name = "RESOURCES", value_delimiter = ',', default_value = KyvernoOptions::IGNORED_RESOURCES, value_parser = plural)]
    kyverno_ignored_resources: Vec<String>,
    /// The Secrets, in Usher's namespace, with which image.GetMetadata logs in
    #[arg(
        long,
        env = "USHER_KYVERNO_IMAGE_PULL_SECRETS",
        value_name = "NAMES",
        value_delimiter = ','
    )]
    kyverno_image_pull_secrets: Vec<String>,
}

impl KyvernoSettings {
    pub(super) fn options(&self, has_cluster: bool) -> KyvernoOptions {
        // An empty value is how a list is emptied.
        let listed =
            |all: &[String]| Vec::from_iter(all.iter().filter(|it| !it.is_empty()).cloned());
        let in_files = (!has_cluster).then(|| "*".to_owned());
        KyvernoOptions {
            own_namespace: has_cluster.then(|| self.kyverno_namespace.clone()),
            ignored_resources: listed(if has_cluster {
                &self.kyverno_ignored_resources
            } else {
                &[]
            }),
            namespaced_resources: Some(listed(&self.kyverno_namespaced_resources)),
            exception_namespace: self.kyverno_exception_namespace.clone().or(in_files),
            image_pull_secrets: listed(&self.kyverno_image_pull_secrets),
        }
    }

    pub(super) fn reader(&self) -> Reader {
        Reader::Kyverno(Arc::new(self.options(true)))
    }
}

fn namespace_or_any(text: &str) -> Result<String, String> {
    if text == "*" { Ok(text.into()) } else { dns_label(text).map_err(|cause| cause.to_string()) }
}

fn resource(text: &str) -> Result<String, &'static str> {
    lower_case_name(text, '.')
        .ok_or("must be a lower-case plural with its group, such as pods or deployments.apps")
}

fn plural(text: &str) -> Result<String, &'static str> {
    lower_case_name(text, '/')
        .ok_or("must be a lower-case plural with no group, such as nodes or pods/binding")
}

fn lower_case_name(text: &str, separator: char) -> Option<String> {
    let fits = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-' || c == separator;
    text.trim().chars().all(fits).then(|| text.trim().to_owned())
}

/// One of the words that a field of a manifest can be.
pub(super) fn word<T: DeserializeOwned>(text: &str) -> Result<T, serde_json::Error> {
    serde_json::from_value(text.trim().into())
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(super) enum Output {
    Text,
    Json,
}

/// The longest duration that a flag takes. Adding more to a clock could overflow it.
const MAX_DURATION: Duration = Duration::from_hours(100 * 365 * 24);

pub(super) fn duration(text: &str) -> Result<Duration, String> {
    let duration = text.parse::<GoDuration>().map_err(|error| error.to_string())?.0;
    if duration > MAX_DURATION { Err("must be at most 100 years".into()) } else { Ok(duration) }
}

pub(super) fn positive_duration(text: &str) -> Result<Duration, String> {
    duration(text).and_then(|given| {
        if given.is_zero() { Err("must be more than zero".into()) } else { Ok(given) }
    })
}

pub(super) fn positive(text: &str) -> Result<usize, String> {
    let number = text.parse().ok().filter(|number| (1..=1_000_000).contains(number));
    number.ok_or_else(|| "must be a number from 1 to 1000000".into())
}

pub(super) fn bytes(text: &str) -> Result<usize, String> {
    let (digits, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let unit = ["", "Ki", "Mi", "Gi"].iter().position(|known| *known == unit.trim_end_matches('B'));
    let size = digits
        .parse::<u32>()
        .ok()
        .zip(unit)
        .and_then(|(number, unit)| number.checked_mul(1 << (10 * unit)));
    size.filter(|size| *size > 0)
        .map(|size| size as usize)
        .ok_or_else(|| "must be a size under 4Gi, such as 16Mi".into())
}
