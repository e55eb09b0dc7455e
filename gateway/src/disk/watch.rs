//! Notices changes by polling. Unlike inotify, that sees through swapped symlinks and network
//! file systems alike.

use std::{os::unix::fs::MetadataExt, path::PathBuf, thread, time::Duration};

use anyhow::{Context, Result};
use usher_workers::formats::document::SourceFile;

use super::listing::{self, Hidden};

/// Files are read once they have looked the same twice, so that a save in progress is let finish.
const INTERVAL: Duration = Duration::from_millis(250);
/// How many files are polled in one interval. More are looked at less often, so that polling stays
/// near 1% of a core.
const FILES_PER_INTERVAL: usize = 200;
const MAX_INTERVALS: usize = 20;

/// Each file's path and, if it exists, its inode, size and time of change.
type Stamp = Vec<(PathBuf, Option<(u64, u64, i64, i64)>)>;

pub(crate) struct Watch {
    paths: Vec<PathBuf>,
    loaded: Stamp,
}

impl Watch {
    /// The files as they are now. What changes from here on is passed to `follow`.
    pub(crate) fn open(paths: Vec<PathBuf>) -> Result<(Self, Vec<SourceFile>)> {
        let loaded = stamp(&paths);
        let files = listing::read(&paths)?;
        Ok((Self { paths, loaded }, files))
    }

    pub(crate) fn follow(
        mut self,
        mut changed: impl FnMut(Result<Vec<SourceFile>>) + Send + 'static,
    ) -> Result<()> {
        let poll = move || {
            let mut before = self.loaded.clone();
            let mut unreadable = None;
            loop {
                let files = if before == self.loaded { before.len() } else { 0 };
                thread::sleep(
                    INTERVAL * (files / FILES_PER_INTERVAL).clamp(1, MAX_INTERVALS) as u32,
                );
                let now = stamp(&self.paths);
                if now == before && (now != self.loaded || unreadable.is_some()) {
                    let files = listing::read(&self.paths);
                    // A read may fail for a moment, for want of descriptors say. It is told once.
                    let failure = files.as_ref().err().map(|error| format!("{error:#}"));
                    if stamp(&self.paths) == now && (now != self.loaded || failure != unreadable) {
                        unreadable = failure;
                        self.loaded.clone_from(&now);
                        changed(files);
                    }
                }
                before = now;
            }
        };
        thread::Builder::new().name("files".into()).spawn(poll).context("cannot start a thread")?;
        Ok(())
    }
}

fn stamp(paths: &[PathBuf]) -> Stamp {
    let stamped =
        listing::list(paths, Hidden::Skipped).unwrap_or_default().into_iter().map(|path| {
            // A pipe can be read only once, so it never counts as changed.
            let file = path.metadata().ok().filter(|file| file.is_file());
            (path, file.map(|file| (file.ino(), file.size(), file.ctime(), file.ctime_nsec())))
        });
    stamped.collect()
}
