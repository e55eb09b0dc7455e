//! One constraint: its template's engine, on the objects that it matches.

use std::sync::Arc;

use usher_cel::json::{Document, Json};

use super::{
    CelEngine, Expander, Expansion, FORBIDDEN, INTERNAL_ERROR, KindPattern, RegoEngine, SyncedKind,
    inventory::Inventory,
    namespace_of,
    subject::{Subject, bare_document},
    unknown_namespace, violation,
};
use crate::{
    admission::{Finding, Mismatch, Origin},
    matching::kinds::{Gvk, KindMatcher, Matchable, Source, Unmet},
    objects::index::IndexSpec,
    policy::{
        evaluator::{Describe, Evaluate, Output, Stop},
        input::Input,
    },
    runtime::Context,
};

/// What a template runs.
pub(crate) enum Engine {
    Rego(RegoEngine),
    Cel(CelEngine),
}

pub(crate) struct Constraint {
    pub(crate) engine: Arc<Engine>,
    pub(crate) matcher: Arc<KindMatcher>,
    /// The constraint with its defaults. Its `spec.parameters` are null if it has none.
    pub(crate) object: Arc<Document>,
    pub(crate) inventory: Vec<(SyncedKind, Arc<IndexSpec>)>,
    pub(crate) expander: Arc<Expander>,
    /// The expansions whose objects it judges.
    pub(crate) expansions: Vec<Arc<Expansion>>,
}

impl Engine {
    pub(crate) fn reads_namespace(&self) -> bool {
        match self {
            Self::Rego(rego) => rego.reads_namespace(),
            Self::Cel(cel) => cel.reads_namespace(),
        }
    }

    pub(crate) fn inventory_reads(&self) -> Vec<KindPattern> {
        match self {
            Self::Rego(rego) => rego.inventory_reads(),
            Self::Cel(_) => Vec::new(),
        }
    }
}

impl Describe for Constraint {}

impl Evaluate for Constraint {
    fn evaluate(
        &self,
        input: &Input<'_>,
        context: &Context<'_>,
        output: &mut Output,
    ) -> Result<(), Stop> {
        let has_selector = !self.matcher.criteria.namespace_labels.is_empty();
        let namespace = namespace_of(input, has_selector || self.engine.reads_namespace())?;
        let original =
            Matchable::original(&input.request, namespace.as_deref().map(Document::root));
        let mut findings = match self.matcher.is_for_originals {
            true => self.judge_original(&original, input, context)?,
            false => vec![Finding::Mismatch(Mismatch::Criterion("ExpansionTemplate"))],
        };
        if self.matcher.expands(original.gvk)
            && let Some(implied) = self.judge_generated(&original, input, context)?
        {
            findings.retain(|finding| !matches!(finding, Finding::Mismatch(_)));
            findings.extend(implied);
        }
        output.findings.extend(findings);
        Ok(())
    }
}

impl Constraint {
    fn judge_original(
        &self,
        original: &Matchable<'_>,
        input: &Input<'_>,
        context: &Context<'_>,
    ) -> Result<Vec<Finding>, Stop> {
        let Input { request, options, .. } = input;
        let bare =
            (options.origin == Origin::Stored).then(|| bare_document(request.object)).flatten();
        let stand_in = bare.as_ref().or(options.suite_request.as_deref());
        let subject = Subject {
            request: stand_in.map_or(request.whole, Document::root),
            object: request.object,
            old_object: request.old_object,
            namespace: original.namespace_object.unwrap_or(Json::null()),
        };
        self.judge_if_matched(original, subject, input, context)
    }

    /// The findings on the objects that are generated from a request's. `None` if it matches none.
    fn judge_generated(
        &self,
        original: &Matchable<'_>,
        input: &Input<'_>,
        context: &Context<'_>,
    ) -> Result<Option<Vec<Finding>>, Stop> {
        let expanded = self.expander.expand(input, context)?;
        let all = match expanded.as_ref() {
            Ok(all) => all,
            Err(cause) => {
                let message = format!("unable to expand the object: {cause}");
                return Ok(Some(vec![violation(
                    INTERNAL_ERROR,
                    message,
                    "an expansion has failed",
                )]));
            }
        };
        let mut all_findings = None::<Vec<Finding>>;
        for generated in all {
            if !self.expansions.iter().any(|own| Arc::ptr_eq(own, &generated.expansion)) {
                continue;
            }
            let object = generated.object.root();
            let matchable =
                Matchable { object, gvk: Gvk::of(object), source: Source::Generated, ..*original };
            let subject = Subject {
                request: generated.request.root(),
                object,
                old_object: Json::null(),
                namespace: original.namespace_object.unwrap_or(Json::null()),
            };
            let mut findings = self.judge_if_matched(&matchable, subject, input, context)?;
            for finding in &mut findings {
                if let Finding::Violation { message, .. } = finding {
                    *message = format!("[Implied by {}] {message}", generated.expansion.name);
                }
            }
            if !matches!(findings[..], [Finding::Mismatch(_)]) {
                all_findings.get_or_insert_default().extend(findings);
            }
        }
        Ok(all_findings)
    }

    fn judge_if_matched(
        &self,
        matchable: &Matchable<'_>,
        subject: Subject<'_>,
        input: &Input<'_>,
        context: &Context<'_>,
    ) -> Result<Vec<Finding>, Stop> {
        let constraint = self.object.root();
        match (self.matcher.criteria.test_either(matchable, subject.old_object), &*self.engine) {
            (Err(Unmet::Mismatch(mismatch)), _) => Ok(vec![Finding::Mismatch(mismatch)]),
            (Err(Unmet::UnknownNamespace), _) => {
                let message = unknown_namespace(matchable.namespace);
                Ok(vec![violation(FORBIDDEN, message, "its namespace is not known")])
            }
            (Ok(()), Engine::Cel(cel)) => Ok(cel.judge(subject, constraint, input, context)?),
            (Ok(()), Engine::Rego(rego)) => {
                let inventory = Inventory::new(&self.inventory, input.host.objects());
                let parameters = constraint.at(&["spec", "parameters"]);
                rego.judge(subject, parameters, &inventory, input, context)
            }
        }
    }
}
