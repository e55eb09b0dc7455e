//! The webhook that refuses a broken template, constraint or mutator at `kubectl apply`.

use std::{sync::Arc, time::Duration};

use http::Method;
use serde_json::Value;
use tokio::time::timeout;
use usher_proto::review::AdmissionResponse;
use usher_workers::{
    admission::Review,
    formats::gatekeeper::{Kind, Object, Settings, Strictness, assemble},
    lint::{IGNORE_ANNOTATION, Linter, unless_ignored},
};

use super::{
    BlockingLimit,
    answer::fit_warnings,
    own::{admit, refuse},
    rejection::Rejection,
};
use crate::{
    api::{Api, Target},
    cluster::{Replica, gatekeeper::keeps_kind},
};

pub(crate) const GATEKEEPER_KINDS: &str = "gatekeeper-kinds";
/// The time allowed for the API server to try a template's definition.
const DRY_RUN_TIME: Duration = Duration::from_secs(2);

/// An object that has been read.
struct Checked {
    warnings: Vec<String>,
    /// The definition of a template's constraints.
    definition: Option<Value>,
}

pub(super) async fn check(
    review: &Review,
    replica: &Arc<Replica>,
    compiler: &BlockingLimit,
) -> Result<AdmissionResponse, Rejection> {
    let request = review.attributes();
    // A broken object can still be labelled, and lose its finalizers.
    if !request.old_object.is_null()
        && request.object.at(&["spec"]) == request.old_object.at(&["spec"])
    {
        return Ok(admit(Vec::new()));
    }
    let written = review.clone();
    let context = replica.clone();
    let Checked { warnings, definition } =
        match compiler.run(move || compile(&written, &context)).await? {
            Ok(checked) => checked,
            Err(error) => return Ok(refuse(&error)),
        };
    if let Some(definition) = definition
        && let Ok(Some(cause)) = timeout(DRY_RUN_TIME, why_invalid(&replica.api, &definition)).await
    {
        return Ok(refuse(&format!("its schema is not valid: {cause}")));
    }
    Ok(admit(fit_warnings(warnings.into_iter())))
}

/// Reads the object, and assembles it with the others that it depends on.
fn compile(review: &Review, replica: &Replica) -> Result<Checked, String> {
    let request = review.attributes();
    let object = request.object.to_value();
    let written = Object::read(&object, Strictness::Strict).map_err(|error| error.to_string())?;
    let listings = replica.gatekeeper.listings.borrow().clone();
    let is_same = |stored: &Value| stored["metadata"]["uid"] == object["metadata"]["uid"];
    let known = listings.all().find(|stored| is_same(&stored.object));
    keeps_kind(&request.old_object.to_value(), &object["spec"], known.map(Arc::as_ref))?;
    let others =
        listings.all().filter(|stored| stored.name != written.name && !stored.is_constraint());
    let others = others.filter_map(|stored| Some(stored.accepted.as_ref()?.0.as_ref()));
    let objects = Vec::from_iter([&written].into_iter().chain(others));
    // The API server has checked the parameters, perhaps against a template that is newer than ours.
    let options = &replica.policy_store.compile_options;
    let settings = Settings { options, is_shadow: false, strictness: Strictness::Lenient };
    let assembled = assemble(&objects, settings).into_iter().next().unwrap_or_default();

    let mut found = assembled.warnings;
    if let Some((policy, engine)) = assembled.policies.first().zip(replica.policy_store.engine()) {
        found.extend(Linter::new(engine.host().objects()).policy(policy));
    }
    let ignored = request.object.at(&["metadata", "annotations", IGNORE_ANNOTATION]).as_str();
    let found = unless_ignored(found, ignored.unwrap_or_default());
    let mut warnings = Vec::from_iter(found.iter().map(|warning| warning.about(request.name)));
    warnings.extend(
        assembled
            .error
            .filter(|_| assembled.is_in_conflict)
            .map(|it| format!("{}: {it}", request.name)),
    );
    let namespace = &replica.gatekeeper.namespace;
    if request.resource.group == Kind::CONFIG.group && request.namespace != namespace {
        warnings.push(format!("this Config is ignored, since it is not in {namespace}"));
    }
    Ok(Checked { warnings, definition: written.definition() })
}

/// Only the API server knows all the rules for a schema. It checks them before it finds that the
/// definition exists.
async fn why_invalid(api: &Api, definition: &Value) -> Option<String> {
    let path = format!("{}?dryRun=All", Target::definitions().path());
    let error = api.send(Method::POST, &path, Some(definition)).await.err()?;
    [400, 422].contains(&error.code).then_some(error.message)
}
