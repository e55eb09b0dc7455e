//! What a mutator does at its location.

use serde::Deserialize;
use serde_json::{Value, json};
use usher_cel::json::Json;

use super::{ImageParts, Location, Step};
use crate::kubernetes::mutation::{Editor, MutationError};

pub(crate) struct Edit {
    pub(crate) location: Location,
    /// The path tests, each with the position of the last step of its `subPath`.
    pub(crate) tests: Vec<(usize, PathCondition)>,
    pub(crate) setter: Setter,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub(crate) enum PathCondition {
    MustExist,
    MustNotExist,
}

/// What becomes of the value at the location.
pub(crate) enum Setter {
    Value(Value),
    /// The object's name.
    Name,
    /// The name of the object's namespace.
    Namespace,
    Merge(Vec<Value>),
    Prune(Vec<Value>),
    Image(ImageParts),
}

/// One edit of one object.
struct Walk<'w, 'a, 'c> {
    edit: &'w Edit,
    editor: &'w Editor<'a, 'c>,
    name: &'w str,
    namespace: &'w str,
}

/// The new value. `None` if it stays as it is, or stays absent.
type Edited<'a> = Result<Option<Json<'a>>, MutationError>;

impl Edit {
    pub(super) fn apply<'a>(
        &self,
        object: Json<'a>,
        namespace: &str,
        editor: &Editor<'a, '_>,
    ) -> Edited<'a> {
        let name = object.at(&["metadata", "name"]).as_str().unwrap_or_default();
        Walk { edit: self, editor, name, namespace }.enter(object, 0)
    }
}

impl<'a> Walk<'_, 'a, '_> {
    /// Takes the step at `depth` into `parent`.
    fn enter(&self, parent: Json<'a>, depth: usize) -> Edited<'a> {
        self.editor.charge(1 + parent.len())?;
        match self.edit.location.0.get(depth) {
            Some(Step::Field(name)) if parent.is_object() => self.enter_field(parent, name, depth),
            Some(Step::Elements { key, value }) if parent.is_array() => {
                self.enter_elements(parent, key, value.as_ref(), depth)
            }
            Some(Step::Elements { .. }) => Err(self.wrong_shape(depth, "a list")),
            Some(Step::Field(_)) | None => Err(self.wrong_shape(depth, "a map")),
        }
    }

    fn enter_field(&self, parent: Json<'a>, name: &str, depth: usize) -> Edited<'a> {
        let is_list = matches!(self.edit.location.0.get(depth + 1), Some(Step::Elements { .. }));
        let empty = || if is_list { self.editor.list(&[]) } else { self.editor.object(&[]) };
        let Some(new) = self.arrive(parent.get(name), depth, empty)? else { return Ok(None) };
        let mut fields = Vec::from_iter(parent.entries().filter(|(field, _)| *field != name));
        fields.push((self.editor.text(name)?, new));
        self.editor.object(&fields).map(Some)
    }

    fn enter_elements(
        &self,
        list: Json<'a>,
        key: &str,
        value: Option<&Value>,
        depth: usize,
    ) -> Edited<'a> {
        let wanted = value.map(|value| self.editor.import(value)).transpose()?;
        let is_selected = |element: Json<'_>| wanted.is_none() || element.get(key) == wanted;
        let with_key = || self.editor.import(&json!({key: value}));
        let mut elements = Vec::from_iter(list.items());
        let mut is_changed = false;
        for element in elements.iter_mut().filter(|element| is_selected(**element)) {
            if let Some(new) = self.arrive(Some(*element), depth, with_key)? {
                *element = new;
                is_changed = true;
            }
        }
        if wanted.is_some() && !list.items().any(is_selected) {
            elements.extend(self.arrive(None, depth, with_key)?);
            is_changed = elements.len() > list.len();
        }
        is_changed.then(|| self.editor.list(&elements)).transpose()
    }

    /// Edits what the step at `depth` has led to. `empty` makes it if it is absent.
    fn arrive(
        &self,
        found: Option<Json<'a>>,
        depth: usize,
        empty: impl Fn() -> Result<Json<'a>, MutationError>,
    ) -> Edited<'a> {
        let failing =
            if found.is_some() { PathCondition::MustNotExist } else { PathCondition::MustExist };
        if self.edit.tests.contains(&(depth, failing)) {
            Ok(None)
        } else if depth + 1 < self.edit.location.0.len() {
            self.enter(found.map_or_else(empty, Ok)?, depth + 1)
        } else {
            Ok(self.set(found)?.filter(|new| Some(*new) != found))
        }
    }

    fn set(&self, old: Option<Json<'a>>) -> Edited<'a> {
        let text = |text: &str| self.editor.import(&text.into());
        let new = match &self.edit.setter {
            Setter::Value(value) => self.editor.import(value)?,
            Setter::Name => text(self.name)?,
            Setter::Namespace => text(self.namespace)?,
            Setter::Image(parts) => {
                let image = old.map_or(Some(""), Json::as_str);
                let image = image.ok_or_else(|| self.wrong_shape(usize::MAX, "a string"))?;
                text(&parts.replace_in(image))?
            }
            Setter::Merge(values) => {
                let (mut items, values) = self.both_lists(old, values)?;
                for value in values {
                    items.extend((!items.contains(&value)).then_some(value));
                }
                self.editor.list(&items)?
            }
            Setter::Prune(_) if old.is_none() => return Ok(None),
            Setter::Prune(values) => {
                let (mut items, values) = self.both_lists(old, values)?;
                items.retain(|item| !values.contains(item));
                self.editor.list(&items)?
            }
        };
        Ok(Some(new))
    }

    /// The items of a set, and the values to compare each of them with.
    fn both_lists(
        &self,
        set: Option<Json<'a>>,
        values: &[Value],
    ) -> Result<(Vec<Json<'a>>, Vec<Json<'a>>), MutationError> {
        if set.is_some_and(|set| !set.is_array()) {
            return Err(self.wrong_shape(usize::MAX, "a list"));
        }
        let items = Vec::from_iter(set.into_iter().flat_map(Json::items));
        self.editor.charge((items.len() + values.len()).saturating_mul(values.len()))?;
        Ok((items, values.iter().map(|it| self.editor.import(it)).collect::<Result<_, _>>()?))
    }

    /// The error for the value that the first `steps` lead to.
    fn wrong_shape(&self, steps: usize, expected: &'static str) -> MutationError {
        let path = Location(self.edit.location.0.iter().take(steps).cloned().collect());
        MutationError::WrongShape { path: path.to_string(), expected }
    }
}
