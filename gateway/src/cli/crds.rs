//! `usher crds`.

use std::process::ExitCode;

use anyhow::Result;
use clap::builder::FalseyValueParser;
use usher_proto::crd;
use usher_workers::formats::{gatekeeper, kyverno};

use super::output::print;

#[derive(clap::Args)]
pub(super) struct Args {
    /// Print those of Gatekeeper's kinds instead, for a cluster that has lost them or never had them
    #[arg(long, env = "USHER_OF_GATEKEEPER", value_parser = FalseyValueParser::new())]
    of_gatekeeper: bool,
    /// Likewise, those of Kyverno's CEL policies
    #[arg(long, env = "USHER_OF_KYVERNO", value_parser = FalseyValueParser::new())]
    of_kyverno: bool,
}

pub(super) fn run(args: &Args) -> Result<ExitCode> {
    let mut all = Vec::new();
    if args.of_gatekeeper {
        all.extend(gatekeeper::Kind::ALL.map(gatekeeper::definitions::of_kind));
    }
    if args.of_kyverno {
        all.extend(kyverno::Kind::supported().map(kyverno::definitions::of_kind));
    }
    if all.is_empty() {
        all.extend(crd::KINDS.map(|kind| kind.definition()));
    }
    for definition in all {
        print(&format!("---\n{}", serde_saphyr::to_string(&definition)?))?;
    }
    Ok(ExitCode::SUCCESS)
}
