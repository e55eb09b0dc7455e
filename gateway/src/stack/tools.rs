//! The webhooks that refuse one of another tool's objects at `kubectl apply`, if it is broken.

use std::{sync::Arc, time::Duration};

use http::Method;
use serde_json::Value;
use tokio::time::timeout;
use usher_proto::review::AdmissionResponse;
use usher_workers::{
    admission::Review,
    formats::{Settings, Strictness},
    lint::{IGNORE_ANNOTATION, Linter, unless_ignored},
};

use super::{
    BlockingLimit,
    answer::fit_warnings,
    own::{admit, refuse},
    rejection::Rejection,
};
use crate::{
    api::{Api, Target, text},
    cluster::{
        Replica,
        tools::{Object, Reader, Stored, Tool, keeps_kind},
    },
};

/// The time allowed for the API server to try a template's definition.
const DRY_RUN_TIME: Duration = Duration::from_secs(2);

/// An object that may be stored.
#[derive(Default)]
struct Checked {
    warnings: Vec<String>,
    /// The definition of a template's constraints.
    definition: Option<Value>,
}

/// The id of the webhook for a tool's kinds.
pub(crate) fn webhook_of(tool: Tool) -> &'static str {
    ["gatekeeper-kinds", "kyverno-kinds"][tool as usize]
}

/// The tool whose kinds the webhook with this id is for.
pub(crate) fn checked_by(webhook: &str) -> Option<Tool> {
    Tool::ALL.into_iter().find(|tool| webhook_of(*tool) == webhook)
}

pub(super) async fn check(
    review: &Review,
    tool: Tool,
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
        match compiler.run(move || compile(&written, tool, &context)).await? {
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

/// Reads the object, and assembles it after the others that it depends on.
fn compile(review: &Review, tool: Tool, replica: &Replica) -> Result<Checked, String> {
    let request = review.attributes();
    let follower = replica.tool(tool);
    let object = request.object.to_value();
    let written = match follower.reader.read(&object, Strictness::Strict) {
        // Kyverno may still be running it.
        Err(error) if error.is_unsupported => {
            let warnings = vec![format!("Usher will not enforce {}: {error}", request.name)];
            return Ok(Checked { warnings, definition: None });
        }
        read => read.map_err(|error| error.to_string())?,
    };
    let listings = follower.listings.borrow().clone();
    let name = tool.name_of(&object);
    let is_same =
        |stored: &&Arc<Stored>| stored.object["metadata"]["uid"] == object["metadata"]["uid"];
    let known = listings.all().find(is_same).map(Arc::as_ref);
    keeps_kind(&request.old_object.to_value(), &object["spec"], known)?;
    let is_related = |other: &&Arc<Stored>| match tool {
        Tool::Gatekeeper => !other.is_constraint(),
        // An exception names policies anywhere. A policy that is new must find room in its namespace.
        Tool::Kyverno => {
            object["kind"] == "PolicyException"
                || (known.is_none()
                    && !request.namespace.is_empty()
                    && text(&other.object, "/metadata/namespace") == request.namespace)
        }
    };
    let others = listings.all().filter(|other| other.name != name).filter(is_related);
    let others = others.filter_map(|stored| Some(stored.accepted.as_ref()?.0.as_ref()));
    let objects = Vec::from_iter(others.chain([&written]));
    // The API server has checked the parameters, perhaps against a template that is newer than ours.
    let options = &replica.policy_store.compile_options;
    let settings = Settings { options, is_shadow: false, strictness: Strictness::Lenient };
    let assembled = Object::assemble(&objects, settings).pop().unwrap_or_default();
    if let Some(error) = assembled.error.as_ref().filter(|_| tool == Tool::Kyverno) {
        return Err(error.to_string());
    }

    let mut found = assembled.warnings;
    if let Some((policy, engine)) = assembled.policies.first().zip(replica.policy_store.engine()) {
        found.extend(Linter::new(engine.host().objects()).policy(policy));
    }
    let ignored = request.object.at(&["metadata", "annotations", IGNORE_ANNOTATION]).as_str();
    let found = unless_ignored(found, ignored.unwrap_or_default());
    let mut warnings = Vec::from_iter(found.iter().map(|warning| warning.about(request.name)));
    let conflict = assembled.error.filter(|_| assembled.is_in_conflict);
    warnings.extend(conflict.map(|error| format!("{}: {error}", request.name)));
    if let Reader::Gatekeeper(namespace) = &follower.reader
        && request.resource.name == "configs"
        && request.namespace != namespace
    {
        warnings.push(format!("this Config is ignored, since it is not in {namespace}"));
    }
    Ok(Checked { warnings, definition: written.of_gatekeeper().and_then(|it| it.definition()) })
}

/// Only the API server knows all the rules for a schema. It checks them before it finds that the
/// definition exists.
async fn why_invalid(api: &Api, definition: &Value) -> Option<String> {
    let path = format!("{}?dryRun=All", Target::definitions().path());
    let error = api.send(Method::POST, &path, Some(definition)).await.err()?;
    [400, 422].contains(&error.code).then_some(error.message)
}
