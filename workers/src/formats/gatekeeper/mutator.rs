//! Assign, AssignMetadata, ModifySet and AssignImage.

use std::sync::Arc;

use serde::{Deserialize, de::IgnoredAny};
use serde_json::Value;

use super::{Kind, constraint::read_match, reading::Reading};
use crate::{
    evaluators::gatekeeper::{Edit, ImageParts, Location, PathCondition, Setter, Step},
    kubernetes::field::{FieldError, FieldPath},
    matching::kinds::{ApplyTo, Criteria, MatchSpec},
};

pub(super) const EXTERNAL_DATA: &str = "Usher does not run external data; to ask another service, write an AdmissionPolicy with remote";

pub(super) struct MutatorSpec {
    pub(super) criteria: Criteria,
    /// Empty for an AssignMetadata, which is for every kind.
    pub(super) apply_to: Vec<ApplyTo>,
    pub(super) edit: Arc<Edit>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Spec {
    #[serde(default)]
    apply_to: Vec<ApplyTo>,
    #[serde(default)]
    r#match: MatchSpec,
    location: String,
    parameters: Parameters,
}

/// The parameters of all four kinds.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Parameters {
    path_tests: Vec<PathTest>,
    assign: Option<Assign>,
    values: Option<Values>,
    operation: Option<SetOperation>,
    assign_domain: String,
    assign_path: String,
    assign_tag: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct PathTest {
    sub_path: String,
    condition: PathCondition,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Assign {
    value: Option<Value>,
    from_metadata: Option<FromMetadata>,
    external_data: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct FromMetadata {
    field: MetadataField,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum MetadataField {
    Name,
    Namespace,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Values {
    from_list: Vec<Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum SetOperation {
    Merge,
    Prune,
}

impl MutatorSpec {
    pub(super) fn read(
        kind: &Kind,
        object: &Value,
        reading: &mut Reading,
    ) -> Result<Self, FieldError> {
        let at = |field: &str| FieldPath::spec().field(field);
        let Spec { apply_to, r#match, location, parameters } =
            reading.map(&object["spec"], &FieldPath::spec())?;
        let location: Location = location.parse().map_err(|error| at("location").error(error))?;
        let mut tests = parameters.tests(&location, &at("parameters").field("pathTests"))?;
        let setter = parameters.into_setter(kind, &at("parameters"))?;
        if *kind == Kind::ASSIGN_METADATA {
            at("applyTo")
                .require(apply_to.is_empty(), "is not a field of this kind; use match.kinds")?;
            at("parameters")
                .field("pathTests")
                .require(tests.is_empty(), "is not a field of this kind")?;
            check_metadata(&location, &setter)?;
            tests.push((2, PathCondition::MustNotExist));
        } else {
            check_apply_to(&apply_to)?;
            check_location(&location, &setter)?;
        }
        let edit = Arc::new(Edit { location, tests, setter });
        Ok(Self { criteria: read_match(r#match, reading)?, apply_to, edit })
    }
}

impl Parameters {
    fn tests(
        &self,
        location: &Location,
        at: &FieldPath,
    ) -> Result<Vec<(usize, PathCondition)>, FieldError> {
        let mut tests = Vec::new();
        for (index, PathTest { sub_path, condition }) in self.path_tests.iter().enumerate() {
            let at = at.item(index).field("subPath");
            let Location(steps) = sub_path.parse().map_err(|error| at.error(error))?;
            at.require(location.0.starts_with(&steps), "must be the start of the location")?;
            tests.push((steps.len() - 1, *condition));
        }
        let depths =
            |wanted| tests.iter().filter(move |(_, it)| *it == wanted).map(|(depth, _)| depth);
        let both =
            depths(PathCondition::MustNotExist).min().zip(depths(PathCondition::MustExist).max());
        let is_possible = both.is_none_or(|(absent, present)| present < absent);
        at.require(is_possible, "can never hold: a path must exist within one that must not")?;
        Ok(tests)
    }

    fn into_setter(self, kind: &Kind, at: &FieldPath) -> Result<Setter, FieldError> {
        let image =
            ImageParts { domain: self.assign_domain, path: self.assign_path, tag: self.assign_tag };
        let has_image = image != ImageParts::default();
        match (kind, self.assign, self.values, self.operation, has_image) {
            (&Kind::ASSIGN | &Kind::ASSIGN_METADATA, Some(assign), None, None, false) => {
                assign.into_setter(&at.field("assign"))
            }
            (&Kind::MODIFY_SET, None, Some(values), Some(SetOperation::Prune), false) => {
                Ok(Setter::Prune(values.from_list))
            }
            (&Kind::MODIFY_SET, None, Some(values), _, false) => {
                Ok(Setter::Merge(values.from_list))
            }
            (&Kind::ASSIGN_IMAGE, None, None, None, true) => {
                check_image(&image, at).map(|()| Setter::Image(image))
            }
            (&Kind::MODIFY_SET, ..) => Err(at.error("needs values, and nothing of another kind's")),
            (&Kind::ASSIGN_IMAGE, ..) => Err(at.error(
                "needs assignDomain, assignPath or assignTag, and nothing of another kind's",
            )),
            _ => Err(at.error("needs assign, and nothing of another kind's")),
        }
    }
}

impl Assign {
    fn into_setter(self, at: &FieldPath) -> Result<Setter, FieldError> {
        at.field("externalData").require(self.external_data.is_none(), EXTERNAL_DATA)?;
        match (self.value, self.from_metadata.map(|it| it.field)) {
            (Some(value), None) => Ok(Setter::Value(value)),
            (None, Some(MetadataField::Name)) => Ok(Setter::Name),
            (None, Some(MetadataField::Namespace)) => Ok(Setter::Namespace),
            _ => Err(at.error("needs either value or fromMetadata")),
        }
    }
}

pub(super) fn check_apply_to(all: &[ApplyTo]) -> Result<(), FieldError> {
    let at = FieldPath::spec().field("applyTo");
    at.require(!all.is_empty(), "needs at least one element")?;
    for (index, it) in all.iter().enumerate() {
        for (field, names) in
            [("groups", &it.groups), ("versions", &it.versions), ("kinds", &it.kinds)]
        {
            let at = at.item(index).field(field);
            at.require(!names.is_empty(), "needs at least one entry")?;
            at.require(names.len() <= 64, "may hold at most 64 entries")?;
            at.require(names.iter().all(|name| name != "*"), "takes exact names, and no *")?;
        }
    }
    Ok(())
}

fn check_metadata(location: &Location, setter: &Setter) -> Result<(), FieldError> {
    let is_entry = matches!(&location.0[..], [Step::Field(root), Step::Field(map), Step::Field(_)]
        if root == "metadata" && (map == "labels" || map == "annotations"));
    FieldPath::spec().field("location").require(
        is_entry,
        "must be metadata.labels.X or metadata.annotations.X; put an X with dots in quotes",
    )?;
    let at = FieldPath::spec().field("parameters").field("assign").field("value");
    at.require(!matches!(setter, Setter::Value(value) if !value.is_string()), "must be a string")
}

fn check_location(location: &Location, setter: &Setter) -> Result<(), FieldError> {
    let at = FieldPath::spec().field("location");
    match (&location.0[..], setter) {
        ([Step::Field(root), ..], _) if root == "metadata" => {
            Err(at.error("may not be in metadata; use an AssignMetadata"))
        }
        ([.., Step::Elements { key, .. }, Step::Field(field)], _) if key == field => {
            Err(at.error("may not be the key of a list"))
        }
        ([.., Step::Elements { value: None, .. }], _) => Err(at.error("may not end in *")),
        ([.., Step::Elements { key, value }], Setter::Value(new)) => {
            let at = FieldPath::spec().field("parameters").field("assign").field("value");
            let cause = format!("must be a map whose {key} is the location's");
            at.require(new.get(key) == value.as_ref(), &cause)
        }
        ([.., Step::Elements { .. }], _) => {
            Err(at.error("may end in a list's element only with assign.value"))
        }
        _ => Ok(()),
    }
}

/// A part must stay that part when the name is split again, or the mutator would never settle.
fn check_image(parts: &ImageParts, at: &FieldPath) -> Result<(), FieldError> {
    let ImageParts { domain, path, tag } = parts;
    let is_word = |text: &str, signs: &str| {
        text.chars().all(|c| c.is_ascii_alphanumeric() || signs.contains(c))
    };
    let is_domain =
        is_word(domain, "._-:") && ImageParts::of(&format!("{domain}/x")).domain == *domain;
    at.field("assignDomain").require(is_domain, "is not a domain such as registry.example.com")?;
    at.field("assignPath").require(is_word(path, "._-/"), "is not a path such as team/web")?;
    let leaks = domain.is_empty() && !ImageParts::of(path).domain.is_empty();
    at.field("assignPath")
        .require(!leaks, "starts like a domain, so assignDomain must be set too")?;
    let is_tag = tag.is_empty()
        || tag.strip_prefix([':', '@']).is_some_and(|it| !it.is_empty() && is_word(it, "._-+:"));
    at.field("assignTag")
        .require(is_tag, "is not a tag such as :1.2, or a digest such as @sha256:…")
}
