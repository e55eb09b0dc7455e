//! A constraint, before it is joined with its template.

use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};
use usher_cel::json::Document;
use usher_proto::policy::Action;

use super::{
    object::text,
    parameters,
    reading::{Reading, Strictness},
    template::Template,
};
use crate::{
    kubernetes::field::{FieldError, FieldPath, suggest},
    matching::kinds::{Criteria, MatchSpec, Point},
    policy::{Lint, Warning},
};

const ADMISSION: &str = "validation.gatekeeper.sh";
const SCAN: &str = "audit.gatekeeper.sh";
const OFFLINE: &str = "gator.gatekeeper.sh";
const VAP: &str = "vap.k8s.io";
const POINTS: [&str; 5] = [ADMISSION, SCAN, OFFLINE, VAP, "*"];

pub(super) struct ConstraintSpec {
    pub(super) kind: String,
    pub(super) name: String,
    pub(super) criteria: Criteria,
    /// Each action, with the name of a point at which it is taken.
    actions: Vec<(Action, String)>,
    /// The spec as it is written. Null if there is none.
    spec: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Spec {
    r#match: MatchSpec,
    #[serde(rename = "parameters")]
    _parameters: IgnoredAny,
    enforcement_action: String,
    scoped_enforcement_actions: Vec<ScopedAction>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct ScopedAction {
    action: String,
    enforcement_points: Vec<EnforcementPoint>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct EnforcementPoint {
    name: String,
}

impl ConstraintSpec {
    pub(super) fn read(object: &Value, reading: &mut Reading) -> Result<Self, FieldError> {
        let at = FieldPath::spec();
        let spec = match &object["spec"] {
            Value::Null => Spec::default(),
            given => reading.map(given, &at)?,
        };
        Ok(Self {
            kind: text(&object["kind"]).to_owned(),
            name: text(&object["metadata"]["name"]).to_owned(),
            actions: spec.actions(reading)?,
            criteria: read_match(spec.r#match, reading)?,
            spec: object["spec"].clone(),
        })
    }

    /// The strongest action at a point. `None` if the constraint is skipped there.
    ///
    /// Usher makes no ValidatingAdmissionPolicy, so it enforces at admission what Gatekeeper would
    /// have handed to one.
    pub(super) fn action_at(&self, point: Point, template: &Template) -> Option<Action> {
        let is_here = |name: &str| match point {
            Point::Admission => name == ADMISSION || (name == VAP && template.generates_vap),
            Point::Scan => name == SCAN,
            Point::Offline => name == OFFLINE,
        };
        let here = self.actions.iter().filter(|(_, name)| name == "*" || is_here(name));
        here.map(|(action, _)| *action).min()
    }

    pub(super) fn is_only_for_vap(&self) -> bool {
        let names = |wanted: &str| self.actions.iter().any(|(_, name)| name == wanted);
        names(VAP) && !names(ADMISSION) && !names("*")
    }

    /// The constraint as its template's engine sees it, with its parameters checked and completed.
    pub(super) fn document(
        &self,
        template: &Template,
        strictness: Strictness,
        warnings: &mut Vec<Warning>,
    ) -> Result<Document, FieldError> {
        let at = FieldPath::spec().field("parameters");
        let schema = json!({"properties": {"parameters": template.schema}});
        let mut spec = self.spec.clone();
        parameters::fill_defaults(&mut spec, &schema);
        let given = spec["parameters"].take();
        if !given.is_null()
            && let Err(mistake) = parameters::check(&given, &template.schema, &at, warnings)
        {
            warnings.push(strictness.tolerate(Lint::WrongType, mistake)?);
        }
        spec["parameters"] = given;
        let object = json!({"kind": self.kind, "metadata": {"name": self.name}, "spec": spec});
        Document::from_value(&object).map_err(|error| at.error(error))
    }
}

impl Spec {
    fn actions(&self, reading: &mut Reading) -> Result<Vec<(Action, String)>, FieldError> {
        let at = FieldPath::spec().field("scopedEnforcementActions");
        let scoped = &self.scoped_enforcement_actions;
        if self.enforcement_action != "scoped" {
            if !scoped.is_empty() {
                reading.warn(
                    &at,
                    Lint::NeverApplies,
                    "is ignored without enforcementAction: scoped",
                );
            }
            let action = read_action(
                &self.enforcement_action,
                &FieldPath::spec().field("enforcementAction"),
            )?;
            return Ok(vec![(action.unwrap_or(Action::Deny), "*".into())]);
        }
        at.require(!scoped.is_empty(), "needs at least one element")?;
        let mut actions = Vec::new();
        for (index, ScopedAction { action, enforcement_points }) in scoped.iter().enumerate() {
            let at = at.item(index);
            let action = read_action(action, &at.field("action"))?;
            let action = action.ok_or_else(|| at.field("action").error("is empty"))?;
            let at = at.field("enforcementPoints");
            at.require(!enforcement_points.is_empty(), "needs at least one element")?;
            for (index, EnforcementPoint { name }) in enforcement_points.iter().enumerate() {
                if !POINTS.contains(&name.as_str()) {
                    let cause = format!("unknown value {name:?}; {}", suggest(name, &POINTS));
                    reading
                        .tolerate(Lint::NeverApplies, at.item(index).field("name").error(cause))?;
                }
                actions.push((action, name.clone()));
            }
        }
        Ok(actions)
    }
}

/// One of Gatekeeper's actions as Usher's. `None` if the text is empty.
pub(super) fn read_action(text: &str, at: &FieldPath) -> Result<Option<Action>, FieldError> {
    match text {
        "" => Ok(None),
        "deny" => Ok(Some(Action::Deny)),
        "warn" => Ok(Some(Action::Warn)),
        "dryrun" => Ok(Some(Action::Audit)),
        _ => Err(at.error(format!(
            "unknown value {text:?}; {}",
            suggest(text, &["deny", "warn", "dryrun"])
        ))),
    }
}

/// Compiles `spec.match`.
pub(super) fn read_match(spec: MatchSpec, reading: &mut Reading) -> Result<Criteria, FieldError> {
    const SCOPES: [&str; 3] = ["Cluster", "Namespaced", "*"];
    let at = FieldPath::spec().field("match");
    let criteria = Criteria::compile(spec, &at)?;
    let scope = criteria.scope.as_str();
    if !scope.is_empty() && !SCOPES.contains(&scope) {
        let message = format!("{scope:?} matches every scope; {}", suggest(scope, &SCOPES));
        reading.warn(&at.field("scope"), Lint::UnknownField, message);
    }
    Ok(criteria)
}
