//! The request that a case describes.

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use usher_proto::matching::Operation;
use usher_workers::{
    admission::synthetic::{Request, User},
    formats::test::Case,
    kubernetes::resources::{Endpoint, ResourceType},
};

use crate::offline::{Simulator, Write};

const USER: &str = "usher-test";

/// `object` and `old_object` are the case's, read from their files. For a subresource they are the
/// object that has it, such as the Pod for `exec`.
pub(super) fn write(
    case: &Case,
    object: Option<Value>,
    old_object: Option<Value>,
    simulator: &Simulator,
) -> Result<Write> {
    for given in object.iter().chain(&old_object) {
        let has_type = given["apiVersion"].is_string() && given["kind"].is_string();
        ensure!(has_type, "an object needs an apiVersion and a kind");
    }
    let subject = object.as_ref().or(old_object.as_ref()).context("needs an object")?;
    let endpoint = endpoint(case, subject, simulator)?;
    let operation = operation(case, &endpoint, object.is_some(), old_object.is_some())?;
    let is_own_kind =
        subject["kind"] == endpoint.object_kind && endpoint.object_kind != endpoint.resource.kind;
    let user = User {
        name: case.user.username.clone().unwrap_or_else(|| USER.into()),
        groups: case.user.groups.clone().unwrap_or_else(|| vec!["system:authenticated".into()]),
    };
    // The options of a CONNECT have no name. The case's oldObject may say which object they are for.
    let unnamed = json!({"metadata": {"name": USER}});
    let named = [Some(subject), old_object.as_ref()]
        .into_iter()
        .flatten()
        .find(|it| it.get("metadata").is_some());
    let named = named.unwrap_or(if is_own_kind { &unnamed } else { subject });
    let request = Request::creating(named, &endpoint.resource, "default", &user)?;
    ensure!(
        case.options.is_empty() || operation == Operation::Connect,
        "only a CONNECT has options"
    );

    let as_sent =
        |given: Option<Value>| given.map_or(Value::Null, |it| in_review(it, &endpoint, case));
    let (object, old_object) = match operation {
        Operation::Create => {
            ensure!(old_object.is_none(), "a CREATE has no oldObject");
            (as_sent(object), Value::Null)
        }
        Operation::Update => {
            let both =
                object.zip(old_object).context("an UPDATE needs an object and an oldObject")?;
            ensure!(
                both.0["kind"] == both.1["kind"],
                "object and oldObject are of different kinds"
            );
            (as_sent(Some(both.0)), as_sent(Some(both.1)))
        }
        Operation::Delete => {
            ensure!(object.is_none() || old_object.is_none(), "a DELETE has only an oldObject");
            (Value::Null, as_sent(old_object.or(object)))
        }
        Operation::Connect => (as_sent(object.or(old_object)), Value::Null),
        Operation::Any => bail!("operation must be CREATE, UPDATE, DELETE or CONNECT"),
    };
    let given_answers = case.authorizer.clone().map(Into::into);
    Ok(Write {
        request: Request { operation, endpoint, ..request },
        object,
        old_object,
        given_answers,
    })
}

fn endpoint(case: &Case, subject: &Value, simulator: &Simulator) -> Result<Endpoint> {
    let served = simulator.engine().host().objects().resources().endpoints;
    let resource = simulator.resource_of(subject);
    let is_of = |endpoint: &&Endpoint, resource: &ResourceType| {
        (&endpoint.resource.group, &endpoint.resource.kind) == (&resource.group, &resource.kind)
    };
    let of_resource = Vec::from_iter(served.iter().filter(|it| is_of(it, &resource)));
    if let Some(endpoint) = of_resource.iter().find(|it| it.subresource == case.sub_resource) {
        let mut endpoint = Endpoint { resource: resource.clone(), ..(*endpoint).clone() };
        if endpoint.object_kind == resource.kind {
            endpoint.object_api_version = resource.api_version();
        }
        return Ok(endpoint);
    } else if !of_resource.is_empty() {
        let others = Vec::from_iter(
            of_resource.iter().map(|it| it.subresource.as_str()).filter(|it| !it.is_empty()),
        );
        bail!("{} has no subresource {:?}; it has {others:?}", resource.plural, case.sub_resource);
    }
    let takes_it = |it: &&Endpoint| {
        subject["kind"] == it.object_kind
            && subject["apiVersion"] == it.object_api_version
            && ["", it.subresource.as_str()].contains(&case.sub_resource.as_str())
    };
    match Vec::from_iter(served.iter().filter(takes_it))[..] {
        [only] => Ok(only.clone()),
        [first, ..] => {
            bail!("give the object that is written to, with subResource: {}", first.subresource)
        }
        [] if resource.group.contains('.') => Ok(Endpoint::new(&resource, &case.sub_resource, &[])),
        [] => bail!("Kubernetes has no kind {:?} in {:?}", resource.kind, resource.api_version()),
    }
}

/// The case's operation. Without one, it is what its objects and its subresource call for.
fn operation(
    case: &Case,
    endpoint: &Endpoint,
    has_object: bool,
    has_old_object: bool,
) -> Result<Operation> {
    let possible = &endpoint.operations;
    let operation = case.operation.unwrap_or(match (&possible[..], has_object, has_old_object) {
        ([only], ..) => *only,
        (_, true, true) => Operation::Update,
        (_, false, _) => Operation::Delete,
        (_, true, false) => Operation::Create,
    });
    let names = Vec::from_iter(possible.iter().map(|it| it.as_str())).join(", ");
    ensure!(
        possible.is_empty() || possible.contains(&operation),
        "{} has no operation {}; it has {names}",
        endpoint.name(),
        operation.as_str()
    );
    Ok(operation)
}

/// What a review holds for an object. Some subresources have a kind of their own.
fn in_review(object: Value, endpoint: &Endpoint, case: &Case) -> Value {
    let metadata =
        json!({"name": object["metadata"]["name"], "namespace": object["metadata"]["namespace"]});
    let mut sent = match endpoint.object_kind.as_str() {
        kind if object["kind"] == kind => object,
        "Scale" => {
            let replicas = object["spec"].get("replicas").cloned().unwrap_or(1.into());
            json!({"metadata": metadata, "spec": {"replicas": replicas}})
        }
        _ if endpoint.operations == [Operation::Connect] => json!({}),
        _ => json!({"metadata": metadata}),
    };
    if let Some(fields) = sent.as_object_mut() {
        fields.extend(case.options.clone());
        fields.insert("apiVersion".into(), endpoint.object_api_version.as_str().into());
        fields.insert("kind".into(), endpoint.object_kind.as_str().into());
        if endpoint.operations == [Operation::Connect] {
            fields.remove("metadata");
        }
    }
    sent
}
