//! Which files a path stands for.

use std::{
    collections::HashSet,
    fs::{self, File},
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use usher_workers::formats::document::SourceFile;

const EXTENSIONS: [&str; 5] = ["yaml", "yml", "json", "jsonl", "ndjson"];
/// The limit on one file, far beyond any manifest. A device or a log file given by mistake must not
/// fill memory.
const MAX_FILE_BYTES: u64 = 256 << 20;

/// Whether the files and folders whose names start with a dot count.
#[derive(Clone, Copy)]
pub(crate) enum Hidden {
    Skipped,
    /// All but Git's own folder, and the dangling links that editors use as locks.
    Included,
}

/// The files under `paths`, each once. `-` is standard input.
pub(crate) fn read(paths: &[PathBuf]) -> Result<Vec<SourceFile>> {
    list(paths, Hidden::Skipped)?.iter().map(|path| read_one(path)).collect()
}

pub(crate) fn read_one(path: &Path) -> Result<SourceFile> {
    let name = path.display().to_string();
    // Growing would hold two copies at once. Room that is never written takes no memory.
    let size = fs::metadata(path).ok().filter(|it| it.is_file() && name != "-").map(|it| it.len());
    let mut bytes =
        Vec::with_capacity(size.unwrap_or(MAX_FILE_BYTES).min(MAX_FILE_BYTES) as usize + 1);
    let source: Box<dyn Read> = match name.as_str() {
        "-" => Box::new(std::io::stdin()),
        _ => Box::new(File::open(path).with_context(|| format!("cannot read {name}"))?),
    };
    source
        .take(MAX_FILE_BYTES + 1)
        .read_to_end(&mut bytes)
        .with_context(|| format!("cannot read {name}"))?;
    ensure!(
        bytes.len() as u64 <= MAX_FILE_BYTES,
        "{name} is larger than {} MiB",
        MAX_FILE_BYTES >> 20
    );
    Ok(SourceFile { name, bytes })
}

pub(crate) fn list(paths: &[PathBuf], hidden: Hidden) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    let mut seen = HashSet::new();
    for path in paths {
        visit(path, hidden, &mut files, &mut seen)?;
    }
    Ok(files)
}

fn visit(
    path: &Path,
    hidden: Hidden,
    files: &mut Vec<PathBuf>,
    seen: &mut HashSet<PathBuf>,
) -> Result<()> {
    if !seen.insert(path.canonicalize().unwrap_or_else(|_| path.to_owned())) {
        return Ok(());
    }
    if path == Path::new("-") || !path.is_dir() {
        files.push(path.to_owned());
        return Ok(());
    }
    let entries =
        fs::read_dir(path).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut entries: Vec<PathBuf> =
        entries.with_context(|| format!("cannot list {}", path.display()))?;
    entries.sort();
    for entry in entries {
        // Hidden names cover editors' scratch files and a mounted ConfigMap's `..data`.
        let is_skipped = entry.file_name().is_some_and(|name| match hidden {
            Hidden::Skipped => name.as_encoded_bytes().starts_with(b"."),
            Hidden::Included => name == ".git" || (!entry.is_dir() && !entry.exists()),
        });
        let wanted = entry
            .extension()
            .is_some_and(|e| EXTENSIONS.iter().any(|known| e.eq_ignore_ascii_case(known)));
        if !is_skipped && (wanted || entry.is_dir()) {
            visit(&entry, hidden, files, seen)?;
        }
    }
    Ok(())
}
