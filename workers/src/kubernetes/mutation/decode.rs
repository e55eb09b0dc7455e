//! Makes of an object what the API server does when it decodes it and fills in its defaults.
//!
//! After a mutation only the parts that have changed are looked at, and only the defaults that the
//! change has made necessary are filled in.

use foldhash::HashMap;
use usher_cel::json::Json;

use super::{Editor, MutationError, diff::pointer, scalar};
use crate::kubernetes::{
    defaults::{self, Edit},
    field::{closest, did_you_mean},
    schema::{Schema, Segment},
};

/// The work of decoding one value, in the units of `Editor::charge`.
const WORK_PER_VALUE: usize = 24;
const MAX_MISFITS: usize = 8;

/// A part of an object that its type cannot hold.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Misfit {
    /// The JSON pointer of a value that cannot be decoded.
    #[error("the API server would refuse the value of {0}")]
    WrongType(String),
    #[error("the unknown field {pointer} is left out{}", did_you_mean(.meant.as_deref()))]
    UnknownField { pointer: String, meant: Option<String> },
}

/// What an object that is decoded has come from.
#[derive(Clone, Copy)]
pub enum Decoding<T> {
    /// A manifest. It gets its defaults, and loses its unknown fields.
    New,
    /// A manifest that is to get no defaults, and to keep its unknown fields.
    WithoutDefaults,
    /// A mutation of this object. Unknown fields stay: the schema may be older than the cluster's.
    ChangedFrom(T),
}

/// The object as it is decoded, and what did not fit.
pub(super) fn decode<'a>(
    object: Json<'a>,
    decoding: Decoding<Json<'a>>,
    schema: &Schema,
    editor: &Editor<'a, '_>,
) -> Result<(Json<'a>, Vec<Misfit>), MutationError> {
    let before = if let Decoding::ChangedFrom(before) = decoding { Some(before) } else { None };
    let fills_defaults = !matches!(decoding, Decoding::WithoutDefaults);
    let mut decoder = Decoder {
        editor,
        fills_defaults,
        root: object,
        root_before: before,
        path: Vec::new(),
        misfits: Vec::new(),
    };
    let decoded = decoder.value(object, before, schema, None)?;
    Ok((decoded, decoder.misfits))
}

struct Decoder<'a, 'e> {
    editor: &'e Editor<'a, 'e>,
    fills_defaults: bool,
    root: Json<'a>,
    root_before: Option<Json<'a>>,
    path: Vec<Segment<'a>>,
    misfits: Vec<Misfit>,
}

impl<'a> Decoder<'a, '_> {
    /// `owner` is the nearest of Kubernetes' own types around the value. A custom kind has none.
    fn value(
        &mut self,
        value: Json<'a>,
        before: Option<Json<'a>>,
        schema: &Schema,
        owner: Option<&str>,
    ) -> Result<Json<'a>, MutationError> {
        if before.is_some_and(|before| is_untouched(value, before)) {
            return Ok(value);
        }
        self.editor.charge(WORK_PER_VALUE)?;
        let schema = schema.resolved();
        let own_type = schema.go_type.as_deref();
        if value.is_object() && schema.admits(value) && !scalar::is_special(own_type) {
            return self.fields(value, before, schema, own_type.or(owner));
        }
        match (&schema.each, owner) {
            (Some(item), _) if value.is_array() && schema.admits(value) => {
                self.items(value, before, item, owner)
            }
            // A custom kind's values are checked only after admission.
            (_, None) => Ok(value),
            (_, Some(owner)) => match scalar::decode(value, schema, owner, &self.path) {
                Ok(Some(changed)) => self.editor.import(&changed),
                Ok(None) => Ok(value),
                // A value that came in so is not the mutation's fault.
                Err(scalar::Undecodable) if before == Some(value) => Ok(value),
                Err(scalar::Undecodable) => {
                    self.report(Misfit::WrongType);
                    Ok(value)
                }
            },
        }
    }

    fn fields(
        &mut self,
        object: Json<'a>,
        before: Option<Json<'a>>,
        schema: &Schema,
        owner: Option<&str>,
    ) -> Result<Json<'a>, MutationError> {
        self.editor.charge(8 * (object.len() + schema.fields.len()))?;
        let (given, without_default) = self.edit(object, before, schema)?;
        let mut changes = Vec::new();
        for (position, (key, value)) in given.entries().enumerate() {
            let before = before.and_then(|before| before.get_near(key, position));
            if before.is_some_and(|before| is_untouched(value, before)) {
                continue;
            }
            self.path.push(Segment::Key(key));
            let decoded = self.field(key, value, before, schema, owner)?;
            self.path.pop();
            if !decoded.is_some_and(|decoded| decoded.is_shared_with(value)) {
                changes.push((key, decoded));
            }
        }
        let decoded = self.editor.amend(given, &changes)?;
        if !self.fills_defaults {
            return Ok(decoded);
        }
        let mut defaults = Vec::new();
        for (name, field) in &schema.fields {
            if let Some(default) = &field.default
                && decoded.get(name).is_none()
                && before.is_none_or(|before| before.get(name).is_some())
                && !without_default.contains(&name.as_str())
            {
                let value = self.value(self.editor.import(default)?, None, field, owner)?;
                defaults.push((self.editor.text(name)?, Some(value)));
            }
        }
        self.editor.amend(decoded, &defaults)
    }

    /// The object with the edits of its type, and the fields that are to get no default.
    fn edit(
        &self,
        object: Json<'a>,
        before: Option<Json<'a>>,
        schema: &Schema,
    ) -> Result<(Json<'a>, Vec<&'static str>), MutationError> {
        // A Secret's `stringData` is a way to write its data, and no default.
        let applies = |go_type: &&String| self.fills_defaults || *go_type == "core.v1.Secret";
        let Some(go_type) = schema.go_type.as_ref().filter(applies) else {
            return Ok((object, Vec::new()));
        };
        let edits = defaults::edits(go_type, object, self.root);
        let earlier = before.zip(self.root_before).filter(|_| !edits.is_empty());
        let overdue = earlier.map(|(before, root)| defaults::edits(go_type, before, root));
        let is_overdue = |field: &str| overdue.iter().flatten().any(|(name, _)| *name == field);
        let mut edited = object;
        let mut without_default = Vec::new();
        for (field, edit) in edits {
            match edit {
                Edit::NoDefault => without_default.push(field),
                _ if is_overdue(field) => {}
                Edit::Set(value) => {
                    edited =
                        self.editor.amend(edited, &[(field, Some(self.editor.import(&value)?))])?;
                }
                Edit::Remove => edited = self.editor.amend(edited, &[(field, None)])?,
            }
        }
        Ok((edited, without_default))
    }

    /// The decoded value under one key of an object. `None` if it is dropped.
    fn field(
        &mut self,
        key: &str,
        value: Json<'a>,
        before: Option<Json<'a>>,
        parent: &Schema,
        owner: Option<&str>,
    ) -> Result<Option<Json<'a>>, MutationError> {
        match (parent.fields.get(key), &parent.each) {
            (Some(field), _) if value.is_null() => Ok(field.is_nullable.then_some(value)),
            (Some(field), _) if field.drops_zero && scalar::is_zero(value, field) => Ok(None),
            (Some(field), _) => self.value(value, before, field, owner).map(Some),
            (None, Some(each)) => self.element(value, before, each, owner),
            (None, None) if !parent.is_closed() || before.is_some() || !self.fills_defaults => {
                Ok(Some(value))
            }
            (None, None) => {
                let is_mutation = self.root_before.is_some();
                if owner.is_some() || !is_mutation {
                    let known = Vec::from_iter(parent.fields.keys().map(String::as_str));
                    let meant = || closest(key, &known).map(String::from);
                    self.report(|pointer| Misfit::UnknownField { pointer, meant: meant() });
                }
                Ok(is_mutation.then_some(value))
            }
        }
    }

    /// The decoded item of a list or value of a map. `None` for a null that a map drops.
    fn element(
        &mut self,
        value: Json<'a>,
        before: Option<Json<'a>>,
        schema: &Schema,
        owner: Option<&str>,
    ) -> Result<Option<Json<'a>>, MutationError> {
        if !value.is_null() || schema.is_nullable {
            return self.value(value, before, schema, owner).map(Some);
        }
        let zero =
            owner.map(|_| scalar::zero(schema.resolved())).or_else(|| schema.default.clone());
        zero.map(|zero| self.value(self.editor.import(&zero)?, None, schema, owner)).transpose()
    }

    fn items(
        &mut self,
        list: Json<'a>,
        before: Option<Json<'a>>,
        schema: &Schema,
        owner: Option<&str>,
    ) -> Result<Json<'a>, MutationError> {
        self.editor.charge(8 * list.len())?;
        let mut origins = Origins::new(before.unwrap_or(Json::null()), list.len());
        let mut decoded = Vec::with_capacity(list.len());
        for (index, item) in list.items().enumerate() {
            self.path.push(Segment::Index(index));
            decoded
                .push(self.element(item, origins.of(index, item), schema, owner)?.unwrap_or(item));
            self.path.pop();
        }
        if list.items().zip(&decoded).all(|(given, decoded)| given.is_shared_with(*decoded)) {
            return Ok(list);
        }
        self.editor.list(&decoded)
    }

    fn report(&mut self, misfit: impl FnOnce(String) -> Misfit) {
        let is_new_type_error = |misfit: &Misfit, all: &[Misfit]| {
            misfit.is_wrong_type() && !all.iter().any(Misfit::is_wrong_type)
        };
        let misfit = misfit(pointer(&self.path));
        if self.misfits.len() < MAX_MISFITS || is_new_type_error(&misfit, &self.misfits) {
            self.misfits.push(misfit);
        }
    }
}

impl Misfit {
    pub(super) fn is_wrong_type(&self) -> bool {
        matches!(self, Self::WrongType(_))
    }
}

/// Whether a mutation has certainly left a value alone.
fn is_untouched(value: Json<'_>, before: Json<'_>) -> bool {
    value.is_shared_with(before) || (value.is_empty() && value == before)
}

/// Finds the item that each item of a list was before a mutation.
struct Origins<'a> {
    items: Vec<Json<'a>>,
    new_len: usize,
    by_name: Option<HashMap<&'a str, Json<'a>>>,
}

impl<'a> Origins<'a> {
    fn new(before: Json<'a>, new_len: usize) -> Self {
        Self { items: before.items().collect(), new_len, by_name: None }
    }

    fn of(&mut self, index: usize, item: Json<'a>) -> Option<Json<'a>> {
        let name_of = |item: Json<'a>| item.get("name")?.as_str();
        let in_place = self.items.get(index).copied();
        let from_the_end = (index + self.items.len()).checked_sub(self.new_len);
        let nearby = [in_place, from_the_end.and_then(|at| self.items.get(at).copied())];
        let mut nearby = nearby.into_iter().flatten();
        if let Some(same) = nearby.clone().find(|old| old.is_shared_with(item)) {
            return Some(same);
        }
        let Some(name) = name_of(item) else {
            return in_place.filter(|_| self.items.len() == self.new_len);
        };
        nearby.find(|old| name_of(*old) == Some(name)).or_else(|| {
            let named = self.items.iter().filter_map(|old| Some((name_of(*old)?, *old)));
            self.by_name.get_or_insert_with(|| named.collect()).get(name).copied()
        })
    }
}
