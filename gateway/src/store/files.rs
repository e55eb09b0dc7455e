//! Keeps the policy store equal to the policy files, or to their last good version.

use std::{collections::HashMap, path::PathBuf, sync::Arc};

use anyhow::{Result, bail, ensure};
use usher_workers::{
    evaluators::CompileOptions,
    formats::{
        Bundle,
        document::{SourceFile, manifests},
    },
};

use super::PolicyStore;
use crate::{disk::Watch, telemetry::Metrics};

pub(crate) fn follow(
    paths: Vec<PathBuf>,
    policy_store: Arc<PolicyStore>,
    metrics: Arc<Metrics>,
) -> Result<()> {
    let (watch, mut good) = Watch::open(paths)?;
    publish(&policy_store, load(&good, &policy_store.compile_options, policy_store.has_cluster)?);
    watch.follow(move |files| {
        let reloaded = files.and_then(|files| {
            refuse_emptied(&good, &files)?;
            publish(
                &policy_store,
                load(&files, &policy_store.compile_options, policy_store.has_cluster)?,
            );
            good = files;
            Ok(())
        });
        metrics
            .policy_reloads
            .with_label_values(&[if reloaded.is_ok() { "ok" } else { "error" }])
            .inc();
        if let Err(error) = reloaded {
            tracing::error!(error = format!("{error:#}"), "keeping the last good policies");
        }
    })
}

/// Files without any policy are taken for a mistake, since they would admit everything.
pub(crate) fn load(
    files: &[SourceFile],
    compile_options: &CompileOptions,
    has_cluster: bool,
) -> Result<Bundle> {
    let bundle = Bundle::load(files, compile_options, has_cluster)?;
    if bundle.source.policies.is_empty() && !has_cluster && compile_options.handlers.is_empty() {
        let notes = bundle.notes.iter().map(|note| format!("\n  {note}")).collect::<String>();
        match files {
            [] => bail!("--policies names no .yaml or .json file"),
            [only] => bail!("{} holds no policy to enforce{notes}", only.name),
            _ => bail!("none of the files of --policies holds a policy to enforce{notes}"),
        }
    }
    Ok(bundle)
}

/// A save that was cut off, by a full disk say, leaves a file that is blank or only a comment.
fn refuse_emptied(before: &[SourceFile], after: &[SourceFile]) -> Result<()> {
    let is_empty = |file: &SourceFile| manifests(file).is_ok_and(|found| found.is_empty());
    let before: HashMap<&str, &SourceFile> =
        before.iter().map(|old| (old.name.as_str(), old)).collect();
    for file in after {
        let changed_from = before.get(file.name.as_str()).filter(|old| old.bytes != file.bytes);
        let emptied = changed_from.is_some_and(|old| is_empty(file) && !is_empty(old));
        ensure!(!emptied, "{} has become empty; delete it to drop its policies", file.name);
    }
    Ok(())
}

fn publish(policy_store: &PolicyStore, bundle: Bundle) {
    for note in &bundle.notes {
        tracing::warn!(note = note.to_string(), "check this policy file");
    }
    let policies = bundle.source.policies.len();
    policy_store.set_files(bundle.source);
    tracing::info!(policies, "loaded the policy files");
}
