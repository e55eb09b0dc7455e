//! Keeps a CustomResourceDefinition for each of Gatekeeper's templates.

use std::{
    collections::{BTreeMap, HashMap},
    convert::Infallible,
    time::Duration,
};

use serde_json::{Value, json};
use tokio::{sync::watch, time::Instant};
use usher_workers::formats::gatekeeper::{CONSTRAINTS_GROUP, Kind, definitions::CONSTRAINT_LABEL};

use crate::{
    api::{
        Api, ApiResult, Target, WATCH_LAG,
        reflector::{Key, View, observe},
        text,
    },
    cluster::tools::{Listings, Stored, target_of},
    controllers::Leader,
};

/// Says which version of its template a definition is for, and that Usher has written it.
const FINGERPRINT: &str = "usher.dev/fingerprint";
const RETRY: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Definitions {
    /// The stored definitions, by name.
    stored: BTreeMap<Key, Value>,
    /// The last write for each version of a template, by its fingerprint.
    attempts: HashMap<String, Attempt>,
}

struct Attempt {
    next: Instant,
    failure: Option<String>,
}

/// Keeps the metadata of the constraints' definitions, and whether each is served.
pub(super) async fn follow(api: &Api, view: &watch::Sender<View<Value>>) -> Infallible {
    let project = |mut definition: Value| {
        let mut conditions = definition["status"]["conditions"].as_array().into_iter().flatten();
        let is_established =
            conditions.any(|it| it["type"] == "Established" && it["status"] == "True");
        Some(json!({"metadata": definition["metadata"].take(), "established": is_established}))
    };
    observe(api, &Target::definitions().labelled(CONSTRAINT_LABEL), project, view).await
}

fn key_of(template: &Stored) -> Key {
    (String::new(), format!("{}.{CONSTRAINTS_GROUP}", text(&template.object, "/metadata/name")))
}

impl Definitions {
    pub(super) async fn reconcile(
        &mut self,
        leader: &Leader,
        objects: &Listings,
        stored: BTreeMap<Key, Value>,
    ) {
        self.stored = stored;
        let mut earlier = std::mem::take(&mut self.attempts);
        let mut abandoned = self.stored.clone();
        for template in objects.all().filter(|it| it.group() == Kind::TEMPLATE.group) {
            let seen = abandoned.remove(&key_of(template));
            let Some((read, _)) = template.accepted.as_ref().filter(|_| !self.is_current(template))
            else {
                continue;
            };
            let attempt = match earlier
                .remove(read.fingerprint())
                .filter(|it| Instant::now() < it.next)
            {
                Some(recent) => recent,
                None => {
                    let failure = write(leader, template, seen.as_ref()).await.err();
                    Attempt {
                        next: Instant::now() + if failure.is_some() { RETRY } else { WATCH_LAG },
                        failure: failure.filter(|it| !it.is_conflict() || seen.is_none()).map(
                            |error| {
                                format!("cannot write the definition of {}: {error}", template.name)
                            },
                        ),
                    }
                }
            };
            self.attempts.insert(read.fingerprint().to_owned(), attempt);
        }
        for definition in abandoned.values() {
            _ = delete_if_abandoned(leader, definition).await;
        }
    }

    fn is_current(&self, template: &Stored) -> bool {
        let both = self.stored.get(&key_of(template)).zip(template.accepted.as_ref());
        both.is_some_and(|(definition, (read, _))| {
            let metadata = &definition["metadata"];
            metadata["annotations"][FINGERPRINT] == read.fingerprint()
                && metadata["ownerReferences"][0]["uid"] == template.object["metadata"]["uid"]
        })
    }

    /// Whether constraints can be written for the template's version in force.
    pub(super) fn is_created(&self, template: &Stored) -> bool {
        let definition = self.stored.get(&key_of(template));
        self.is_current(template) && definition.is_some_and(|it| it["established"] == true)
    }

    pub(super) fn failure_of(&self, template: &Stored) -> Option<&str> {
        self.attempts.get(template.accepted.as_ref()?.0.fingerprint())?.failure.as_deref()
    }

    pub(super) fn failures(&self) -> impl Iterator<Item = String> {
        let mut all = Vec::from_iter(self.attempts.values().filter_map(|it| it.failure.clone()));
        all.sort();
        all.into_iter()
    }
}

/// The template owns its definition, as under Gatekeeper: deleting it deletes its constraints.
async fn write(leader: &Leader, template: &Stored, seen: Option<&Value>) -> ApiResult<()> {
    let Some((read, _)) = &template.accepted else { return Ok(()) };
    let Some(mut definition) = read.of_gatekeeper().and_then(|it| it.definition()) else {
        return Ok(());
    };
    let metadata = &template.object["metadata"];
    definition["metadata"]["annotations"] = json!({FINGERPRINT: read.fingerprint()});
    definition["metadata"]["ownerReferences"] = json!([{
        "apiVersion": Kind::TEMPLATE.api_version(), "kind": Kind::TEMPLATE.name,
        "name": metadata["name"], "uid": metadata["uid"], "controller": true,
    }]);
    leader.term.write(&Target::definitions(), seen, definition).await.map(drop)
}

/// Does at once what the garbage collector would. Since that deletes constraints, it takes a
/// consistent list that lacks the owner, and a definition that Usher has written.
async fn delete_if_abandoned(leader: &Leader, definition: &Value) -> ApiResult<()> {
    let metadata = &definition["metadata"];
    let owner = text(metadata, "/ownerReferences/0/name");
    let is_ours = !metadata["annotations"][FINGERPRINT].is_null();
    if is_ours && !owner.is_empty() && metadata["deletionTimestamp"].is_null() {
        let owners = leader.replica.api.list(&target_of(&Kind::TEMPLATE).named(owner)).await?;
        if owners.is_empty() {
            leader.term.delete(&Target::definitions(), definition).await?;
        }
    }
    Ok(())
}
