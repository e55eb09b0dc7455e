//! The policies in a set of files, with the objects that they look up.

use std::{collections::BTreeMap, sync::Arc, time::SystemTime};

use usher_proto::crd;

use super::{
    Definition, FORMATS, Loaded, Related,
    document::{Dialect, FileError, Located, Reader, SourceFile},
    gatekeeper::suite::is_meant_as_suite,
    kinds::format_of,
    kubernetes::is_in_binding,
    kyverno, objects,
    usher::TEST_KIND,
};
use crate::{
    engine::PolicySource,
    evaluators::CompileOptions,
    lint::{self, IGNORE_ANNOTATION, Linter},
    policy::{Exception, Lint, Policy, Warning},
};

/// What a set of files holds.
#[derive(Debug, Default)]
pub struct Bundle {
    pub source: PolicySource,
    /// What the files leave out, or hold to no purpose.
    pub notes: Vec<FileError>,
    definitions: Vec<Defined>,
}

/// A warning, at its line of a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LocatedWarning {
    pub lint: Lint,
    /// The name of the policy or the exception.
    pub name: String,
    pub at: FileError,
}

/// A policy or an exception, with its documents.
#[derive(Debug)]
struct Defined {
    subject: Subject,
    document: Located,
    binding: Option<Located>,
}

#[derive(Debug)]
enum Subject {
    Policy(Arc<Policy>),
    Exception(Arc<Exception>),
    /// One of another tool's objects: the first of its policies if it makes any, and its warnings.
    Related(Option<Arc<Policy>>, Vec<Warning>),
}

/// The documents of some files, sorted by what reads them.
#[derive(Default)]
struct Documents {
    by_format: [Vec<Located>; FORMATS.len()],
    others: Vec<Located>,
}

impl Bundle {
    /// Loads all of the files or nothing: a mistake in any is an error. `has_cluster` says that
    /// policies, Namespaces and parameters can also come from a cluster.
    pub fn load(
        files: &[SourceFile],
        options: &CompileOptions,
        has_cluster: bool,
    ) -> Result<Self, FileError> {
        let documents = Documents::read(files)?;
        let mut loaded = Loaded::default();
        for (format, documents) in FORMATS.iter().zip(&documents.by_format) {
            refuse_namesakes(documents)?;
            format.compile(documents, options, &mut loaded)?;
        }
        let Loaded { policies, unbound, exceptions, related } = loaded;
        let mut bundle = Self::default();
        let empty = files.iter().filter(|file| file.bytes.is_empty());
        bundle.notes.extend(empty.map(|file| FileError::new(&file.name, 1, "the file is empty")));
        let mut in_force = Vec::from_iter(policies.iter().map(|it| (it.document, &it.policy)));
        in_force
            .extend(related.iter().flat_map(|it| it.policies.iter().map(|one| (it.document, one))));
        let objects =
            objects::gather(&documents.others, &in_force, has_cluster, &mut bundle.notes)?;
        bundle.notes.dedup();
        bundle.source.caches.push(Arc::new(objects));
        for definition in policies {
            let policy = bundle.define(definition);
            bundle.source.policies.push(policy);
        }
        for mut definition in unbound {
            let warning = Warning::new(Lint::Unbound, "has no binding, so it is not enforced");
            definition.policy.warnings.push(warning);
            bundle.define(definition);
        }
        for Related { document, policies, warnings } in related {
            let policies = Vec::from_iter(policies.into_iter().map(Arc::new));
            let subject = Subject::Related(policies.first().cloned(), warnings);
            bundle.source.policies.extend(policies);
            bundle.definitions.push(Defined { subject, document: document.clone(), binding: None });
        }
        for (document, exception) in exceptions {
            let exception = Arc::new(exception);
            bundle.source.exceptions.push(exception.clone());
            let subject = Subject::Exception(exception);
            bundle.definitions.push(Defined { subject, document: document.clone(), binding: None });
        }
        Ok(bundle)
    }

    fn define(&mut self, Definition { document, binding, policy }: Definition<'_>) -> Arc<Policy> {
        let policy = Arc::new(policy);
        let subject = Subject::Policy(policy.clone());
        self.definitions.push(Defined {
            subject,
            document: document.clone(),
            binding: binding.cloned(),
        });
        policy
    }

    /// Every policy in the files, those that nothing binds too.
    pub fn policies(&self) -> impl Iterator<Item = &Arc<Policy>> {
        self.definitions.iter().filter_map(|defined| match &defined.subject {
            Subject::Policy(policy) => Some(policy),
            Subject::Related(policy, _) => policy.as_ref(),
            Subject::Exception(_) => None,
        })
    }

    /// The file, line and name of each policy and exception.
    pub fn places(&self) -> impl Iterator<Item = (&str, usize, &str)> {
        let documents = self.definitions.iter().map(|defined| &defined.document);
        documents.map(|document| (&*document.file, document.manifest.line(), document.name()))
    }

    /// The warnings that are not ignored. `other_policies` names the policies that are not in the
    /// files, and is `None` if there may be any.
    pub fn lint(
        &self,
        linter: &Linter,
        other_policies: Option<&[&str]>,
        now: SystemTime,
    ) -> Vec<LocatedWarning> {
        let policies = Vec::from_iter(self.policies().cloned());
        let mut all = Vec::new();
        for defined in &self.definitions {
            let warnings = match &defined.subject {
                Subject::Policy(policy) => linter.policy_among(policy, &policies),
                Subject::Related(policy, own) => own
                    .iter()
                    .cloned()
                    .chain(policy.iter().flat_map(|it| linter.policy(it)))
                    .collect(),
                Subject::Exception(exception) => {
                    linter.exception(exception, &policies, other_policies, now)
                }
            };
            let kept = lint::unless_ignored(warnings, &defined.ignored());
            // A policy is defined once for each of its bindings.
            let new = kept.into_iter().map(|warning| defined.locate(&warning));
            let new = Vec::from_iter(
                new.filter(|warning| defined.binding.is_none() || !all.contains(warning)),
            );
            all.extend(new);
        }
        all
    }
}

impl Defined {
    fn ignored(&self) -> String {
        let documents = [&self.document].into_iter().chain(&self.binding);
        let annotations = documents.map(|it| &it.manifest.value["metadata"]["annotations"]);
        Vec::from_iter(annotations.filter_map(|all| all[IGNORE_ANNOTATION].as_str())).join(",")
    }

    fn locate(&self, warning: &Warning) -> LocatedWarning {
        let binding = self.binding.as_ref().filter(|_| is_in_binding(&warning.at));
        let document = binding.unwrap_or(&self.document);
        let at = document.error_at(document.manifest.line_of(&warning.at), warning);
        LocatedWarning { lint: warning.lint, name: self.document.name().into(), at }
    }
}

impl Documents {
    fn read(files: &[SourceFile]) -> Result<Self, FileError> {
        let kinds = FORMATS.map(|format| format.kinds());
        let mut reader = Reader::new(Dialect::Usher);
        let mut documents = Self::default();
        for file in files {
            reader.for_each(file, |manifest| {
                let error = |cause: &dyn std::fmt::Display| {
                    FileError::new(&file.name, manifest.line(), cause)
                };
                let (api_version, kind) = manifest.type_of().map_err(|it| error(&it))?;
                let format = format_of(api_version, kind, &kinds).map_err(|it| error(&it))?;
                let is_for_tests = kind == TEST_KIND
                    || is_meant_as_suite(api_version, kind)
                    || kyverno::is_for_tests(api_version);
                if format.is_none() || !is_for_tests {
                    let list =
                        format.map_or(&mut documents.others, |at| &mut documents.by_format[at]);
                    list.push(Located::new(&file.name, manifest));
                }
                Ok(())
            })?;
        }
        Ok(documents)
    }
}

fn refuse_namesakes(documents: &[Located]) -> Result<(), FileError> {
    let mut seen = BTreeMap::new();
    for document in documents {
        let is_namespaced = document.kind() == crd::NAMESPACED_EXCEPTION.name
            || kyverno::is_namespaced(document.kind());
        let namespace = is_namespaced.then(|| document.manifest.text("/metadata/namespace"));
        if let Some(first) = seen.insert((document.kind(), namespace, document.name()), document) {
            let cause = format!("is also defined at {}:{}", first.file, first.manifest.line());
            return Err(document.error(cause));
        }
    }
    Ok(())
}
