//! Logs go to standard error. Users' text is always logged as a string field, which both formats
//! quote and escape.

use std::{
    io::{IsTerminal, Write, stderr},
    sync::{OnceLock, mpsc},
    time::Duration,
};

use anyhow::Result;
use clap::ValueEnum;
use tracing::level_filters::LevelFilter;
use tracing_appender::non_blocking::{NonBlocking, NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::{
    Layer, filter::Targets, fmt, layer::SubscriberExt, util::SubscriberInitExt,
};

/// Lines wait here for a thread of their own. If nobody reads them, the newest are dropped.
static QUEUE: OnceLock<NonBlocking> = OnceLock::new();
/// How many lines may wait to be written. Users' text in a line is clipped, so these take a few MiB
/// at most.
const MAX_QUEUED_LINES: usize = 4096;
const FLUSH_TIME: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, ValueEnum)]
pub(crate) enum Format {
    Text,
    Json,
}

pub(crate) fn start(format: Format, level: LevelFilter) -> Result<Logs> {
    let builder = NonBlockingBuilder::default().buffered_lines_limit(MAX_QUEUED_LINES);
    let (queue, guard) = builder.thread_name("logs").finish(stderr());
    let queue = QUEUE.get_or_init(|| queue).clone();
    let lines = fmt::layer().with_writer(queue).with_target(false);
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
    // A panic's own message may quote the object that was being evaluated.
    std::panic::set_hook(Box::new(|panic| {
        tracing::error!(at = panic.location().map(ToString::to_string), "panicked");
    }));
    Ok(Logs(Some(guard)))
}

/// Prints text for people, in order with the log's lines.
pub(crate) fn print(text: &str) {
    _ = QUEUE.get().map(|queue| queue.clone().write_all(text.as_bytes()));
}

pub(crate) fn dropped_lines() -> u64 {
    QUEUE.get().map_or(0, |queue| queue.error_counter().dropped_lines() as u64)
}

/// Writes the last lines when it is dropped.
pub(crate) struct Logs(Option<WorkerGuard>);

impl Drop for Logs {
    /// The guard complains on standard output when it cannot flush, and that may be stuck too.
    fn drop(&mut self) {
        let guard = self.0.take();
        let (running, ended) = mpsc::channel::<()>();
        _ = std::thread::Builder::new().spawn(move || drop((guard, running)));
        _ = ended.recv_timeout(FLUSH_TIME);
    }
}
