//! A template's Rego engine.

use std::collections::BTreeMap;

use serde::Deserialize;
use usher_cel::{Arena, EvalError, json::Json};
use usher_rego::{
    CompileError, CompileErrorKind, Evaluation, Inputs, Module, Program, Read, RuleId, Value,
    Version,
};

use super::{
    FORBIDDEN,
    inventory::{Inventory, KindPattern},
    subject::Subject,
    violation,
};
use crate::{
    admission::Finding,
    kubernetes::field::{FieldError, FieldPath},
    policy::{evaluator::Stop, expression::STAGE_BUDGET, input::Input},
    runtime::{Context, WORK_PER_POLL},
};

/// The most violations of one constraint by one object, and the longest message of each.
const MAX_VIOLATIONS: usize = 1000;
const MAX_MESSAGE_BYTES: usize = 16 << 10;

/// The `source` of a `Rego` engine.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct RegoSource {
    pub(crate) rego: String,
    pub(crate) libs: Vec<String>,
    /// `v1`. Anything else means v0.
    pub(crate) version: String,
}

pub(crate) struct RegoEngine {
    program: Program,
    violation: RuleId,
    reads_namespace: bool,
}

impl RegoEngine {
    /// Compiles the `rego` and the `libs` of the map at `at`.
    pub(crate) fn compile(source: &RegoSource, at: &FieldPath) -> Result<Self, FieldError> {
        let mut places = vec![at.field("rego")];
        places.extend((0..source.libs.len()).map(|index| at.field("libs").item(index)));
        let names = Vec::from_iter(places.iter().map(FieldPath::to_string));
        let place_of = |module: &str| {
            names
                .iter()
                .zip(&places)
                .find(|(name, _)| *name == module)
                .map_or(at, |(_, place)| place)
        };
        let texts = [&source.rego].into_iter().chain(&source.libs);
        let modules =
            Vec::from_iter(names.iter().zip(texts).map(|(name, text)| Module { name, text }));
        let version = if source.version == "v1" { Version::V1 } else { Version::V0 };
        let program = Program::compile(&modules, version)
            .map_err(|error| place_of(&error.module).error(describe(&error)).in_text(error.line))?;

        for (module, place) in places.iter().enumerate().skip(1) {
            let is_library = program.package(module).first().is_some_and(|first| first == "lib");
            place.require(is_library, "needs a package under lib, such as lib.helpers")?;
        }
        let is_allowed = |read: &&Read| matches!(read.path.first(), Some(Some(root)) if root == "lib" || root == "inventory");
        if let Some(Read { module, line, .. }) =
            program.data_reads().iter().find(|it| !is_allowed(it))
        {
            let cause = format!("line {line}: under data, only lib and inventory may be read");
            return Err(place_of(module).error(cause).in_text(*line));
        }
        let violation = program.rule(0, "violation");
        Ok(Self {
            violation: violation.ok_or_else(|| at.field("rego").error("has no rule violation"))?,
            // The review is often passed to functions whole, so only the text can tell.
            reads_namespace: modules.iter().any(|module| module.text.contains("namespaceObject")),
            program,
        })
    }

    pub(super) fn reads_namespace(&self) -> bool {
        self.reads_namespace
    }

    /// The kinds that it may read in the inventory.
    pub(super) fn inventory_reads(&self) -> Vec<KindPattern> {
        self.program
            .data_reads()
            .iter()
            .filter_map(|read| KindPattern::read_by(&read.path))
            .collect()
    }

    pub(super) fn judge(
        &self,
        subject: Subject<'_>,
        parameters: Json<'_>,
        inventory: &Inventory<'_>,
        input: &Input<'_>,
        context: &Context<'_>,
    ) -> Result<Vec<Finding>, Stop> {
        let inputs = Inputs {
            input: Some(input_of(subject, parameters, context.arena)),
            data: Some(inventory),
            now: input.options.now,
        };
        let mut evaluation =
            Evaluation::new(context.arena, &self.program, inputs, STAGE_BUDGET, context.interrupt);
        let evaluated = evaluation.rule(self.violation);
        // A long evaluation polls by itself. Many short ones must add up to a poll too.
        context.charge(evaluation.work().min(WORK_PER_POLL as u64) as usize)?;
        Ok(match evaluated {
            Ok(violations) => violations.map(findings_of).unwrap_or_default(),
            Err(EvalError::Interrupted) => vec![inventory.take_failure()?],
            Err(EvalError::OutOfBudget) => {
                vec![Finding::Error("its Rego ran out of its cost budget".into())]
            }
            Err(EvalError::Failed(message) | EvalError::TooCostly(message)) => {
                vec![violation(FORBIDDEN, message, "it failed on this object")]
            }
        })
    }
}

fn describe(error: &CompileError) -> String {
    let way_forward = match &error.kind {
        CompileErrorKind::UnknownFunction(name)
            if name == "external_data" || name == "http.send" =>
        {
            "; to ask another service, write an AdmissionPolicy with remote"
        }
        _ => "",
    };
    format!("line {}, column {}: {}{way_forward}", error.line, error.column, error.message)
}

fn input_of<'a>(subject: Subject<'a>, parameters: Json<'a>, arena: &'a Arena) -> Value<'a> {
    let Subject { request, object, old_object, namespace } = subject;
    let object = if object.is_null() { old_object } else { object };
    let own = [("object", object), ("oldObject", old_object), ("namespaceObject", namespace)];
    let others = request.entries().filter(|(field, _)| own.iter().all(|(name, _)| name != field));
    let review =
        Value::object(arena, others.chain(own).map(|(field, value)| (field, value.into())));
    let parameters =
        if parameters.is_null() { Value::object(arena, []) } else { parameters.into() };
    Value::object(arena, [("parameters", parameters), ("review", review)])
}

/// One violation for each distinct `msg` and `details`, in the order of their messages.
fn findings_of(violations: Value<'_>) -> Vec<Finding> {
    let mut details_by_message = BTreeMap::<&str, Vec<Option<Value<'_>>>>::new();
    let mut count = 0;
    for element in violations.members() {
        let Some(message) = element.get("msg") else { continue };
        let message = message.as_str().unwrap_or("the msg of a violation is not a string");
        // Gatekeeper gives empty details to a violation that has none.
        let details = element.get("details").filter(|it| it.to_json() != serde_json::json!({}));
        let known = details_by_message.entry(message).or_default();
        if !known.contains(&details) {
            known.push(details);
            count += 1;
        }
        if count == MAX_VIOLATIONS {
            break;
        }
    }
    let finding = |message: &str| {
        let message = &message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)];
        violation(FORBIDDEN, message.to_owned(), "its template has found a violation")
    };
    let all = details_by_message.iter();
    all.flat_map(|(message, details)| details.iter().map(|_| finding(message))).collect()
}
