//! `usher check FILE...`: what policies would make of manifests and reviews.

use anyhow::Result;
use serde_json::Value;
use usher_workers::{
    admission::synthetic::{Request, User},
    engine::{EngineConfig, PolicySource},
    formats::document::FileError,
    kubernetes::resources::{ResourceType, split_api_version},
    objects::Objects,
};

use super::{
    Args,
    input::{Input, is_review},
    report::Report,
};
use crate::{
    cli::{output::note, stored::Cluster},
    offline::{Outcome, Settings, Simulator, Write},
};

pub(super) async fn check(
    args: &Args,
    cluster: Option<&Cluster>,
    config: &EngineConfig,
    mut source: PolicySource,
    report: &mut Report,
) -> Result<()> {
    let input = Input::read(&args.files, &Objects::new(source.caches.clone()))?;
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
    };
    let simulator = Simulator::new(config.load(source), settings);
    let objects = simulator.engine().host().objects();
    for ((api_version, kind), (file, line)) in &input.types {
        if objects.resource(api_version, kind).is_none() {
            let plural = ResourceType::guess(api_version, kind).plural;
            let cause = format!(
                "no file defines the kind {kind:?}; taking it for the namespaced resource {plural:?}"
            );
            note(FileError::new(file, *line, cause));
        }
    }
    let user = User { name: args.user.clone(), groups: args.groups.clone() };
    for item in input.into_items()? {
        let mut item = item?;
        let evaluated = evaluate(&simulator, item.value.take(), &args.namespace, &user).await;
        let outcome = evaluated.map_err(|error| item.error(error))?;
        report.add(Outcome {
            file: item.file,
            line: item.line,
            template: item.template,
            ..outcome
        })?;
    }
    Ok(())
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
    simulator.write(Write { request, object, old_object: Value::Null }).await
}
