//! Finds the tests among other files.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use serde_json::Value;
use usher_workers::formats::{
    document::{Dialect, Reader},
    gatekeeper::suite::{self, Suite},
    kyverno,
    test::PolicyTest,
    usher::TEST_KIND,
};

use crate::disk::{self, Hidden};

/// A PolicyTest, and where it is.
pub(super) struct Found {
    pub(super) path: PathBuf,
    pub(super) line: usize,
    pub(super) test: PolicyTest,
}

/// A test of any format.
pub(super) enum Test {
    Own(Found),
    /// One of gator's suites, with its file.
    Gator(PathBuf, Suite),
    /// One of Kyverno's tests, with its file.
    Kyverno(PathBuf, Box<kyverno::test::Test>),
}

pub(super) fn find(paths: &[PathBuf]) -> Result<Vec<Test>> {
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
            if suite::is_meant_as_suite(manifest.text("/apiVersion"), manifest.text("/kind")) {
                found.push(Test::Gator(path.clone(), Suite::read(&file.name, manifest)?));
                continue;
            }
            let is_named_so = path.file_stem().is_some_and(|stem| stem == "kyverno-test");
            if is_named_so
                || kyverno::test::is_meant_as_test(
                    manifest.text("/apiVersion"),
                    manifest.text("/kind"),
                )
            {
                let test = kyverno::test::Test::read(&file.name, manifest)?;
                found.push(Test::Kyverno(path.clone(), test.into()));
                continue;
            }
            let line = manifest.line();
            let test = PolicyTest::read(&file.name, manifest)?;
            found.extend(test.map(|test| Test::Own(Found { path: path.clone(), line, test })));
        }
    }
    Ok(found)
}

/// Whether the name of a test's kind or group is in the file, in UTF-8 or in UTF-16.
fn mentions_a_test(bytes: &[u8]) -> bool {
    let letters = Vec::from_iter(bytes.iter().copied().filter(|byte| *byte != 0));
    let mentions = |name: &&str| letters.windows(name.len()).any(|word| word == name.as_bytes());
    [TEST_KIND, suite::SUITE_GROUP, kyverno::test::TEST_GROUP].iter().any(mentions)
}

/// A path that is relative to a test's file. It never stands for standard input.
pub(super) fn beside(test: &Path, path: &str) -> PathBuf {
    let folder = test.parent().filter(|folder| !folder.as_os_str().is_empty());
    folder.unwrap_or(Path::new(".")).join(path)
}

/// The one object in a file.
pub(super) fn only_object(path: &Path) -> Result<Value> {
    let file = disk::read_one(path)?;
    let mut manifests = Reader::new(Dialect::Kubectl).all(&file)?;
    match manifests.pop() {
        Some(only) if manifests.is_empty() => Ok(only.value),
        Some(_) => {
            bail!("{} holds several objects; give each a file and a case of its own", file.name)
        }
        None => bail!("{} holds no object", file.name),
    }
}
