//! What has had to be assumed about a cluster, where that could change a verdict.

use std::{collections::BTreeSet, fmt, sync::Arc};

use serde::{Serialize, Serializer};
use usher_workers::{
    admission::Mismatch,
    engine::{Admission, Decision, Engine},
    kubernetes::{mutation::Misfit, names::NAME_LABEL, resources::Endpoint},
    matching::listed,
    objects::index::IndexSpec,
};

/// How many names one note lists.
const MAX_NAMES: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Guess {
    /// A policy looks at a Namespace that nothing describes.
    Namespace {
        name: String,
        policy: String,
    },
    /// The input describes a Namespace twice, in different ways.
    LastNamespace {
        name: String,
    },
    /// A policy allows having no parameters, and no file holds any.
    NoParams {
        policy: String,
    },
    /// No file holds any of the objects that a policy looks up.
    NoObjects {
        policy: String,
        objects: String,
    },
    /// A policy's `keys` fail on some object, which is then not found by key.
    NoKeys {
        policy: String,
        cause: String,
    },
    /// Nothing has the schema of a kind whose group a policy matches.
    NoSchema {
        api_version: String,
        kind: String,
    },
    /// A policy refuses a Pod only with the volume of its ServiceAccount's token.
    NoToken {
        policy: String,
    },
    Misfit(Misfit),
}

impl fmt::Display for Guess {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Namespace { name, policy } => {
                write!(f, "{policy} looks at the Namespace {name}, which no file describes")
            }
            Self::LastNamespace { name } => {
                write!(
                    f,
                    "the Namespace {name} is described otherwise before, and the last one counts"
                )
            }
            Self::NoParams { policy } => write!(f, "{policy} has no parameters in the files"),
            Self::NoObjects { policy, objects } => {
                write!(f, "{policy} finds no {objects} in the files")
            }
            Self::NoKeys { policy, cause } => write!(f, "in {policy}, {cause}"),
            Self::NoSchema { api_version, kind } => {
                write!(f, "{kind} in {api_version} has no known schema, and so no defaults")
            }
            Self::NoToken { policy } => {
                write!(f, "{policy} admits it only if its ServiceAccount mounts no token")
            }
            Self::Misfit(misfit) => misfit.fmt(f),
        }
    }
}

impl Serialize for Guess {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

pub(super) fn about_kind(engine: &Engine, endpoint: &Endpoint) -> Option<Guess> {
    let api_version = endpoint.resource.api_version();
    let kind = &endpoint.resource.kind;
    if engine.host().objects().schema(&api_version, kind).is_some() {
        return None;
    }
    let mut rules = engine.set().policies().iter().flat_map(|it| &it.matcher.constraints.include);
    let may_match = rules.any(|rule| listed(&rule.api_groups, &endpoint.resource.group));
    may_match.then(|| Guess::NoSchema { api_version, kind: kind.clone() })
}

/// The guesses behind one phase's decision.
pub(super) async fn about_policies(
    engine: &Engine,
    admission: &Admission,
    decision: &Decision,
    has_cluster: bool,
) -> Vec<Guess> {
    let request = admission.review.attributes();
    let is_undescribed =
        request.is_namespaced() && engine.host().objects().namespace(request.namespace).is_none();
    let mut guesses = Vec::new();
    for (position, policy) in engine.set().policies().iter().enumerate() {
        let mismatch = decision.mismatch(position);
        let is_empty = |spec: &&Arc<IndexSpec>| {
            engine.host().objects().index(spec).is_ok_and(|it| it.is_empty())
        };
        if let Some(spec) =
            policy.lookups().find(is_empty).filter(|_| !has_cluster && mismatch.is_none())
            && admission.mismatch(policy).await.is_none()
        {
            guesses.push(Guess::NoObjects {
                policy: policy.name.clone(),
                objects: spec.source.to_string(),
            });
        }
        if let Some(cause) = policy.unindexed_objects(engine.host().objects())
            && policy.lookups().next().is_some()
            && mismatch.is_none()
            && admission.mismatch(policy).await.is_none()
        {
            guesses.push(Guess::NoKeys { policy: policy.name.clone(), cause });
        }
        if mismatch == Some(Mismatch::NoParams) && !has_cluster {
            guesses.push(Guess::NoParams { policy: policy.name.clone() });
        } else if is_undescribed
            && mismatch.is_none()
            && policy.reads_namespace()
            && !policy.matcher.rules_out_by_name(request.namespace)
            && matches!(admission.mismatch(policy).await, None | Some(Mismatch::NamespaceSelector))
        {
            let name = request.namespace.to_owned();
            guesses.push(Guess::Namespace { name, policy: policy.name.clone() });
        }
    }
    guesses
}

/// Gathers the guesses of a run into one note for each cause.
#[derive(Default)]
pub(crate) struct GuessNotes {
    namespaces: BTreeSet<String>,
    namespace_policies: BTreeSet<String>,
    without_params: BTreeSet<String>,
    without_objects: BTreeSet<String>,
    without_keys: BTreeSet<String>,
    without_schema: BTreeSet<String>,
    without_token: BTreeSet<String>,
}

impl GuessNotes {
    pub(crate) fn add(&mut self, guesses: &[Guess]) {
        let remember = |names: &mut BTreeSet<String>, name: String| {
            names.extend((names.len() <= MAX_NAMES).then_some(name));
        };
        for guess in guesses.iter().cloned() {
            match guess {
                Guess::Namespace { name, policy } => {
                    remember(&mut self.namespaces, name);
                    remember(&mut self.namespace_policies, policy);
                }
                Guess::NoParams { policy } => remember(&mut self.without_params, policy),
                Guess::NoObjects { objects, .. } => remember(&mut self.without_objects, objects),
                Guess::NoKeys { .. } => remember(&mut self.without_keys, guess.to_string()),
                Guess::NoSchema { api_version, kind } => {
                    remember(&mut self.without_schema, format!("{kind} in {api_version}"));
                }
                Guess::NoToken { policy } => remember(&mut self.without_token, policy),
                // Each is shown with its object.
                Guess::LastNamespace { .. } | Guess::Misfit(_) => {}
            }
        }
    }

    pub(crate) fn notes(&self) -> impl Iterator<Item = String> {
        let namespaces = list(&self.namespaces).zip(list(&self.namespace_policies));
        [
            namespaces.map(|(names, policies)| format!(
                "a namespace that no file describes has only {NAME_LABEL}, so add the Namespace {names} to evaluate {policies} as a cluster would"
            )),
            list(&self.without_params).map(|names| format!("no file holds parameters for {names}, which checked nothing")),
            list(&self.without_objects).map(|objects| format!(
                "lookups found no {objects}; add those that the cluster has, or use --cluster"
            )),
            list(&self.without_schema).map(|kinds| format!(
                "no defaults were filled in for {kinds}; check the apiVersion, add the CustomResourceDefinition, or use --cluster"
            )),
            list(&self.without_token).map(|names| format!(
                "the verdict of {names} depends on whether a ServiceAccount's token is mounted; set automountServiceAccountToken in the Pod"
            )),
        ]
        .into_iter()
        .flatten()
        .chain(self.without_keys.iter().cloned())
    }
}

fn list(names: &BTreeSet<String>) -> Option<String> {
    let shown = Vec::from_iter(names.iter().take(MAX_NAMES).map(String::as_str)).join(", ");
    let more = if names.len() > MAX_NAMES { " and others" } else { "" };
    (!names.is_empty()).then(|| format!("{shown}{more}"))
}
