//! ExpansionTemplates: the objects that a workload stands for.

use std::sync::Arc;

use serde_json::{Value, json};
use usher_cel::json::{Document, Json};
use usher_proto::{matching::Operation, policy::Action};

use super::{Mutator, mutator::MutatorError, namespace_of, subject::bare_document};
use crate::{
    matching::kinds::{ApplyTo, Gvk, Matchable, Source},
    policy::{evaluator::Stop, input::Input},
    runtime::Context,
};

/// The most objects that one request may stand for. Expansions may apply to each other's objects.
const MAX_GENERATED: usize = 32;
/// The work of generating an object, for each byte of the review, in the units of [`Context::charge`].
const WORK_PER_BYTE: usize = 2;

/// One ExpansionTemplate.
pub(crate) struct Expansion {
    pub(crate) name: String,
    pub(crate) apply_to: Vec<ApplyTo>,
    /// The path of the template in the parent.
    pub(crate) source: Vec<String>,
    pub(crate) api_version: String,
    pub(crate) kind: String,
    /// The action that takes the place of the constraints' own.
    pub(crate) action: Option<Action>,
}

/// All the expansions, and the mutators that their objects pass through, in order.
#[derive(Default)]
pub(crate) struct Expander {
    pub(crate) expansions: Vec<Arc<Expansion>>,
    pub(crate) mutators: Vec<Arc<Mutator>>,
}

/// An object that an expansion has made.
pub(super) struct Generated {
    pub(super) expansion: Arc<Expansion>,
    pub(super) object: Arc<Document>,
    pub(super) request: Document,
}

/// The generated objects, or why there are none.
pub(super) type Expanded = Result<Vec<Generated>, String>;

impl Expansion {
    pub(crate) fn generated(&self) -> Gvk<'_> {
        Gvk::new(&self.api_version, &self.kind)
    }

    pub(crate) fn applies_to(&self, gvk: Gvk<'_>) -> bool {
        self.apply_to.iter().any(|it| it.includes(gvk))
    }

    fn generate(&self, parent: Json<'_>, namespace: &str) -> Result<Document, String> {
        let template = self.source.iter().try_fold(parent, |map, field| map.get(field));
        let mut object = template
            .filter(|it| it.is_object())
            .map(Json::to_value)
            .ok_or_else(|| format!("{} finds no map at {}", self.name, self.source.join(".")))?;
        if !object["metadata"].is_object() {
            object["metadata"] = json!({});
        }
        let text = |path: &[&str]| parent.at(path).as_str().unwrap_or_default();
        let parent_name = text(&["metadata", "name"]);
        let metadata = &mut object["metadata"];
        metadata["name"] = format!("{parent_name}-{}", self.kind).to_lowercase().into();
        if !namespace.is_empty() {
            metadata["namespace"] = namespace.into();
        }
        let owner = json!({
            "apiVersion": text(&["apiVersion"]), "kind": text(&["kind"]), "name": parent_name, "uid": "",
        });
        match &mut metadata["ownerReferences"] {
            Value::Array(owners) => owners.push(owner),
            absent => *absent = json!([owner]),
        }
        object["apiVersion"] = self.api_version.as_str().into();
        object["kind"] = self.kind.as_str().into();
        Document::from_value(&object).map_err(|error| error.to_string())
    }
}

impl Expander {
    /// The objects that a request's stands for. They are made once, for all constraints.
    pub(super) fn expand(
        self: &Arc<Self>,
        input: &Input<'_>,
        context: &Context<'_>,
    ) -> Result<Arc<Expanded>, Stop> {
        input.memo.get_or_try(self, || {
            let namespace = namespace_of(input, true)?;
            let parent =
                Matchable::original(&input.request, namespace.as_deref().map(Document::root));
            let mut all = Vec::new();
            match self.add_children(&parent, input.review.bytes(), context, &mut all) {
                Ok(()) => Ok(Ok(all)),
                Err(MutatorError::Failed(cause)) => Ok(Err(cause)),
                Err(MutatorError::Interrupted) => Err(Stop::Interrupted),
            }
        })
    }

    fn add_children(
        &self,
        parent: &Matchable<'_>,
        bytes: usize,
        context: &Context<'_>,
        all: &mut Vec<Generated>,
    ) -> Result<(), MutatorError> {
        for expansion in self.expansions.iter().filter(|it| it.applies_to(parent.gvk)) {
            if all.len() == MAX_GENERATED {
                return Err(format!("it stands for more than {MAX_GENERATED} objects").into());
            }
            context.charge(bytes.saturating_mul(WORK_PER_BYTE))?;
            let object = expansion.generate(parent.object, parent.namespace)?;
            let child =
                Matchable { gvk: expansion.generated(), source: Source::Generated, ..*parent };
            let object = self.mutate(Arc::new(object), &child, context)?;
            let request = bare_document(object.root()).ok_or("it nests too deeply".to_owned())?;
            all.push(Generated { expansion: expansion.clone(), object: object.clone(), request });
            self.add_children(&Matchable { object: object.root(), ..child }, bytes, context, all)?;
        }
        Ok(())
    }

    /// Runs the mutators until a whole pass leaves the object as it was.
    fn mutate(
        &self,
        mut object: Arc<Document>,
        about: &Matchable<'_>,
        context: &Context<'_>,
    ) -> Result<Arc<Document>, MutatorError> {
        for _ in 0..=self.mutators.len() {
            let before = object.clone();
            for mutator in &self.mutators {
                let matchable = Matchable { object: object.root(), ..*about };
                if mutator.mismatch(&matchable, Operation::Create)?.is_none()
                    && let Some(revision) = mutator.revise(&object, about.namespace, context)?
                {
                    object = revision.written;
                }
            }
            if Arc::ptr_eq(&before, &object) || before.root() == object.root() {
                return Ok(object);
            }
        }
        Err("the mutators do not settle on it".to_owned().into())
    }
}
