//! Where upstream's samples are kept: outside the repository.

use std::io::Write;
use std::path::{Path, PathBuf};

pub(crate) fn corpus(name: &str, test: &str) -> Option<PathBuf> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/corpora").join(name);
    if path.is_dir() {
        return Some(path);
    }
    // Not eprintln!, which the test harness would swallow.
    let _ = writeln!(std::io::stderr(), "SKIPPED {test}: ../shared/corpora/{name} is absent");
    None
}
