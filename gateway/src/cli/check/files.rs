//! `usher check FILE...`: what policies would make of manifests and reviews.

use std::time::SystemTime;

use anyhow::Result;
use serde_json::Value;
use usher_proto::{GROUP, crd};
use usher_workers::{
    admission::synthetic::{Request, User},
    engine::{EngineConfig, PolicySource},
    formats::{document::FileError, usher::read_exception},
    kubernetes::{
        field::{closest, did_you_mean},
        resources::{ResourceType, Resources, split_api_version},
    },
    lint::Linter,
    objects::Objects,
};

use super::{
    Args,
    input::{Input, Item, is_review},
    report::Report,
};
use crate::{
    cli::{output::note, stored::Cluster},
    offline::{Guess, Outcome, Settings, Simulator, Write},
};

pub(super) async fn check(
    args: &Args,
    cluster: Option<&Cluster>,
    config: &EngineConfig,
    mut source: PolicySource,
    report: &mut Report,
) -> Result<()> {
    let mut input = Input::read(&args.files, &Objects::new(source.caches.clone()))?;
    // The input comes before the cluster: it may hold a Namespace's next version.
    let from_files = source.caches.iter().take_while(|cache| cache.from_files).count();
    source.caches.insert(from_files, input.objects.clone());
    if let Some(cluster) = cluster {
        let groups = input.types.keys().map(|(api_version, _)| split_api_version(api_version).0);
        // A workload's Pod is in the core group.
        cluster.read_schemas(&source.policies, groups.chain([""])).await;
    }
    add_exceptions(std::mem::take(&mut input.exceptions), &args.namespace, &mut source);
    let settings = Settings {
        fills_defaults: !args.no_defaults,
        explains: args.explain,
        has_cluster: cluster.is_some(),
        stores_writes: true,
    };
    let simulator = Simulator::new(config.load(source), settings);
    let served = simulator.engine().host().objects().resources();
    for ((api_version, kind), (file, line)) in &input.types {
        if let Some(cause) = why_unknown(api_version, kind, &served) {
            note(FileError::new(file, *line, cause));
        }
    }
    let user = User { name: args.user.clone(), groups: args.groups.clone() };
    if !simulator.lookups.is_empty() {
        for item in input.items()? {
            let item = item?;
            add_to_lookups(&simulator, &item.value, &args.namespace, &user)
                .map_err(|error| item.error(error))?;
        }
    }
    for item in input.items()? {
        let mut item = item?;
        let evaluated = evaluate(&simulator, item.value.take(), &args.namespace, &user).await;
        let mut outcome = evaluated.map_err(|error| item.error(error))?;
        if item.contradicts {
            let guess = Guess::LastNamespace { name: outcome.name.clone() };
            outcome.warnings.push(guess.to_string());
            outcome.guesses.push(guess);
        }
        report.add(Outcome {
            file: item.file,
            line: item.line,
            template: item.template,
            ..outcome
        })?;
    }
    Ok(())
}

/// Puts the input's namespaced exceptions in force, if `kubectl apply` would take them. A cluster-scoped
/// one is only linted: whoever writes manifests must not be able to pass a check by adding it.
fn add_exceptions(items: Vec<Item>, namespace: &str, source: &mut PolicySource) {
    let now = SystemTime::now();
    for mut item in items {
        let is_namespaced = item.value["kind"] == crd::NAMESPACED_EXCEPTION.name;
        if is_namespaced && let Some(metadata) = item.value["metadata"].as_object_mut() {
            metadata.remove("creationTimestamp");
            metadata.entry("namespace").or_insert_with(|| namespace.into());
        }
        let exception = match read_exception(&item.value, now) {
            Ok(exception) => exception,
            Err(error) => {
                note(item.error(error));
                continue;
            }
        };
        let linter = Linter::new(&Objects::new(source.caches.clone()));
        let warnings = linter.exception(&exception, &source.policies, None, now);
        warnings.iter().for_each(|warning| note(item.error(warning.about(&exception.name))));
        if is_namespaced && !warnings.iter().any(|it| it.lint.refuses_namespaced_exception()) {
            source.exceptions.retain(|stored| stored.name != exception.name);
            source.exceptions.push(exception.into());
        }
    }
}

/// The note for a kind, or a version of one, that is not known to be served.
fn why_unknown(api_version: &str, kind: &str, served: &Resources) -> Option<String> {
    let guessed = ResourceType::guess(api_version, kind);
    // It belongs among a team's manifests, and the guess is right.
    if guessed.group == GROUP && kind == crd::NAMESPACED_EXCEPTION.name {
        return None;
    }
    let all = served.endpoints.iter().map(|endpoint| &endpoint.resource);
    let in_group = Vec::from_iter(all.filter(|it| it.group == guessed.group));
    let of_kind = Vec::from_iter(in_group.iter().filter(|it| it.kind == kind));
    if of_kind.iter().any(|it| it.version == guessed.version) {
        return None;
    } else if let Some(other) = of_kind.first() {
        let meant = other.api_version();
        return Some(format!("{kind} is not served in {api_version}; did you mean {meant:?}?"));
    }
    let kinds = Vec::from_iter(in_group.iter().map(|it| it.kind.as_str()));
    Some(format!(
        "no file defines the kind {kind:?}; taking it for the namespaced resource {:?}{}",
        guessed.plural,
        did_you_mean(closest(kind, &kinds))
    ))
}

/// Lets lookups find an object of the input, whether it comes before or after those that need it.
fn add_to_lookups(
    simulator: &Simulator,
    object: &Value,
    namespace: &str,
    user: &User,
) -> Result<()> {
    let resource = simulator.resource_of(object);
    if is_review(object) || !simulator.lookups.are_for(&resource) {
        return Ok(());
    }
    simulator.add_to_lookups(object, &Request::creating(object, &resource, namespace, user)?)
}

async fn evaluate(
    simulator: &Simulator,
    object: Value,
    namespace: &str,
    user: &User,
) -> Result<Outcome> {
    if is_review(&object) {
        return simulator.review(object).await;
    }
    let request = Request::creating(&object, &simulator.resource_of(&object), namespace, user)?;
    simulator.write(&Write { request, object, old_object: Value::Null, given_answers: None }).await
}
