//! Lints what a mutation writes, as far as that is written out in its expression.

use std::sync::Arc;

use cel::common::ast::{
    EntryExpr, Expr, IdedEntryExpr, IdedExpr, LiteralValue, StructExpr, operators,
};

use super::{
    Expect,
    checker::Checker,
    error::suggestion,
    lint::{MistakeKind, undefined_field},
    names::dotted_name,
};
use crate::types::{Form, JSON_PATCH, Shape};

const OPERATIONS: [&str; 6] = ["add", "remove", "replace", "move", "copy", "test"];
/// What stands for a computed part of a path.
const COMPUTED: &str = "\0";

/// Where a value is written.
#[derive(Clone, Copy)]
struct Place<'p> {
    shape: &'p Shape,
    /// The field's name, for messages.
    field: &'p str,
    /// The name that Kubernetes requires of a struct here.
    type_name: Option<&'p str>,
    is_in_configuration: bool,
}

impl Checker<'_, '_> {
    /// Lints a `JSONPatch{..}`, or the `Object{..}` of an apply configuration.
    pub(super) fn lint_change(&mut self, id: u64, change: &StructExpr) {
        let Some(linting) = &self.linting else { return };
        let shape = linting.object.clone();
        match change.type_name.trim_start_matches('.') {
            JSON_PATCH => self.lint_json_patch(&change.entries, &shape),
            "Object" if linting.expect == Expect::ApplyConfiguration => {
                let place =
                    Place { shape: &shape, field: "", type_name: None, is_in_configuration: true };
                self.lint_fields(id, Some("Object"), &change.entries, place);
            }
            _ => {}
        }
    }

    fn lint_json_patch(&mut self, entries: &[IdedEntryExpr], object: &Arc<Shape>) {
        let field = |name: &str| fields(entries).find(|field| field.1 == name).map(|it| it.2);
        if let Some(op) = field("op")
            && let Expr::Literal(LiteralValue::String(name)) = &op.expr
            && !OPERATIONS.contains(&&**name)
        {
            let hint = suggestion(name, OPERATIONS);
            self.never_applies(
                op.id,
                &format!("'{}' is not a JSON Patch operation{hint}", &**name),
            );
        }
        if let Some(from) = field("from") {
            self.shape_at(from, object);
        }
        let target = field("path").and_then(|path| self.shape_at(path, object));
        if let (Some((field, shape)), Some(value)) = (target, field("value")) {
            let place =
                Place { shape: &shape, field: &field, type_name: None, is_in_configuration: false };
            self.lint_value(value, place);
        }
    }

    /// The last field of a JSON pointer, and the shape of what it points to, if that can be told.
    fn shape_at(&mut self, path: &IdedExpr, object: &Arc<Shape>) -> Option<(String, Arc<Shape>)> {
        let text = template(path);
        if text.is_empty() || text.starts_with(COMPUTED) {
            return None;
        }
        let Some(segments) = text.strip_prefix('/') else {
            self.never_applies(path.id, "a JSON Patch's path must start with /");
            return None;
        };
        let mut shape = object.clone();
        let mut field = String::new();
        for segment in segments.split('/') {
            let key = segment.replace("~1", "/").replace("~0", "~");
            shape = match &shape.form {
                Form::Map(value) => value.clone(),
                Form::List(item) if key.contains(COMPUTED) => item.clone(),
                _ if key.contains(COMPUTED) => return None,
                Form::List(item) if key == "-" || key.parse::<i64>().is_ok() => item.clone(),
                Form::List(_) => {
                    let message = format!("'{field}' is a list, so an index or - must follow it");
                    self.never_applies(path.id, &message);
                    return None;
                }
                Form::Object { .. } | Form::Any => {
                    let inner = self.shape_of_field(path.id, &shape, &key)?;
                    field = key;
                    inner
                }
                _ => {
                    let message =
                        format!("'{key}' is under a plain value; write a / in a key as ~1");
                    self.never_applies(path.id, &message);
                    return None;
                }
            };
        }
        // A computed end may be several segments.
        (!text.ends_with(COMPUTED)).then_some((field, shape))
    }

    fn lint_value(&mut self, value: &IdedExpr, place: Place<'_>) {
        let Place { shape, field, is_in_configuration, .. } = place;
        match &value.expr {
            Expr::Call(call) if call.func_name == operators::CONDITIONAL => {
                call.args.iter().skip(1).for_each(|branch| self.lint_value(branch, place));
            }
            Expr::Call(call)
                if call.func_name == "none"
                    && call.target.as_deref().and_then(dotted_name).as_deref()
                        == Some("optional") => {}
            Expr::Literal(LiteralValue::Null) if is_in_configuration => self.never_applies(
                value.id,
                "an apply configuration may not hold null; optional.none() removes a field",
            ),
            _ if is_in_configuration && shape.is_atomic => self.never_applies(
                value.id,
                &format!(
                    "'{field}' is atomic, so an apply configuration may not set it; use a JSONPatch"
                ),
            ),
            Expr::Struct(object) => {
                let name = object.type_name.trim_start_matches('.');
                self.lint_fields(value.id, Some(name), &object.entries, place);
            }
            Expr::Map(map) => self.lint_fields(value.id, None, &map.entries, place),
            Expr::List(list) => self.lint_items(value.id, &list.elements, place),
            Expr::Call(call) if call.func_name == "map" && call.target.is_some() => {
                self.lint_items(value.id, call.args.last(), place);
            }
            Expr::Call(call) if call.func_name == operators::ADD => {
                let lists = call.args.iter().filter(|_| matches!(shape.form, Form::List(_)));
                lists.for_each(|list| self.lint_value(list, place));
            }
            Expr::Literal(literal) if !takes(&shape.form, literal) => {
                self.wrong_type(value.id, place);
            }
            _ => {}
        }
    }

    fn lint_items<'e>(
        &mut self,
        id: u64,
        items: impl IntoIterator<Item = &'e IdedExpr>,
        place: Place<'_>,
    ) {
        match &place.shape.form {
            Form::List(shape) => {
                items.into_iter().for_each(|item| self.lint_value(item, Place { shape, ..place }));
            }
            Form::Any => {}
            _ => self.wrong_type(id, place),
        }
    }

    /// Lints the fields of a map, or of a struct that is called `type_name`.
    fn lint_fields(
        &mut self,
        id: u64,
        type_name: Option<&str>,
        entries: &[IdedEntryExpr],
        place: Place<'_>,
    ) {
        if let (Some(given), Some(expected)) = (type_name, place.type_name)
            && given != expected
        {
            let message = format!(
                "Kubernetes refuses the type name '{given}' here; did you mean '{expected}'?"
            );
            self.report(MistakeKind::TypeName, self.error_before(id, given.len(), &message));
        }
        if !matches!(place.shape.form, Form::Object { .. } | Form::Map(_) | Form::Any) {
            return self.wrong_type(id, place);
        }
        for (id, field, value) in fields(entries) {
            let Some(shape) = self.shape_of_field(id, place.shape, field) else { continue };
            let inner_name =
                type_name.map(|name| format!("{}.{field}", place.type_name.unwrap_or(name)));
            let type_name = inner_name.as_deref();
            self.lint_value(value, Place { shape: &shape, field, type_name, ..place });
        }
    }

    fn shape_of_field(&mut self, id: u64, shape: &Shape, name: &str) -> Option<Arc<Shape>> {
        let field = shape.field(name);
        if field.is_none() {
            self.never_applies(id, &undefined_field(shape, name));
        }
        field
    }

    fn wrong_type(&mut self, id: u64, place: Place<'_>) {
        let expected = match place.shape.form {
            Form::Bool => "a bool",
            Form::Int => "an int",
            Form::String => "a string",
            Form::Quantity => "a quantity, such as '512Mi'",
            Form::List(_) => "a list",
            Form::Map(_) | Form::Object { .. } | Form::Any => "a map",
        };
        self.never_applies(id, &format!("'{}' takes {expected} here", place.field));
    }

    fn never_applies(&mut self, id: u64, message: &str) {
        self.report(MistakeKind::NeverApplies, self.error(id, message));
    }
}

/// The entries whose keys are written out: the id of each, its key and its value.
fn fields(entries: &[IdedEntryExpr]) -> impl Iterator<Item = (u64, &str, &IdedExpr)> {
    entries.iter().filter_map(|entry| match &entry.expr {
        EntryExpr::StructField(field) => Some((entry.id, field.field.as_str(), &field.value)),
        EntryExpr::MapEntry(pair) => match &pair.key.expr {
            Expr::Literal(LiteralValue::String(key)) => Some((pair.key.id, &**key, &pair.value)),
            _ => None,
        },
    })
}

/// The text of a string, with [`COMPUTED`] for each part that is not written out.
fn template(text: &IdedExpr) -> String {
    match &text.expr {
        Expr::Literal(LiteralValue::String(text)) => (**text).to_owned(),
        Expr::Call(call) if call.func_name == operators::ADD => {
            call.args.iter().map(template).collect()
        }
        _ => COMPUTED.to_owned(),
    }
}

fn takes(form: &Form, literal: &LiteralValue) -> bool {
    use LiteralValue::{Boolean, Bytes, Double, Int, Null, String, UInt};
    match (form, literal) {
        (Form::Quantity, String(text)) => usher_eval::value::Quantity::parse(text.trim()).is_ok(),
        (Form::Int, Double(number)) => number.fract() == 0.0,
        (Form::Any, _)
        | (_, Null)
        | (Form::Bool, Boolean(_))
        | (Form::Int | Form::Quantity, Int(_) | UInt(_) | Double(_))
        | (Form::String, String(_) | Bytes(_)) => true,
        _ => false,
    }
}
