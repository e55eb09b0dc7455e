//! `usher crds`.

use std::process::ExitCode;

use anyhow::Result;
use clap::builder::FalseyValueParser;
use usher_proto::crd;
use usher_workers::formats::gatekeeper::{Kind, definitions};

use super::output::print;

#[derive(clap::Args)]
pub(super) struct Args {
    /// Print those of Gatekeeper's kinds instead, for a cluster that has lost them or never had them
    #[arg(long, env = "USHER_OF_GATEKEEPER", value_parser = FalseyValueParser::new())]
    of_gatekeeper: bool,
}

pub(super) fn run(args: &Args) -> Result<ExitCode> {
    let all = match args.of_gatekeeper {
        true => Vec::from(Kind::ALL.map(definitions::of_kind)),
        false => Vec::from(crd::KINDS.map(|kind| kind.definition())),
    };
    for definition in all {
        print(&format!("---\n{}", serde_saphyr::to_string(&definition)?))?;
    }
    Ok(ExitCode::SUCCESS)
}
