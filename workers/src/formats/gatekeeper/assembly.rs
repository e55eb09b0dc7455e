//! Joins objects that were read one by one into policies.

use std::{collections::BTreeSet, sync::Arc};

use foldhash::HashMap;
use usher_cel::json::Document;
use usher_proto::{
    matching::Operation,
    policy::{Action, FailurePolicy, Workloads},
};

use super::{
    Assembled, Object, Settings, conflicts,
    constraint::ConstraintSpec,
    mutator::MutatorSpec,
    object::Part,
    sync::{Exclusion, Process},
    template::Template,
    variants::{self, Variant},
};
use crate::{
    evaluators::{
        CompileOptions,
        gatekeeper::{Constraint, Expander, KindPattern, Mutator, SyncedKind},
    },
    kubernetes::field::{FieldError, FieldPath, closest, did_you_mean},
    matching::kinds::{Criteria, Glob, KindMatcher, Point},
    policy::{Enforcement, Lint, Policy, Warning, Wording, evaluator::Evaluator},
    runtime::fingerprint,
};

/// What constraints and mutators depend on, beside themselves.
struct Assembly<'a> {
    settings: Settings<'a>,
    /// The templates by their constraints' kind, each with its fingerprint.
    templates: HashMap<&'a str, (&'a Template, &'a str)>,
    synced: BTreeSet<&'a SyncedKind>,
    exclusions: Vec<&'a Exclusion>,
    expander: Arc<Expander>,
    /// A hash of the expansions and the mutators.
    expander_fingerprint: String,
}

/// What each of these objects comes to, in their order.
pub fn assemble(objects: &[&Object], settings: Settings<'_>) -> Vec<Assembled> {
    let mut all = Vec::from_iter(objects.iter().map(|object| {
        let error = conflict_of(object, objects);
        Assembled {
            warnings: object.warnings.clone(),
            is_in_conflict: error.is_some(),
            error,
            policies: Vec::new(),
        }
    }));
    let running = objects.iter().zip(&all).filter(|(_, it)| it.error.is_none());
    let assembly = Assembly::new(running.map(|(object, _)| *object).collect(), settings);
    for (object, assembled) in objects.iter().zip(&mut all).filter(|(_, it)| it.error.is_none()) {
        match &object.part {
            Part::Template(template) => assembled.warnings.extend(assembly.unsynced(template)),
            Part::Mutator(mutator) => {
                assembled.policies.push(assembly.mutator_policy(object, mutator))
            }
            Part::Constraint(constraint) => {
                match assembly.constraint_policies(object, constraint, &mut assembled.warnings) {
                    Ok(policies) => assembled.policies = policies,
                    Err(error) => assembled.error = Some(error),
                }
            }
            Part::Expansion(_) | Part::Sync(_) => {}
        }
    }
    all
}

fn conflict_of(object: &Object, all: &[&Object]) -> Option<FieldError> {
    match &object.part {
        Part::Mutator(own) => all.iter().find_map(|other| {
            let Part::Mutator(theirs) = &other.part else { return None };
            let path = conflicts::disagreement(own, theirs)?;
            let cause = format!(
                "disagrees with {} on the shape of {path}, so both are switched off",
                other.name
            );
            Some(FieldPath::spec().field("location").error(cause))
        }),
        Part::Expansion(own) => {
            let expansions = all.iter().filter_map(|it| match &it.part {
                Part::Expansion(expansion) => Some(expansion.clone()),
                _ => None,
            });
            let cause = "leads back to a kind that it applies to, so it is switched off";
            let at = FieldPath::spec().field("generatedGVK");
            conflicts::is_in_cycle(own, &Vec::from_iter(expansions)).then(|| at.error(cause))
        }
        _ => None,
    }
}

impl<'a> Assembly<'a> {
    fn new(mut objects: Vec<&'a Object>, settings: Settings<'a>) -> Self {
        objects.sort_by_key(|object| &object.name);
        let mut this = Self {
            settings,
            templates: HashMap::default(),
            synced: BTreeSet::new(),
            exclusions: Vec::new(),
            expander: Arc::default(),
            expander_fingerprint: String::new(),
        };
        let mut expander = Expander::default();
        let mut fingerprints = Vec::new();
        for object in objects {
            match &object.part {
                Part::Template(it) => {
                    _ = this.templates.insert(&it.kind, (it, &object.fingerprint))
                }
                Part::Sync(it) => {
                    this.synced.extend(&it.kinds);
                    this.exclusions.extend(&it.exclusions);
                }
                Part::Expansion(it) => {
                    expander.expansions.push(it.clone());
                    fingerprints.push(&object.fingerprint);
                }
                Part::Mutator(it) => {
                    let matcher = this.mutator_matcher(it).into();
                    expander.mutators.push(Arc::new(Mutator { matcher, edit: it.edit.clone() }));
                    fingerprints.push(&object.fingerprint);
                }
                Part::Constraint(_) => {}
            }
        }
        Self { expander: expander.into(), expander_fingerprint: fingerprint(&fingerprints), ..this }
    }

    fn excluded_from(&self, process: Process) -> Vec<Glob> {
        let is_for =
            |it: &&&Exclusion| it.processes.iter().any(|it| [process, Process::All].contains(it));
        self.exclusions
            .iter()
            .filter(is_for)
            .flat_map(|it| it.excluded_namespaces.clone())
            .collect()
    }

    /// A warning for each kind that a template reads in the inventory, and would never find.
    fn unsynced(&self, template: &Template) -> Vec<Warning> {
        let mut reads = template.engine.inventory_reads();
        reads.retain(|read| !self.synced.iter().any(|kind| read.includes(kind)));
        let names = reads.into_iter().map(|KindPattern { api_version, kind }| {
            let version = api_version.map(|it| format!(" in {it}")).unwrap_or_default();
            format!("{}objects{version}", kind.map(|it| it + " ").unwrap_or_default())
        });
        let warning = |objects| {
            let message =
                format!("reads {objects} from data.inventory, and no Config or SyncSet syncs them");
            Warning::at(&template.source_at, Lint::NotSynced, message)
        };
        BTreeSet::from_iter(names).into_iter().map(warning).collect()
    }

    /// A matcher with these criteria, and nothing else yet.
    fn matcher(&self, criteria: &Criteria, process: Process) -> KindMatcher {
        let own_namespace = self.settings.options.gatekeeper.own_namespace.as_ref();
        let mut excluded = self.excluded_from(process);
        excluded.extend(own_namespace.and_then(|name| Glob::try_from(name.clone()).ok()));
        KindMatcher {
            criteria: criteria.clone(),
            mutates: false,
            apply_to: Vec::new(),
            is_for_originals: true,
            generators: Vec::new(),
            points: Point::ALL.into(),
            registered_operations: Vec::new(),
            operations: Vec::new(),
            excluded,
            own_account: own_namespace
                .map(|it| format!("system:serviceaccount:{it}:gatekeeper-admin")),
            excluded_from_scan: self.excluded_from(Process::Audit),
        }
    }

    fn mutator_matcher(&self, mutator: &MutatorSpec) -> KindMatcher {
        KindMatcher {
            mutates: true,
            apply_to: mutator.apply_to.clone(),
            operations: vec![Operation::Create, Operation::Update],
            ..self.matcher(&mutator.criteria, Process::MutationWebhook)
        }
    }

    /// A policy with no evaluator yet, and its matcher. `sources` is whatever else it is made from.
    fn policy(
        &self,
        object: &Object,
        matcher: KindMatcher,
        action: Action,
        sources: impl serde::Serialize,
    ) -> (Policy, Arc<KindMatcher>) {
        let CompileOptions { gatekeeper, fail_open, .. } = self.settings.options;
        let enforcement = Enforcement {
            actions: vec![action],
            failure_policy: if *fail_open {
                FailurePolicy::Ignore
            } else {
                gatekeeper.failure_policy
            },
            repeats: matcher.mutates,
            sees_written: matcher.mutates,
            ..Enforcement::default()
        };
        let hash =
            fingerprint(&(&object.fingerprint, action, gatekeeper, &self.exclusions, sources));
        let matcher = Arc::new(matcher);
        let mut policy =
            Policy::new(&object.name, hash, matcher.to_matcher(enforcement.fails_closed()));
        policy.enforcement = enforcement;
        policy.workloads = Some(Workloads::Ignore);
        (policy, matcher)
    }

    fn mutator_policy(&self, object: &Object, mutator: &MutatorSpec) -> Policy {
        let action = if self.settings.is_shadow { Action::Audit } else { Action::Deny };
        let (mut policy, matcher) = self.policy(object, self.mutator_matcher(mutator), action, ());
        policy.mutate =
            Some(Evaluator::Pure(Arc::new(Mutator { matcher, edit: mutator.edit.clone() })));
        policy
    }

    fn constraint_policies(
        &self,
        object: &Object,
        constraint: &ConstraintSpec,
        warnings: &mut Vec<Warning>,
    ) -> Result<Vec<Policy>, FieldError> {
        let kind = constraint.kind.as_str();
        let (template, template_fingerprint) = self.templates.get(kind).ok_or_else(|| {
            let hint = did_you_mean(closest(kind, &Vec::from_iter(self.templates.keys().copied())));
            FieldPath::default()
                .field("kind")
                .error(format!("no ConstraintTemplate that loads defines it{hint}"))
        })?;
        let document =
            Arc::new(constraint.document(template, self.settings.strictness, warnings)?);
        let variants =
            variants::of(constraint, template, &self.expander.expansions, self.settings.is_shadow);
        if variants.iter().all(|it| it.objects == Default::default()) {
            let message = "judges nothing: it has no enforcement point here, or only generated objects and no ExpansionTemplate";
            warnings.push(Warning::new(Lint::NeverApplies, message));
        }
        let policy = |variant| {
            self.variant_policy(
                object,
                constraint,
                (template, template_fingerprint),
                &document,
                variant,
            )
        };
        Ok(variants.into_iter().map(policy).collect())
    }

    fn variant_policy(
        &self,
        object: &Object,
        constraint: &ConstraintSpec,
        (template, template_fingerprint): (&Template, &str),
        document: &Arc<Document>,
        Variant { action, points, objects }: Variant,
    ) -> Policy {
        let all = &self.expander.expansions;
        let expansions =
            Vec::from_iter(objects.generated.iter().map(|position| all[*position].clone()));
        let chains =
            expansions.iter().flat_map(|it| conflicts::ancestors(it, all).into_iter().chain([it]));
        let reads = template.engine.inventory_reads();
        let synced = self.synced.iter().filter(|kind| reads.iter().any(|read| read.includes(kind)));
        let synced = Vec::from_iter(synced.copied().cloned());
        let matcher = KindMatcher {
            is_for_originals: objects.originals,
            generators: chains.flat_map(|it| it.apply_to.clone()).collect(),
            points: points.clone(),
            registered_operations: self.settings.options.gatekeeper.operations.clone(),
            operations: template.operations.clone(),
            ..self.matcher(&constraint.criteria, Process::Webhook)
        };
        let expanded_by = (!expansions.is_empty()).then_some(&self.expander_fingerprint);
        let sources = (template_fingerprint, points, objects, &synced, expanded_by);
        let (mut policy, matcher) = self.policy(object, matcher, action, sources);
        let unsynced = self.excluded_from(Process::Sync);
        let inventory =
            Vec::from_iter(synced.into_iter().map(|kind| (kind.clone(), kind.index(&unsynced))));
        policy.wording = Wording::Gatekeeper(constraint.name.clone());
        policy.needs.inventory = inventory.iter().map(|(_, index)| index.clone()).collect();
        policy.validate = Some(Evaluator::Pure(Arc::new(Constraint {
            engine: template.engine.clone(),
            matcher,
            object: document.clone(),
            inventory,
            expander: self.expander.clone(),
            expansions,
        })));
        policy
    }
}
