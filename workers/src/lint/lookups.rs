//! Lookups that do not fit their kinds.

use std::sync::Arc;

use usher_cel::{Expect, Form, Linter, LookupDeclaration, Shape};

use super::{expressions, rules};
use crate::{
    kubernetes::{
        field::{FieldPath, closest, did_you_mean},
        resources::Resources,
        schema::Schema,
    },
    objects::{Objects, index::Content},
    policy::{
        Lint, Policy, Warning,
        expression::{Role, Source},
        lookups::Lookup,
    },
};

pub(super) fn mistakes(policy: &Policy, objects: &Objects, resources: &Resources) -> Vec<Warning> {
    let mut warnings = Vec::new();
    for (position, lookup) in policy.needs.lookups.iter().enumerate() {
        let at = FieldPath::spec().field("lookups").item(position);
        warnings.extend(rules::unknown_kind(&lookup.kind, &at, resources));
        let shape = shape_of_kind(lookup, objects);
        for (position, path) in lookup.paths.iter().enumerate() {
            let at = at.field("fields").item(position);
            warnings.extend(
                unknown_field(&shape, path).map(|why| Warning::at(&at, Lint::UnknownField, why)),
            );
        }
        let role = Role::Result(Expect::Keys);
        let keys = lookup.keys.clone().map(|text| Source { at: at.field("keys"), text, role });
        warnings.extend(expressions::mistakes(keys.as_slice(), Linter::new(shape, Arc::default())));
    }
    warnings
}

/// The lookup as expressions see it, so that reading a field that it leaves out draws a warning.
pub(super) fn declaration(lookup: &Lookup, objects: &Objects) -> LookupDeclaration {
    let whole = shape_of_kind(lookup, objects);
    let shape = match &lookup.index.content {
        Content::Fields(mask) => mask.shape(&whole, as_kept),
        Content::Whole | Content::Nothing => whole,
    };
    LookupDeclaration { name: lookup.name.clone(), has_keys: lookup.keys.is_some(), shape }
}

fn shape_of_kind(lookup: &Lookup, objects: &Objects) -> Arc<Shape> {
    let schema = objects.schema(&lookup.kind.api_version, &lookup.kind.kind);
    let mut shape = schema.unwrap_or_else(Schema::unknown).shape();
    if lookup.index.hides_data {
        let secret = Arc::make_mut(&mut shape);
        secret.name = as_kept(&secret.name);
        if let Form::Object { fields, .. } = &mut secret.form {
            fields.retain(|name, _| !["data", "stringData"].contains(&name.as_str()));
        }
    }
    shape
}

fn as_kept(name: &str) -> String {
    const SUFFIX: &str = ", as far as the lookup's fields keep it";
    let name = name.trim_end_matches(SUFFIX);
    format!("{}{SUFFIX}", if name.is_empty() { "the object" } else { name })
}

/// Why no object of this shape has anything at `path`.
fn unknown_field(shape: &Shape, path: &[String]) -> Option<String> {
    let (name, rest) = path.split_first()?;
    if let Form::List(item) = &shape.form {
        return unknown_field(item, path);
    }
    match shape.field(name) {
        Some(field) => unknown_field(&field, rest),
        None if shape.form == Form::String => {
            Some(format!("a string has no field {name:?}; write a key with dots as ['a.b']"))
        }
        None => {
            let meant = closest(name, &Vec::from_iter(shape.field_names()));
            Some(format!("there is no field {name:?}{}", did_you_mean(meant)))
        }
    }
}
