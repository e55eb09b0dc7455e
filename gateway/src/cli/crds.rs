//! `usher crds`.

use std::process::ExitCode;

use anyhow::Result;
use usher_proto::crd;

use super::output::print;

pub(super) fn run() -> Result<ExitCode> {
    for kind in crd::KINDS {
        print(&format!("---\n{}", serde_saphyr::to_string(&kind.definition())?))?;
    }
    Ok(ExitCode::SUCCESS)
}
