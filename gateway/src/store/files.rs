//! Keeps the policy store equal to the policy files, or to their last good version.

use std::{collections::HashMap, path::PathBuf, sync::Arc, time::SystemTime};

use anyhow::{Result, bail, ensure};
use usher_workers::{
    evaluators::CompileOptions,
    formats::{
        Bundle,
        document::{FileError, SourceFile, manifests},
    },
    kubernetes::names::NAME_LABEL,
    lint::Linter,
    objects::Objects,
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
        let notes = String::from_iter(
            notes(&bundle, &Objects::default(), compile_options, false)
                .map(|note| format!("\n  {note}")),
        );
        match files {
            [] => bail!("--policies names no .yaml or .json file"),
            [only] => bail!("{} holds no policy to enforce{notes}", only.name),
            _ => bail!("none of the files of --policies holds a policy to enforce{notes}"),
        }
    }
    Ok(bundle)
}

/// What has loaded, but may not do what its author expects.
pub(crate) fn notes(
    bundle: &Bundle,
    objects: &Objects,
    options: &CompileOptions,
    has_cluster: bool,
) -> impl Iterator<Item = FileError> + use<> {
    let linter = Linter::new(objects);
    let handlers = Vec::from_iter(options.handlers.keys().map(String::as_str));
    let warnings = bundle.lint(&linter, (!has_cluster).then_some(&handlers), SystemTime::now());
    bundle.notes.clone().into_iter().chain(warnings.into_iter().map(|warning| warning.at))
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
    let policies = bundle.source.policies.len();
    // Linting compiles every expression again, so it comes second.
    policy_store.set_files(bundle.source.clone());
    let objects = Objects::new(bundle.source.caches.clone());
    for note in notes(&bundle, &objects, &policy_store.compile_options, policy_store.has_cluster) {
        tracing::warn!(note = note.to_string(), "check this policy file");
    }
    let mut all = bundle.source.policies.iter();
    if let Some(policy) = all.find(|policy| !policy_store.has_cluster && policy.reads_namespace()) {
        tracing::warn!(
            policy = policy.name,
            "without a cluster, a namespace that no file describes has only {NAME_LABEL}"
        );
    }
    let mut all = bundle.source.policies.iter();
    if let Some(policy) = all.find(|it| !policy_store.has_cluster && it.indexes().next().is_some())
    {
        tracing::warn!(
            policy = policy.name,
            "without a cluster, lookups find only the objects in these files, and no unique key can be reserved"
        );
    }
    tracing::info!(policies, "loaded the policy files");
}
