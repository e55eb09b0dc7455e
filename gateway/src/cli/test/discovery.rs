//! Finds the tests among other files.

use std::path::PathBuf;

use anyhow::Result;
use usher_workers::formats::{
    document::{Dialect, Reader},
    test::PolicyTest,
    usher::TEST_KIND,
};

use crate::disk::{self, Hidden};

/// A test, and where it is.
pub(super) struct Found {
    pub(super) path: PathBuf,
    pub(super) line: usize,
    pub(super) test: PolicyTest,
}

pub(super) fn find(paths: &[PathBuf]) -> Result<Vec<Found>> {
    let mut found = Vec::new();
    let mut reader = Reader::new(Dialect::Usher);
    for path in disk::list(paths, Hidden::Included)? {
        let file = disk::read_one(&path)?;
        let manifests = match reader.all(&file) {
            // A folder may hold other files that are no YAML, such as a chart's templates.
            Err(_) if !paths.contains(&path) && !mentions_a_test(&file.bytes) => continue,
            manifests => manifests?,
        };
        for manifest in manifests {
            let line = manifest.line();
            let test = PolicyTest::read(&file.name, manifest)?;
            found.extend(test.map(|test| Found { path: path.clone(), line, test }));
        }
    }
    Ok(found)
}

/// Whether the kind's name is in the file, in UTF-8 or in UTF-16.
fn mentions_a_test(bytes: &[u8]) -> bool {
    let letters = Vec::from_iter(bytes.iter().copied().filter(|byte| *byte != 0));
    letters.windows(TEST_KIND.len()).any(|word| word == TEST_KIND.as_bytes())
}
