//! Logs go to standard error. Users' text is always logged as a string field, which both formats
//! quote and escape.

use std::io::{IsTerminal, stderr};

use anyhow::Result;
use clap::ValueEnum;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::{
    Layer, filter::Targets, fmt, layer::SubscriberExt, util::SubscriberInitExt,
};

#[derive(Clone, Copy, Debug, ValueEnum)]
pub(crate) enum Format {
    Text,
    Json,
}

pub(crate) fn start(format: Format, level: LevelFilter) -> Result<()> {
    let lines = fmt::layer().with_writer(stderr).with_target(false);
    let coloured = stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    let lines = match format {
        Format::Text => lines.with_ansi(coloured).boxed(),
        Format::Json => lines.json().flatten_event(true).boxed(),
    };
    // These libraries quote the objects and headers that they handle.
    let silenced =
        ["kube", "h2", "hyper", "tower", "tonic"].map(|target| (target, LevelFilter::OFF));
    let filter = Targets::new().with_default(level).with_targets(silenced);
    tracing_subscriber::registry().with(lines).with(filter).try_init()?;
    // A panic's own message may quote the object that was being judged.
    std::panic::set_hook(Box::new(|panic| {
        tracing::error!(at = panic.location().map(ToString::to_string), "panicked");
    }));
    Ok(())
}
