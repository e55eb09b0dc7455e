//! Flags and value formats that subcommands share.

use std::time::Duration;

use anyhow::{Result, anyhow};
use clap::{ValueEnum, builder::FalseyValueParser};
use serde::de::DeserializeOwned;
use usher_proto::{duration::GoDuration, matching::Operation, policy::FailurePolicy};
use usher_workers::{evaluators::GatekeeperOptions, matching::Exemptions};

use super::connection::dns_label;
use crate::cluster::gatekeeper::Mode;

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
