//! The policies in a set of files, with the objects that they look up.

use std::{collections::BTreeMap, fmt, sync::Arc};

use serde::de::DeserializeOwned;
use serde_json::Value;
use usher_proto::{
    native::{BindingSpec, MutatingPolicySpec, ValidatingPolicySpec},
    policy::PolicySpec,
};

use super::{
    document::{FileError, Manifest, SourceFile, manifests},
    kinds::Kind,
    objects,
};
use crate::{
    evaluators::CompileOptions,
    kubernetes::field::{FieldError, FieldPath, Step, read_spec, suggest},
    objects::ObjectCache,
    policy::{Exception, Policy},
};

#[derive(Debug, Default)]
pub struct Bundle {
    pub policies: Vec<Arc<Policy>>,
    pub exceptions: Vec<Arc<Exception>>,
    pub objects: Arc<ObjectCache>,
    /// What loaded, but may not do what its author expects.
    pub notes: Vec<FileError>,
}

/// A manifest and the name of its file.
pub(super) struct Located<'a> {
    file: &'a str,
    pub(super) manifest: Manifest,
}

impl Located<'_> {
    pub(super) fn name(&self) -> &str {
        self.manifest.text("/metadata/name")
    }

    pub(super) fn say(&self, cause: impl fmt::Display) -> FileError {
        self.say_at(self.manifest.line(), cause)
    }

    fn say_at(&self, line: usize, cause: impl fmt::Display) -> FileError {
        let kind = self.manifest.text("/kind").escape_debug();
        FileError::new(self.file, line, format!("{kind} {:?}: {cause}", self.name()))
    }

    pub(super) fn field_error(&self, error: FieldError) -> FileError {
        self.say_at(self.manifest.line_of(&error.path), error)
    }

    fn spec<T: DeserializeOwned>(&self) -> Result<T, FileError> {
        const FIELDS: [&str; 5] = ["apiVersion", "kind", "metadata", "spec", "status"];
        if let Some((line, key)) = self.manifest.duplicates.first() {
            return Err(
                self.say_at(*line, format!("{key:?} is given twice, which would drop the first"))
            );
        }
        let mut keys = self.manifest.value.as_object().into_iter().flat_map(|fields| fields.keys());
        if let Some(key) = keys.find(|key| !FIELDS.contains(&key.as_str())) {
            let cause = format!("unknown field {key:?}; {}", suggest(key, &FIELDS));
            return Err(self.field_error(FieldPath::default().field(key).error(cause)));
        }
        read_spec(self.manifest.value.get("spec").unwrap_or(&Value::Null))
            .map_err(|e| self.field_error(e))
    }
}

impl Bundle {
    /// All or nothing: any fault in any file is an error. `has_cluster` says that Namespaces and
    /// parameters can also come from a cluster.
    pub fn load(
        files: &[SourceFile],
        compile_options: &CompileOptions,
        has_cluster: bool,
    ) -> Result<Self, FileError> {
        let mut by_kind: BTreeMap<Kind, Vec<Located<'_>>> = BTreeMap::new();
        for file in files {
            for manifest in manifests(file)? {
                let kind = Kind::of(&manifest)
                    .map_err(|cause| FileError::new(&file.name, manifest.line(), cause))?;
                by_kind.entry(kind).or_default().push(Located { file: &file.name, manifest });
            }
        }
        let of = |kind: Kind| by_kind.get(&kind).map_or(&[][..], Vec::as_slice);
        for kind in by_kind.keys().filter(|kind| **kind != Kind::Other) {
            check_names(of(*kind))?;
        }

        let mut loaded = Loaded { compile_options, policies: Vec::new(), notes: Vec::new() };
        for source in of(Kind::Policy) {
            let policy = Policy::compile(source.name(), source.spec()?, compile_options)
                .map_err(|e| source.field_error(e))?;
            loaded.policies.push((source, Arc::new(policy)));
        }
        loaded.bind::<ValidatingPolicySpec>(
            of(Kind::Validating),
            of(Kind::ValidatingBinding),
            true,
        )?;
        loaded.bind::<MutatingPolicySpec>(of(Kind::Mutating), of(Kind::MutatingBinding), false)?;

        let Loaded { policies, mut notes, .. } = loaded;
        let empty = files.iter().filter(|file| file.bytes.is_empty());
        notes.extend(empty.map(|file| FileError::new(&file.name, 1, "the file is empty")));
        let objects = objects::gather(of(Kind::Other), &policies, has_cluster, &mut notes)?;
        notes.extend(
            policies
                .iter()
                .flat_map(|(source, policy)| policy.warnings().into_iter().map(|c| source.say(c))),
        );
        let mut exceptions = Vec::new();
        for source in of(Kind::Exception) {
            let exception = Exception::compile(source.name(), source.spec()?)
                .map_err(|e| source.field_error(e))?;
            let is_known = |name: &&String| {
                has_cluster
                    || compile_options.handlers.contains_key(*name)
                    || policies.iter().any(|(_, policy)| policy.name == **name)
            };
            notes.extend(
                exception
                    .policy_names
                    .iter()
                    .filter(|name| !is_known(name))
                    .map(|name| source.say(format!("no file holds the policy {name:?}"))),
            );
            exceptions.push(Arc::new(exception));
        }
        notes.dedup();
        let policies = policies.into_iter().map(|(_, policy)| policy).collect();
        Ok(Self { policies, exceptions, objects: Arc::new(objects), notes })
    }
}

struct Loaded<'a> {
    compile_options: &'a CompileOptions,
    policies: Vec<(&'a Located<'a>, Arc<Policy>)>,
    notes: Vec<FileError>,
}

impl<'a> Loaded<'a> {
    /// Makes one policy for each binding of one of Kubernetes' own policy kinds.
    fn bind<Spec: DeserializeOwned + Into<PolicySpec>>(
        &mut self,
        policies: &'a [Located<'a>],
        bindings: &'a [Located<'a>],
        takes_actions: bool,
    ) -> Result<(), FileError> {
        let by_name: BTreeMap<&str, &Located<'_>> =
            policies.iter().map(|p| (p.name(), p)).collect();
        let mut unbound = by_name.clone();
        for binding in bindings {
            let spec: BindingSpec = binding.spec()?;
            let at = |field: &str| FieldPath::spec().field(field);
            if spec.validation_actions.is_some() != takes_actions {
                let cause =
                    if takes_actions { "is missing" } else { "is not a field of this kind" };
                return Err(binding.field_error(at("validationActions").error(cause)));
            }
            let Some((name, source)) = by_name.get_key_value(spec.policy_name.as_str()) else {
                let cause = format!("no file holds the policy {:?}", spec.policy_name);
                return Err(binding.field_error(at("policyName").error(cause)));
            };
            unbound.remove(name);
            let policy = Policy::compile(
                name,
                spec.bind(source.spec::<Spec>()?.into()),
                self.compile_options,
            );
            let policy = policy
                .map_err(|e| if is_in_binding(&e) { binding } else { source }.field_error(e))?;
            self.policies.push((source, Arc::new(policy)));
        }
        for (name, source) in unbound {
            Policy::compile(name, source.spec::<Spec>()?.into(), self.compile_options)
                .map_err(|e| source.field_error(e))?;
            self.notes.push(source.say("has no binding, so it is not enforced"));
        }
        Ok(())
    }
}

fn is_in_binding(error: &FieldError) -> bool {
    matches!(error.path.steps(), [_, Step::Field(field), ..]
        if ["matchResources", "paramRef", "validationActions"].contains(&field.as_str()))
}

fn check_names(manifests: &[Located<'_>]) -> Result<(), FileError> {
    let mut seen: BTreeMap<&str, &Located<'_>> = BTreeMap::new();
    for source in manifests {
        if let Some(first) = seen.insert(source.name(), source) {
            return Err(source.say(format!(
                "is also defined at {}:{}",
                first.file,
                first.manifest.line()
            )));
        }
    }
    Ok(())
}
