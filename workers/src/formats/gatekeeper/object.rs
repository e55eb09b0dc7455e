//! One of Gatekeeper's objects, read by itself.

use std::sync::Arc;

use serde_json::Value;

use super::{
    constraint::ConstraintSpec,
    expansion,
    mutator::MutatorSpec,
    reading::{Reading, Strictness},
    sync::SyncSpec,
    template::Template,
};
use crate::{
    evaluators::gatekeeper::Expansion,
    kubernetes::{
        field::{FieldError, FieldPath, suggest},
        names,
        resources::split_api_version,
    },
    policy::{Lint, Warning},
    runtime::fingerprint,
};

pub const CONSTRAINTS_GROUP: &str = "constraints.gatekeeper.sh";
pub(super) const CONSTRAINT_VERSIONS: [&str; 2] = ["v1beta1", "v1alpha1"];
pub(super) const MAX_CONSTRAINT_NAME: usize = 63;
const MUTATIONS_GROUP: &str = "mutations.gatekeeper.sh";
const ALL_VERSIONS: &[&str] = &["v1", "v1beta1", "v1alpha1"];

/// One of Gatekeeper's own kinds, which are all but the constraints'.
#[derive(Debug, PartialEq, Eq)]
pub struct Kind {
    pub name: &'static str,
    pub group: &'static str,
    /// The stored version first.
    pub versions: &'static [&'static str],
    pub plural: &'static str,
}

/// An object that has been read.
pub struct Object {
    /// `Kind/name`, which is also the name of its policy if it makes any.
    pub name: String,
    pub(super) part: Part,
    /// A hash of all that it means.
    pub fingerprint: String,
    pub(super) warnings: Vec<Warning>,
}

pub(super) enum Part {
    Template(Template),
    Constraint(ConstraintSpec),
    Mutator(MutatorSpec),
    Expansion(Arc<Expansion>),
    Sync(SyncSpec),
}

impl Kind {
    pub const TEMPLATE: Self = Self::new(
        "ConstraintTemplate",
        "templates.gatekeeper.sh",
        ALL_VERSIONS,
        "constrainttemplates",
    );
    pub const ASSIGN: Self = Self::new("Assign", MUTATIONS_GROUP, ALL_VERSIONS, "assign");
    pub const ASSIGN_METADATA: Self =
        Self::new("AssignMetadata", MUTATIONS_GROUP, ALL_VERSIONS, "assignmetadata");
    pub const MODIFY_SET: Self = Self::new("ModifySet", MUTATIONS_GROUP, ALL_VERSIONS, "modifyset");
    pub const ASSIGN_IMAGE: Self =
        Self::new("AssignImage", MUTATIONS_GROUP, &["v1alpha1"], "assignimage");
    pub const EXPANSION: Self = Self::new(
        "ExpansionTemplate",
        "expansion.gatekeeper.sh",
        &["v1alpha1", "v1beta1"],
        "expansiontemplate",
    );
    pub const CONFIG: Self = Self::new("Config", "config.gatekeeper.sh", &["v1alpha1"], "configs");
    pub const SYNC_SET: Self =
        Self::new("SyncSet", "syncset.gatekeeper.sh", &["v1alpha1"], "syncsets");

    /// The kinds that Usher runs.
    pub const ALL: [&'static Self; 8] = [
        &Self::TEMPLATE,
        &Self::ASSIGN,
        &Self::ASSIGN_METADATA,
        &Self::MODIFY_SET,
        &Self::ASSIGN_IMAGE,
        &Self::EXPANSION,
        &Self::CONFIG,
        &Self::SYNC_SET,
    ];

    pub const PROVIDER: Self =
        Self::new("Provider", "externaldata.gatekeeper.sh", &["v1beta1"], "providers");
    pub const CONNECTION: Self =
        Self::new("Connection", "connection.gatekeeper.sh", &["v1alpha1"], "connections");

    const fn new(
        name: &'static str,
        group: &'static str,
        versions: &'static [&'static str],
        plural: &'static str,
    ) -> Self {
        Self { name, group, versions, plural }
    }

    /// The apiVersion of its stored version.
    pub fn api_version(&self) -> String {
        format!("{}/{}", self.group, self.versions[0])
    }

    pub fn is_mutator(&self) -> bool {
        self.group == MUTATIONS_GROUP
    }

    /// The kind of an object. `None` for a constraint.
    fn of(api_version: &str, kind: &str) -> Result<Option<&'static Self>, FieldError> {
        let at = |field| FieldPath::default().field(field);
        let (group, version) = split_api_version(api_version);
        let own =
            Self::ALL.into_iter().find(|it| it.name == kind).filter(|_| group != CONSTRAINTS_GROUP);
        let (expected_group, versions) = match own {
            Some(own) => (own.group, own.versions),
            None if group == Self::PROVIDER.group => {
                return Err(at("kind").error(super::mutator::EXTERNAL_DATA));
            }
            None if group == Self::CONNECTION.group => {
                return Err(at("kind").error(
                    "Usher does not export violations; read its reports or its decision log",
                ));
            }
            None if group.starts_with("constraint") => {
                (CONSTRAINTS_GROUP, &CONSTRAINT_VERSIONS[..])
            }
            None => {
                let hint = suggest(kind, &Self::ALL.map(|it| it.name));
                return Err(at("kind").error(format!("{kind:?} is unknown; {hint}")));
            }
        };
        let expected = format!("must be {expected_group}/{}, not {api_version:?}", versions[0]);
        at("apiVersion")
            .require(group == expected_group && versions.contains(&version), &expected)?;
        Ok(own)
    }
}

/// Whether an object of this type is Gatekeeper's, or is meant to be.
pub fn is_gatekeepers(api_version: &str, kind: &str) -> bool {
    let (group, _) = split_api_version(api_version);
    let is_of_tool = group == "gatekeeper.sh" || group.ends_with(".gatekeeper.sh");
    (is_of_tool && group != "status.gatekeeper.sh") || kind == Kind::TEMPLATE.name
}

/// An object's `Kind/name`.
pub fn name_of(object: &Value) -> String {
    format!("{}/{}", text(&object["kind"]), text(&object["metadata"]["name"]))
}

impl Object {
    pub fn read(object: &Value, strictness: Strictness) -> Result<Self, FieldError> {
        let kind = Kind::of(text(&object["apiVersion"]), text(&object["kind"]))?;
        let name = text(&object["metadata"]["name"]);
        let at = FieldPath::default().field("metadata").field("name");
        at.require(!name.is_empty(), "is missing")?;
        at.require(names::is_policy(&name_of(object)), "may hold only letters, digits, - and .")?;
        let mut reading = Reading::new(strictness);
        if kind.is_none() && name.len() > MAX_CONSTRAINT_NAME {
            reading.tolerate(Lint::WrongType, at.error("may have at most 63 characters"))?;
        }
        let part = match kind {
            None => Part::Constraint(ConstraintSpec::read(object, &mut reading)?),
            Some(&Kind::TEMPLATE) => Part::Template(Template::read(object, &mut reading)?),
            Some(&Kind::EXPANSION) => {
                Part::Expansion(expansion::read(object, &mut reading)?.into())
            }
            Some(&Kind::CONFIG) => Part::Sync(SyncSpec::read_config(object, &mut reading)?),
            Some(&Kind::SYNC_SET) => Part::Sync(SyncSpec::read_set(object, &mut reading)?),
            Some(mutator) => Part::Mutator(MutatorSpec::read(mutator, object, &mut reading)?),
        };
        Ok(Self {
            name: name_of(object),
            part,
            fingerprint: fingerprint(&(name_of(object), &object["apiVersion"], &object["spec"])),
            warnings: reading.warnings,
        })
    }

    /// The kind of a template's constraints.
    pub fn constraint_kind(&self) -> Option<&str> {
        if let Part::Template(template) = &self.part { Some(&template.kind) } else { None }
    }

    /// The definition of a template's constraints.
    pub fn definition(&self) -> Option<Value> {
        let Part::Template(template) = &self.part else { return None };
        Some(super::definitions::of_constraints(template))
    }

    /// What reading it has noticed.
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    /// Whether it is a constraint that Gatekeeper hands to a ValidatingAdmissionPolicy alone.
    pub fn is_only_for_vap(&self) -> bool {
        matches!(&self.part, Part::Constraint(constraint) if constraint.is_only_for_vap())
    }
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
