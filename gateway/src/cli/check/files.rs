//! `usher check FILE...`: what policies would make of manifests and reviews.

use anyhow::Result;
use serde_json::Value;
use usher_workers::{
    admission::synthetic::{Request, User},
    engine::{EngineConfig, PolicySource},
    formats::document::FileError,
    kubernetes::{
        field::{closest, did_you_mean},
        resources::{ResourceType, Resources, split_api_version},
    },
    objects::Objects,
};

use super::{
    Args,
    input::{Input, is_review},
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

/// The note for a kind, or a version of one, that is not known to be served.
fn why_unknown(api_version: &str, kind: &str, served: &Resources) -> Option<String> {
    let guessed = ResourceType::guess(api_version, kind);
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
