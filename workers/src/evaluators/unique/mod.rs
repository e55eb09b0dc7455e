//! The `unique` body: which keys an object holds, and which a write would take.

mod reservation;

use std::{collections::BTreeMap, sync::Arc};

use usher_cel::json::Json;
use usher_proto::{policy::PolicySpec, unique::SharedWithin};

use self::reservation::Planned;
use super::{Body, CompileOptions};
use crate::{
    admission::Finding,
    kubernetes::{
        field::{FieldError, FieldPath},
        resources::NamedResource,
    },
    ledger::{Terms, keys::KeySpace},
    matching::Counted,
    objects::{
        Objects,
        index::{Content, IndexError, IndexSpec, Source},
    },
    policy::{
        Policy,
        evaluator::{Commit, Describe, Evaluator, Output, Reserve, Stop},
        input::Input,
        keys::Keys,
    },
    runtime::{Context, TransientError, fingerprint},
};

pub(crate) const BODY: Body = Body {
    name: "unique",
    is_given: |spec| spec.unique.is_some(),
    accepts: &["allowExistingViolations"],
    complete: None,
    compile,
};

/// Keys that no two objects may hold.
pub struct Unique {
    /// A hash of which objects hold which keys.
    hash: String,
    counted: Arc<Counted>,
    keys: Arc<Keys>,
    shared_within: SharedWithin,
    /// Each counted resource, with the index of the keys that its objects hold.
    indexes: Vec<(NamedResource, Arc<IndexSpec>)>,
}

fn compile(spec: &PolicySpec, _: &CompileOptions, policy: &mut Policy) -> Result<(), FieldError> {
    let Some(body) = &spec.unique else { return Ok(()) };
    let mut unique = Unique {
        hash: fingerprint(&(&spec.match_constraints, &spec.match_resources, &body.keys)),
        counted: Counted::compile(spec)?.into(),
        keys: Keys::compile(&body.keys, &FieldPath::spec().field("unique").field("keys"))?.into(),
        shared_within: body.shared_within.unwrap_or_default(),
        indexes: Vec::new(),
    };
    let resources = unique.counted.resources().into_iter();
    unique.indexes = resources.map(|it| (it.clone(), unique.index_spec(it).into())).collect();
    // An update can take a key as well as a create, whatever the policy's own rules say.
    policy.matcher.widen_to_writes();
    policy.follows_subresources = true;
    policy.needs.held_keys.extend(unique.indexes.iter().map(|(_, spec)| spec.clone()));
    policy.validate = Some(Evaluator::Commit(Arc::new(unique)));
    Ok(())
}

/// What stands for a key in indexes and ledgers: a key may be long, or come from a Secret.
fn hash_of(key: &str) -> String {
    fingerprint(&key)
}

impl Unique {
    /// The evaluator of a policy, if it has this body.
    pub fn of(policy: &Policy) -> Option<&Self> {
        policy.evaluator_of_type()
    }

    pub fn resources(&self) -> impl Iterator<Item = &NamedResource> {
        self.indexes.iter().map(|(resource, _)| resource)
    }

    pub fn key_space(&self, objects: &Objects) -> Result<KeySpace, IndexError> {
        let index = |(resource, spec): &(NamedResource, Arc<IndexSpec>)| {
            Ok((resource.name(), objects.index(spec)?.clone()))
        };
        Ok(KeySpace {
            indexes: self.indexes.iter().map(index).collect::<Result<_, _>>()?,
            shared_within: self.shared_within,
            namespaces: self.counted.namespaces().clone(),
            objects: objects.clone(),
        })
    }

    fn index_spec(&self, resource: NamedResource) -> IndexSpec {
        let counted = self.counted.clone();
        let keys = self.keys.clone();
        let plural = resource.plural.clone();
        let keys_of = move |object: Json<'_>| match counted.includes(&plural, object) {
            true => Ok(keys.of_stored(object)?.iter().map(|key| hash_of(key)).collect()),
            false => Ok(Vec::new()),
        };
        IndexSpec {
            filter: None,
            id: fingerprint(&(&self.hash, resource.name())),
            source: Source::Resource(resource),
            content: Content::Nothing,
            hides_data: false,
            keys_of: Some(Box::new(keys_of)),
        }
    }
}

impl Describe for Unique {
    fn summarize<'a>(&self, finding: &'a Finding) -> Option<&'a str> {
        matches!(finding, Finding::RetryAfter { .. })
            .then_some("a write in flight has reserved a key")
    }
}

impl Commit for Unique {
    /// Only the keys that are new to the object are tested, so that a duplicate which is already
    /// stored can still be updated.
    fn plan(
        self: Arc<Self>,
        input: &Input<'_>,
        context: &Context<'_>,
        output: &mut Output,
    ) -> Result<Option<Box<dyn Reserve>>, Stop> {
        let keys_of = |object: Json<'_>| match self.counted.selects(object) {
            true => self.keys.of(object, context),
            false => Ok(Ok(Vec::new())),
        };
        let finding = match (keys_of(input.request.object)?, keys_of(input.request.old_object)?) {
            (Ok(keys), held) => {
                let held = held.unwrap_or_default();
                let new = keys.into_iter().filter(|key| held.binary_search(key).is_err());
                let new = BTreeMap::from_iter(new.map(|key| (hash_of(&key), key)));
                return Ok((!new.is_empty()).then(|| Box::new(Planned::new(self, new)) as _));
            }
            (Err(error), Err(_)) => Finding::IgnoredError(error.to_string()),
            (Err(error), Ok(_)) => Finding::Error(error.to_string()),
        };
        output.findings.push(finding);
        Ok(None)
    }

    fn terms(&self, _: &str, objects: &Objects) -> Result<Terms, TransientError> {
        Ok(Terms::Keys(self.key_space(objects)?.into()))
    }

    fn judges_stored(&self) -> bool {
        true
    }
}
